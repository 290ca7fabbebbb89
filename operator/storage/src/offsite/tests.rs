//! The ledger's decisions, played through time without a bucket.

use std::{collections::BTreeSet, time::Duration};

use borg_contract::upkeep::inventory::KnownLosses;
use jiff::Timestamp;

use super::{
    Kept, Ledger, Policy,
    bucket::{LockMode, Receipt, Version},
    names,
};
use crate::checkpoint::{Object, Part, Position, Segment, SegmentFile, Snapshot};

const DAY: i64 = 86_400;
const POLICY: Policy = Policy { keep: Some(Duration::from_hours(30 * 24)), lock: Some(LockMode::Compliance) };

fn day(number: i64) -> Timestamp {
    Timestamp::from_second(number * DAY).unwrap()
}

fn file(number: u64) -> SegmentFile {
    SegmentFile { directory: 0, number, bytes: 100, modified: day(0) }
}

fn snapshot(segments: &[u64]) -> Snapshot {
    let losses = KnownLosses { whole_since: day(0), is_damaged: false };
    Snapshot::new(String::new(), segments.iter().copied().map(file).collect(), losses)
}

fn store(ledger: &mut Ledger, name: String, now: Timestamp) -> u64 {
    let number = ledger.next_number();
    ledger.record(
        number,
        Receipt { name, version_id: "v".to_owned(), bytes: 100, etag: None, lock: POLICY.new_lock(now) },
    );
    number
}

/// Makes a checkpoint of those segments, with a pack for each new one. Returns the packs that it needs.
fn checkpoint(ledger: &mut Ledger, segments: &[u64], is_complete: bool, now: Timestamp) -> Vec<u64> {
    let mut state = snapshot(segments);
    state.losses.is_damaged = !is_complete;
    for file in ledger.plan(&state, POLICY.lock) {
        let pack = store(ledger, format!("{}/packs/{}", ledger.volume, file.number), now);
        let parts = vec![Part { pack, offset: 0, bytes: 100 }];
        ledger.record_segment(Segment { file, sha256: String::new(), parts }, &state);
    }
    ledger.hold_before(&state);
    let packs: Vec<u64> = ledger.segments.values().map(|segment| segment.parts[0].pack).collect();
    let sequence = ledger.checkpoints.last().map_or(1, |last| last.position.sequence + 1);
    let (id, position) =
        (sequence.to_string(), Position { volume: ledger.volume.clone(), sequence, digest: String::new() });
    let name = names::of_checkpoint(&ledger.volume, &id);
    let kept = Kept {
        id,
        position,
        time: now,
        is_stored: false,
        is_complete,
        is_held: false,
        stamp: "s".to_owned(),
        transaction: segments[segments.len() - 1],
        rolled_back_at: None,
        whole_since: day(0),
    };
    ledger.add(kept, packs.iter().copied());
    let number = store(ledger, name, now);
    ledger.confirm(number, now);
    packs
}

/// Does what the writer would do at that time, and returns how many locks it has renewed.
fn tend(ledger: &mut Ledger, now: Timestamp) -> usize {
    let renewals = ledger.renewals(&POLICY, now);
    renewals.iter().for_each(|(number, lock)| ledger.objects.get_mut(number).unwrap().lock = Some(*lock));
    let expired: Vec<Kept> =
        ledger.expiries(&POLICY).into_iter().filter(|(_, time)| *time <= now).map(|(kept, _)| kept.clone()).collect();
    ledger.checkpoints.retain(|kept| !expired.contains(kept));
    for (number, _) in ledger.garbage().into_iter().filter(|(_, time)| *time <= now) {
        assert!(ledger.objects.remove(&number).unwrap().lock.unwrap().until < now);
    }
    renewals.len()
}

fn ids(ledger: &Ledger) -> Vec<&str> {
    ledger.checkpoints.iter().map(|kept| kept.id.as_str()).collect()
}

fn listing(ledger: &Ledger) -> Vec<Version> {
    let version = |Object { name, version_id: id, bytes }| Version {
        name,
        id,
        stored: day(0),
        bytes,
        is_delete_marker: false,
        etag: String::new(),
        storage_class: String::new(),
    };
    ledger.objects.values().map(|recorded| version(recorded.object.clone())).collect()
}

#[test]
fn whatever_happens_a_checkpoint_stays_locked_for_its_period_after_its_successor_and_then_goes() {
    for seed in 0..30 {
        let (mut random, mut ledger) = (fastrand::Rng::with_seed(seed), Ledger::new().unwrap());
        let (mut segments, mut made) = (Vec::new(), Vec::<(i64, Vec<u64>)>::new());
        let rarity = random.u8(2..80);
        for today in 0..260 {
            if today == 0 || (today < 200 && random.u8(..rarity) == 0) {
                segments.retain(|_| random.u8(..4) > 0);
                segments.push(today as u64);
                made.push((today, checkpoint(&mut ledger, &segments, true, day(today))));
            }
            tend(&mut ledger, day(today));
            for (position, (_, packs)) in made.iter().enumerate() {
                let end = made.get(position + 1).map_or(today, |(successor, _)| *successor) + 30;
                let is_locked =
                    |pack| ledger.objects.get(pack).is_some_and(|recorded| recorded.lock.unwrap().until >= day(end));
                let is_kept = ids(&ledger).contains(&(position + 1).to_string().as_str());
                assert!(end <= today || (is_kept && packs.iter().all(is_locked)), "seed {seed}, day {today}");
            }
        }
        assert_eq!((ledger.checkpoints.len(), ledger.objects.len()), (1, segments.len() + 1), "seed {seed}");
    }
}

#[test]
fn an_idle_copy_renews_its_locks_in_one_batch_when_it_says_it_will() {
    let mut ledger = Ledger::new().unwrap();
    checkpoint(&mut ledger, &[1, 2], true, day(0));
    let due = ledger.next_renewal(&POLICY).unwrap();
    assert_eq!((due.as_second() - 1) * 2, 15 * DAY);
    assert_eq!([day(7), due, day(8)].map(|now| tend(&mut ledger, now)), [0, 3, 0]);
    assert_eq!([day(17), day(18)].map(|now| ledger.has_short_locks(&POLICY, now)), [false, true]);
}

#[test]
fn the_last_complete_checkpoint_before_damage_stays_until_it_is_released() {
    let mut ledger = Ledger::new().unwrap();
    for (today, is_complete) in [(0, true), (1, true), (2, false), (3, false), (4, true)] {
        checkpoint(&mut ledger, &[today as u64], is_complete, day(today));
    }
    for today in 5..100 {
        tend(&mut ledger, day(today));
    }
    assert_eq!(ids(&ledger), ["2", "5"]);
    ledger.release(&["2".to_owned()]);
    for today in 100..150 {
        tend(&mut ledger, day(today));
    }
    assert_eq!(ids(&ledger), ["5"]);
}

#[test]
fn older_files_on_the_volume_hold_a_checkpoint_even_if_new_backups_have_passed_its_commit() {
    // The same bytes with another time are what moving a volume leaves.
    for (sha256, is_held) in [("", false), ("other", true)] {
        let mut ledger = Ledger::new().unwrap();
        checkpoint(&mut ledger, &[1, 2, 3], true, day(0));
        let mut now = snapshot(&[1, 2, 3, 4, 5]);
        now.segments[2].modified = day(1);
        ledger.record_segment(Segment { file: now.segments[2], sha256: sha256.to_owned(), parts: Vec::new() }, &now);
        assert_eq!(ledger.checkpoints[0].is_held, is_held, "in a round that ends before its checkpoint");
        ledger.hold_before(&now);
        assert_eq!(ledger.checkpoints[0].is_held, is_held);
    }
}

#[test]
fn a_checkpoint_that_the_bucket_has_not_confirmed_is_no_successor() {
    let mut ledger = Ledger::new().unwrap();
    checkpoint(&mut ledger, &[1], true, day(0));
    checkpoint(&mut ledger, &[2], true, day(1));
    ledger.checkpoints[1].is_stored = false;
    tend(&mut ledger, day(100));
    assert_eq!((ids(&ledger), ledger.objects.len()), (vec!["1", "2"], 4));
}

#[test]
fn only_what_is_new_changed_vanished_or_locked_in_another_mode_is_read() {
    let mut ledger = Ledger::new().unwrap();
    checkpoint(&mut ledger, &[1, 2, 3], true, day(0));
    let mut next = snapshot(&[1, 2, 3, 4]);
    next.segments[1].modified = day(1);
    let read =
        |ledger: &Ledger, mode| ledger.clone().plan(&next, mode).iter().map(|file| file.number).collect::<Vec<_>>();
    assert_eq!([read(&ledger, POLICY.lock), read(&ledger, None)], [[2, 4], [2, 4]]);
    assert_eq!(read(&ledger, Some(LockMode::Governance)), [1, 2, 3, 4]);

    let whole = listing(&ledger);
    ledger.audit(&whole[1..], &BTreeSet::new()).unwrap();
    assert_eq!((read(&ledger, POLICY.lock), ledger.stamp(POLICY.lock)), (vec![1, 2, 4], Some("")));
    // A listing that was wrong deletes nothing that the checkpoint needs.
    ledger.audit(&whole, &BTreeSet::new()).unwrap();
    assert_eq!(ledger.garbage(), []);
}

#[test]
fn a_volume_leaves_a_sub_prefix_that_someone_else_writes_to_and_keeps_its_checkpoints_locked() {
    let mut ledger = Ledger::new().unwrap();
    checkpoint(&mut ledger, &[1], true, day(0));
    let (first, mut seen) = (ledger.volume.clone(), listing(&ledger));
    ledger.audit(&seen, &BTreeSet::new()).unwrap();
    assert_eq!(ledger.intrusion, None);
    seen.push(Version { name: names::of_checkpoint(&first, "other"), ..seen[0].clone() });
    ledger.audit(&seen, &BTreeSet::new()).unwrap();
    assert!(ledger.volume != first && ledger.intrusion.as_ref().unwrap().finding.contains(&first));
    assert_eq!((ledger.stamp(None), ledger.ancestors.len()), (None, 1));
    assert_eq!(ledger.plan(&snapshot(&[1]), POLICY.lock), [file(1)]);
    assert_eq!(tend(&mut ledger, day(10)), 2);
}

#[test]
fn a_checkpoint_that_has_lost_an_object_lets_no_whole_one_expire() {
    let mut ledger = Ledger::new().unwrap();
    checkpoint(&mut ledger, &[1], true, day(0));
    checkpoint(&mut ledger, &[2], true, day(1));
    let mut seen = listing(&ledger);
    seen.retain(|version| !version.name.ends_with("packs/2"));
    ledger.audit(&seen, &BTreeSet::new()).unwrap();
    tend(&mut ledger, day(100));
    assert_eq!(ids(&ledger), ["1", "2"]);
}

#[test]
fn a_repository_that_has_gone_back_without_a_rollback_holds_its_later_state() {
    let mut ledger = Ledger::new().unwrap();
    for (today, segments) in [&[1][..], &[1, 2], &[1]].into_iter().enumerate() {
        checkpoint(&mut ledger, segments, true, day(today as i64));
    }
    tend(&mut ledger, day(100));
    assert_eq!(ids(&ledger), ["2", "3"]);
}

#[test]
fn an_object_that_was_moved_to_an_archive_class_is_stored_again_and_reported_once() {
    let mut ledger = Ledger::new().unwrap();
    checkpoint(&mut ledger, &[1, 2], true, day(0));
    let mut seen = listing(&ledger);
    (seen[0].storage_class, seen[1].storage_class) = ("GLACIER".to_owned(), "GLACIER_IR".to_owned());
    ledger.audit(&seen, &["GLACIER"].into()).unwrap();
    assert!(ledger.intrusion.take().unwrap().finding.contains("storage class GLACIER,"));
    assert_eq!(
        (ledger.stamp(POLICY.lock), ledger.clone().plan(&snapshot(&[1, 2]), POLICY.lock)),
        (Some(""), vec![file(1)])
    );
    ledger.audit(&seen, &["GLACIER"].into()).unwrap();
    assert_eq!(ledger.intrusion, None);
    assert_eq!(tend(&mut ledger, day(10)), 3);
}
