use borg_contract::{
    integrity::DamageKind::{self, ArchivesUnproven, CommitLost, ConfigMissing, RepositoryMissing, SegmentsDamaged},
    upkeep::{inventory::KnownLosses, outcome::Fault},
};
use jiff::Timestamp;

use super::{
    History,
    record::{Point, RepositoryState},
    scan::Scan,
};
use crate::integrity::{
    Archives, Files,
    Observation::{self, CheckFailed, CheckPassed, CommitGivenUp, Faults, PutBack, Verified},
    Segment,
};

fn time(second: u64) -> Timestamp {
    Timestamp::from_second(second as i64).unwrap()
}

/// Odd segments are commits, and each was written at the second of its number.
fn state(segments: &[u64], manifest: u64) -> RepositoryState {
    let segment = |&number: &u64| Segment { number, bytes: [100, 17][number as usize % 2], modified: time(number) };
    let (index, manifest) = (segments.last().copied(), Some(manifest.to_string()));
    RepositoryState {
        now: time(100 + segments.iter().sum::<u64>()),
        repository_id: "id".to_owned(),
        files: Files { segments: segments.iter().map(segment).collect(), index, manifest, ..Files::default() },
        written_at: Some(time(segments[segments.len() - 2])),
        repokey: "good".to_owned(),
    }
}

fn changed(mut state: RepositoryState, change: impl FnOnce(&mut Files)) -> RepositoryState {
    change(&mut state.files);
    state
}

fn tell(history: &mut History, observations: &[Observation<'_>]) {
    observations.iter().for_each(|observation| history.observe(observation, time(200)));
}

fn losses(history: &History) -> KnownLosses {
    history.integrity.known_losses(Timestamp::MAX)
}

const VERIFIED: Observation = Verified { started_at: Timestamp::MAX, intact: &[], is_index_damaged: false };

fn see(history: &mut History, key: &str, segments: &[u64], manifest: u64, repokey: &str) {
    history.present = [key.to_owned()].into();
    history.advance(&RepositoryState { repokey: repokey.to_owned(), ..state(segments, manifest) });
}

fn damage(history: &History) -> Vec<DamageKind> {
    history.report().damage.iter().map(|damage| damage.kind).collect()
}

fn points(history: &History) -> Vec<String> {
    let describe = |point: &Point| format!("{} {} {}", point.transaction, point.act.keys.join("+"), point.repokey);
    history.points.iter().map(describe).collect()
}

fn after_two_backups() -> History {
    let mut history = History::default();
    see(&mut history, "owner", &[0, 1], 0, "good");
    see(&mut history, "web", &[0, 1, 2, 3], 2, "good");
    history
}

#[test]
fn every_commit_is_a_point_with_the_repokey_from_before_its_session() {
    let mut history = after_two_backups();
    see(&mut history, "intruder", &[0, 1, 2, 3, 4, 5, 6, 7], 6, "bad");
    assert_eq!(points(&history), ["1 owner good", "3 web good", "5 intruder good", "7 intruder good"]);
    assert_eq!(history.repokey_change.unwrap().keys, ["intruder"]);
}

#[test]
fn a_compaction_ends_the_points_before_it_and_moves_neither_last_write_nor_repokey() {
    let mut history = after_two_backups();
    see(&mut history, "intruder", &[0, 1, 2, 3], 2, "bad");
    see(&mut history, "owner", &[2, 4, 5, 6, 7], 2, "bad");
    assert_eq!(points(&history), ["7 owner good"]);
    assert_eq!(history.last_write.unwrap().as_second(), 2);
    assert!(history.request_rollback(3, Timestamp::MAX).is_err());
    assert!(history.request_rollback(7, Timestamp::MAX).unwrap());
}

#[test]
fn a_gap_that_a_client_can_cause_ends_no_earlier_point() {
    let mut history = after_two_backups();
    see(&mut history, "intruder", &[0, 1, 2, 3, 5, 8, 9], 8, "good");
    assert_eq!(points(&history), ["1 owner good", "3 web good", "9 intruder good"]);
}

#[test]
fn a_garbled_id_ends_no_point() {
    let mut history = after_two_backups();
    history.repository_id = "as it was before".to_owned();
    see(&mut history, "intruder", &[0, 1, 2, 3], 2, "bad");
    assert_eq!(points(&history), ["1 owner good", "3 web good"]);
}

#[test]
fn the_stored_form_is_read() {
    let point = r#"{"transaction":1,"time":"2026-12-01T00:00:00Z","keys":["k"],"segments":2,"repokey":"a",
        "appendOnly":true,"lastWrite":"2026-12-01T00:00:00Z"}"#;
    let json = format!(
        r#"{{"repositoryId":"id","lastWrite":"2026-12-01T00:00:00Z","keysLastUsed":{{"k":"2026-12-01T00:00:00Z"}},
        "repokeyChange":null,"present":[],"isAppendOnlyPresent":false,"manifest":"m","repokey":"a","points":[{point}],
        "rollback":{{"time":"2026-12-02T00:00:00Z","to":{point},"hasUndoneCommits":true,"isFinished":true}}}}"#
    );
    let history: History = serde_json::from_str(&json).unwrap();
    assert_eq!(points(&history), ["1 k a"]);
    let written = serde_json::to_value(history).unwrap();
    for (name, value) in json.parse::<serde_json::Value>().unwrap().as_object().unwrap() {
        assert_eq!(&written[name], value, "{name}");
    }
}

#[test]
fn a_compaction_is_no_damage_even_when_it_is_seen_halfway() {
    let mut history = after_two_backups();
    let watch = losses(&history);
    history.advance(&changed(state(&[0, 1, 2, 3, 4, 5], 2), |files| files.index = Some(3)));
    history.advance(&changed(state(&[2, 4, 5], 2), |files| files.index = Some(3)));
    history.advance(&state(&[2, 4, 5], 2));
    assert_eq!(losses(&history), watch);
}

#[test]
fn a_lost_commit_outlasts_backups_and_checks_until_it_is_back_or_accepted() {
    let mut history = after_two_backups();
    history.advance(&state(&[0, 1], 0));
    let mut put_back = history.clone();
    put_back.advance(&state(&[0, 1, 2, 3], 2));
    assert_eq!(damage(&put_back), []);

    // The next backup takes the same numbers.
    history.advance(&state(&[0, 1, 2, 3], 9));
    tell(&mut history, &[CheckPassed]);
    assert_eq!((damage(&history), history.report().checked_at), (vec![CommitLost], None));
    tell(&mut history, &[CommitGivenUp, CheckPassed]);
    history.advance(&state(&[0, 1, 2, 3], 9));
    assert_eq!((damage(&history), history.report().checked_at), (vec![], Some(time(200))));

    let mut without_history = History::default();
    without_history.advance(&changed(state(&[0, 1], 0), |files| files.index = Some(3)));
    assert_eq!(damage(&without_history), [CommitLost]);
}

#[test]
fn a_lost_segment_is_remembered_for_exports_after_its_repair() {
    let mut rewritten_by_a_repair = state(&[0, 1, 2, 3, 4, 5], 4);
    rewritten_by_a_repair.files.segments[2].bytes = 8;
    let lost_during_a_session = changed(state(&[0, 1, 3, 4, 5], 4), |files| files.lacking = vec![2]);
    for seen in [state(&[0, 1, 3], 2), rewritten_by_a_repair, lost_during_a_session] {
        let mut history = after_two_backups();
        let before = losses(&history);
        history.advance(&seen);
        history.advance(&state(&[0, 6, 7], 6));
        assert_eq!(damage(&history), [SegmentsDamaged]);
        tell(&mut history, &[CheckPassed]);
        let after = losses(&history);
        assert_eq!(damage(&history), [ArchivesUnproven]);
        assert!(after.is_damaged && after.whole_since != before.whole_since);
        tell(&mut history, &[Observation::ArchivesProven]);
        assert_eq!(losses(&history), KnownLosses { is_damaged: false, ..after });
    }
}

#[test]
fn only_a_compaction_makes_an_append_only_keys_work_final() {
    let mut touched = state(&[0, 1, 2, 3, 4, 5], 4);
    touched.files.segments.iter_mut().for_each(|segment| segment.modified = time(50));
    let (damaged, cut_off) = (state(&[1, 2, 3, 4, 5], 4), state(&[0, 1, 2, 3], 2));
    for (seen, is_final) in [(touched, false), (damaged, false), (cut_off, false), (state(&[4, 6, 7], 4), true)] {
        let mut history = after_two_backups();
        history.is_append_only_present = true;
        see(&mut history, "intruder", &[0, 1, 2, 3, 4, 5], 4, "good");
        history.is_append_only_present = false;
        history.advance(&seen);
        tell(&mut history, &[CommitGivenUp, CheckPassed]);
        assert_eq!(history.has_append_only_commits(), !is_final, "{seen:?}");
    }
}

#[test]
fn after_a_lost_history_an_append_only_key_counts_as_having_written_until_a_compaction() {
    let mut history = History::after_its_loss(time(50));
    history.advance(&state(&[0, 1, 2, 3], 2));
    assert_eq!(history.integrity.archives(), Some(Archives::Unchecked));
    assert_eq!(history.lost_at.take(), Some(time(50)));
    history.advance(&state(&[0, 1, 2, 3, 4, 5], 4));
    assert!(history.has_append_only_commits());
    history.advance(&state(&[4, 6, 7], 4));
    assert!(!history.has_append_only_commits());
}

#[test]
fn files_that_vanish_are_damage_unless_a_client_with_full_access_deleted_the_repository() {
    let after = |scans: &[Scan], is_client_present: bool| {
        let mut history = after_two_backups();
        history.present.retain(|_| is_client_present);
        scans.iter().for_each(|scan| history.take_in(scan, time(200)));
        damage(&history)
    };
    assert_eq!(after(&[Scan::NoConfig], true), [ConfigMissing]);
    assert_eq!(after(&[Scan::NoCommit("id".to_owned(), None)], false), [CommitLost]);
    assert_eq!(after(&[Scan::NoSegments(Some("id".to_owned()))], true), [RepositoryMissing]);
    assert_eq!(after(&[Scan::NoSegments(None)], false), [RepositoryMissing]);
    assert_eq!(after(&[Scan::NoConfig, Scan::NoSegments(None)], true), []);
    let mut under_a_window = History { is_guarded_present: true, ..after_two_backups() };
    under_a_window.take_in(&Scan::NoSegments(None), time(200));
    assert_eq!(damage(&under_a_window), [RepositoryMissing]);
}

#[test]
fn putting_every_segment_back_ends_the_damage_as_if_it_had_never_been() {
    let mut history = after_two_backups();
    let (watch, before) = (losses(&history), points(&history));
    history.advance(&changed(state(&[2, 3], 2), |files| (files.lacking, files.absent) = (vec![0], vec![0, 1])));
    tell(&mut history, &[Faults(&[(2, Fault::Corrupted)]), VERIFIED]);
    let finding = "The repository's segment (data file) 0 is missing, 1 is missing, and 2 fails its checksum.";
    assert_eq!(history.report().damage[0].finding, finding);
    for (number, segments) in [(0, &[0, 2, 3][..]), (2, &[0, 2, 3]), (1, &[0, 1, 2, 3])] {
        assert_eq!(damage(&history), [SegmentsDamaged]);
        tell(&mut history, &[PutBack(number)]);
        history.advance(&state(segments, 2));
    }
    assert_eq!((losses(&history), points(&history)), (watch, before));
    assert_eq!(history.report().is_verified(), Some(true));
}

#[test]
fn a_repair_does_not_end_damage_that_it_cannot_account_for() {
    let repaired = |mut history: History, segments: &[u64]| {
        tell(&mut history, &[Faults(&[(2, Fault::Corrupted)]), PutBack(2)]);
        history.advance(&state(segments, 2));
        tell(&mut history, &[VERIFIED]);
        (history.integrity.is_damaged(), history.report().awaits_check)
    };
    let [mut lacks_another, mut failed_check] = [(); 2].map(|()| after_two_backups());
    // One of these two is a leftover in the hints, so neither is named.
    lacks_another.advance(&changed(state(&[1, 2, 3], 2), |files| files.absent = vec![0, 9]));
    assert!(lacks_another.integrity.damaged_segments().is_empty());
    assert_eq!(repaired(lacks_another, &[1, 2, 3]), (true, false));
    tell(&mut failed_check, &[CheckFailed]);
    assert_eq!(repaired(failed_check, &[0, 1, 2, 3]), (true, true));
    assert_eq!(repaired(after_two_backups(), &[0, 1, 2, 3]), (false, false));
}

#[test]
fn accepting_a_missing_segment_makes_no_append_only_keys_work_final() {
    let mut history = after_two_backups();
    history.is_append_only_present = true;
    see(&mut history, "intruder", &[0, 1, 2, 3, 4, 5], 4, "good");
    history.is_append_only_present = false;
    history.advance(&changed(state(&[1, 2, 3, 4, 5], 4), |files| files.lacking = vec![0]));
    tell(&mut history, &[CheckPassed]);
    history.advance(&state(&[1, 2, 3, 4, 5], 4));
    assert!(history.has_append_only_commits());
}
