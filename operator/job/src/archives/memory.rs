//! Finds the archives that a schedule had kept and that something else has deleted.
//!
//! The memory can be older than the last run, whose pod may have been killed. After such a run, an archive that is gone
//! counts only if the present rules would still keep it.

use std::collections::{BTreeSet, HashSet};

use borg_contract::{job::kept::KeptArchives, notice::RolledBack};
use jiff::Timestamp;

use super::{
    name::{Archive, Kind},
    retention::Policy,
};

/// The limits leave room for the rest of a Job's report.
const MAX_ARCHIVES: usize = 160;
const MAX_HOLDS: usize = 5;
const MAX_VANISHED: usize = 20;

/// Oldest first. `present` is oldest first too.
pub fn vanished(
    memory: &KeptArchives,
    series: &str,
    present: &[Archive],
    policy: &Policy<'_>,
    rollback: Option<RolledBack>,
) -> Vec<i64> {
    let archive = |second, kind| Some(Archive::new(series, Timestamp::from_second(second).ok()?, kind));
    let whole = |second| archive(second, Kind::Whole);
    let names: HashSet<&str> = present.iter().map(|archive| archive.name.as_str()).collect();
    let is_absent = |archive: &Archive| {
        let is_there = |archive: &Archive| names.contains(archive.name.as_str());
        !(is_there(archive) || (archive.kind == Kind::Whole && is_there(&archive.of_kind(Kind::Damaged))))
    };
    let is_rolled_back = |archive: &Archive| {
        let rollback = rollback.filter(|rollback| rollback.at > memory.time);
        rollback.is_some_and(|rollback| archive.time >= rollback.to || !is_absent(&archive.of_kind(Kind::Partial)))
    };

    let holds =
        memory.holds.iter().filter_map(|&(held, until)| archive(held, Kind::Hold(Timestamp::from_second(until).ok()?)));
    let absent: Vec<Archive> = memory.archives().into_iter().filter_map(whole).chain(holds).filter(is_absent).collect();
    let mut all = [present, &absent].concat();
    all.sort_by_key(|archive| archive.time);
    let remembered = memory.archives().last().copied();
    let has_missed_a_run =
        present.iter().any(|archive| archive.is_backup() && Some(archive.time.as_second()) > remembered);
    let expired = if has_missed_a_run { policy.expired(&all) } else { Vec::new() };
    let new = absent.iter().filter(|archive| archive.kind == Kind::Whole && !expired.contains(archive)).cloned();
    let earlier = memory.vanished.iter().copied().filter_map(whole).filter(is_absent);
    let times: BTreeSet<i64> =
        new.chain(earlier).filter(|archive| !is_rolled_back(archive)).map(|archive| archive.time.as_second()).collect();
    newest(times.into_iter().collect(), MAX_VANISHED)
}

/// What to remember of `present`, beside the fields of `base`.
pub fn remember(base: &KeptArchives, present: &[Archive]) -> KeptArchives {
    let hold = |archive: &Archive| Some((archive.time.as_second(), archive.held_until()?.as_second()));
    let mut memory =
        KeptArchives { holds: newest(present.iter().filter_map(hold).collect(), MAX_HOLDS), ..base.clone() };
    let whole = present.iter().filter(|archive| archive.kind == Kind::Whole);
    memory.set_archives(&Vec::from_iter(whole.map(|archive| archive.time.as_second())));
    while memory.steps.len() > MAX_ARCHIVES {
        memory.thin_out();
    }
    memory
}

fn newest<T>(mut oldest_first: Vec<T>, count: usize) -> Vec<T> {
    oldest_first.split_off(oldest_first.len().saturating_sub(count))
}

#[cfg(test)]
mod tests {
    use borg_contract::job::{Retention, Rules};

    use super::*;

    const DAY: i64 = 86_400;

    fn day(number: i64) -> Timestamp {
        Timestamp::from_second(1_800_000_000 + number * DAY).unwrap()
    }

    fn archives(days: &[i64]) -> Vec<Archive> {
        days.iter().map(|on| Archive::new("shop.db", day(*on), Kind::Whole)).collect()
    }

    fn remembered(archives: &[Archive]) -> KeptArchives {
        remember(&KeptArchives { time: day(9), ..KeptArchives::default() }, archives)
    }

    /// The days of the vanished archives, on day 10 and with `keep: 3`.
    fn missed(memory: &KeptArchives, present: &[i64], rollback: Option<(i64, i64)>) -> Vec<i64> {
        let rules = Rules { keep: 3, ..Rules::default() };
        let policy = Policy::of(&rules, day(10));
        let rollback = rollback.map(|(at, to)| RolledBack { at: day(at), to: day(to) });
        let times = vanished(memory, "shop.db", &archives(present), &policy, rollback);
        times.iter().map(|second| (second - day(0).as_second()) / DAY).collect()
    }

    #[test]
    fn an_archive_has_vanished_unless_retention_or_a_rollback_accounts_for_it() {
        let memory = remembered(&archives(&[1, 2, 4]));
        assert_eq!(missed(&memory, &[1, 2, 4], None), [0; 0]);
        assert_eq!(missed(&memory, &[], None), [1, 2, 4]);
        assert_eq!(missed(&memory, &[2, 5], None), [4]);
        assert_eq!(missed(&remembered(&archives(&[1, 2, 3, 4])), &[2, 3, 4], None), [1], "earlier rules had kept it");
        assert_eq!(missed(&memory, &[1], Some((10, 3))), [2]);
        assert_eq!(missed(&memory, &[1, 2], Some((8, 3))), [4], "the memory is from after that rollback");
    }

    #[test]
    fn it_stays_vanished_until_it_is_back_and_a_held_one_counts_too() {
        let memory = KeptArchives { vanished: vec![day(1).as_second()], ..remembered(&archives(&[7, 8, 9])) };
        assert_eq!([missed(&memory, &[7, 8, 9], None), missed(&memory, &[1, 7, 8, 9], None)], [vec![1], vec![]]);
        let held = [archives(&[1, 7, 8, 9]), vec![Archive::new("shop.db", day(1), Kind::Hold(day(30)))]].concat();
        assert_eq!(missed(&remembered(&held), &[7, 8, 9], None), [1]);
    }

    #[test]
    fn retention_alone_never_raises_an_alarm_however_old_the_memory_is() {
        let retention = Retention { daily: Some(3), weekly: Some(3), monthly: Some(4), ..Retention::default() };
        let rules = Rules { keep: 2, retention, ..Rules::default() };
        let (mut random, mut present, mut memory) = (fastrand::Rng::with_seed(1), Vec::new(), KeptArchives::default());
        for today in 0..400 {
            let policy = Policy::of(&rules, day(today));
            assert_eq!(vanished(&memory, "shop.db", &present, &policy, None), [0; 0], "{today}");
            if random.u8(..4) > 0 {
                present.extend(archives(&[today]));
            }
            let expired: Vec<Archive> = policy.expired(&present).into_iter().cloned().collect();
            present.retain(|archive| !expired.contains(archive));
            if random.u8(..10) == 0 {
                memory = remembered(&present);
            }
        }
    }
}
