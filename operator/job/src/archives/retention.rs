//! Decides which of a schedule's archives may be removed, and which are held.

use std::{
    collections::{HashMap, HashSet},
    time::Duration,
};

use borg_contract::{job::Retention, values::period::after};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::name::{Archive, Kind};

/// How long to keep an archive that may have the only copy of a file.
pub const HOLD: Duration = Duration::from_hours(30 * 24);
/// How many unfinished archives of each kind (partial, empty, checkpoint) are kept for that time.
const KEPT_UNFINISHED: usize = 3;

#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
pub struct Content {
    pub files: u64,
    pub bytes: u64,
}

impl Content {
    /// Whether it has under a quarter of the files or of the bytes that there were `before`.
    pub fn has_shrunk_from(self, before: Self) -> bool {
        self.files.saturating_mul(4) < before.files || self.bytes.saturating_mul(4) < before.bytes
    }
}

pub struct Policy<'a> {
    pub keep: u32,
    pub periods: &'a Retention,
    /// Set by `schedule prune --held`: held and unfinished archives lose their protection.
    pub releases_held: bool,
    pub now: Timestamp,
}

impl Policy<'_> {
    /// Returns the `archives` of one schedule that no rule or hold keeps. Both lists are oldest first.
    pub fn expired<'a>(&self, archives: &'a [Archive]) -> Vec<&'a Archive> {
        let dated = || archives.iter().filter(|archive| !archive.is_from_the_future(self.now));
        let whole: Vec<&Archive> = dated().filter(|archive| archive.kind == Kind::Whole).rev().collect();
        let mut kept = self.kept_by_the_rules(&whole);
        // A damaged archive stays for as long as it would have, but takes the place of no complete one.
        let backups: Vec<&Archive> = dated().filter(|archive| archive.is_backup()).rev().collect();
        kept.extend(self.kept_by_the_rules(&backups));
        let mut seen: HashMap<Kind, usize> = HashMap::new();
        for archive in dated().filter(|archive| !archive.is_backup()).rev() {
            let rank = *seen.entry(archive.kind).and_modify(|count| *count += 1).or_default();
            if let Kind::Hold(until) = archive.kind {
                let held = backups.iter().find(|held| held.time == archive.time);
                if let Some(held) = held.filter(|_| self.now < until && !self.releases_held) {
                    kept.extend([&*held.name, &*archive.name]);
                }
            } else if self.keeps_unfinished(archive, rank, whole.first().copied()) {
                kept.insert(&archive.name);
            }
        }
        dated().filter(|archive| !kept.contains(&*archive.name)).collect()
    }

    /// Keeps the newest `keep` archives, and adds those of each period rule. As in `borg prune`, a period whose last
    /// archive is already kept does not count towards a later rule.
    fn kept_by_the_rules<'a>(&self, latest_first: &[&'a Archive]) -> HashSet<&'a str> {
        let mut kept: HashSet<&str> =
            latest_first.iter().take(self.keep.max(1) as usize).map(|kept| &*kept.name).collect();
        for (count, period) in [
            (self.periods.hourly, "%F %H"),
            (self.periods.daily, "%F"),
            (self.periods.weekly, "%G %V"),
            (self.periods.monthly, "%Y %m"),
            (self.periods.yearly, "%Y"),
        ] {
            let (mut periods, mut left) = (HashSet::new(), count.unwrap_or_default());
            for archive in latest_first {
                if left > 0 && periods.insert(archive.time.strftime(period).to_string()) && kept.insert(&archive.name) {
                    left -= 1;
                }
            }
            // If there are fewer periods than the rule asks for, the oldest archive is kept too.
            kept.extend(latest_first.last().filter(|_| left > 0).map(|oldest| &*oldest.name));
        }
        kept
    }

    /// `rank` is the number of newer archives of the same kind.
    fn keeps_unfinished(&self, archive: &Archive, rank: usize, newest_whole: Option<&Archive>) -> bool {
        if self.releases_held {
            return rank == 0 && newest_whole.is_none();
        }
        let is_superseded = newest_whole.is_some_and(|whole| whole.time > archive.time);
        rank < KEPT_UNFINISHED && (!is_superseded || self.now < after(archive.time, HOLD))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn day(number: u64) -> Timestamp {
        "2026-01-01T03:00:00Z".parse::<Timestamp>().unwrap() + Duration::from_hours(24 * number)
    }

    /// The positions of the archives that are removed on the day `today`.
    fn gone(archives: &[(u64, Kind)], keep: u32, today: u64, releases_held: bool) -> Vec<usize> {
        let all: Vec<Archive> = archives.iter().map(|(on, kind)| Archive::new("shop.db", day(*on), *kind)).collect();
        let expired = Policy { keep, periods: &Retention::default(), releases_held, now: day(today) }.expired(&all);
        (0..all.len()).filter(|position| expired.contains(&&all[*position])).collect()
    }

    #[test]
    fn a_year_of_nights_leaves_the_days_weeks_and_months() {
        let periods = &Retention { weekly: Some(2), monthly: Some(2), ..Retention::default() };
        let mut archives = Vec::new();
        for now in (0..365).map(day) {
            archives.push(Archive::new("shop.db", now, Kind::Whole));
            let policy = Policy { keep: 2, periods, releases_held: false, now };
            let gone: Vec<Archive> = policy.expired(&archives).into_iter().cloned().collect();
            archives.retain(|archive| !gone.contains(archive));
        }
        let days: Vec<String> = archives.iter().map(|archive| archive.time.strftime("%m-%d").to_string()).collect();
        assert_eq!(days, ["10-31", "11-30", "12-20", "12-27", "12-30", "12-31"]);
    }

    #[test]
    fn an_archive_from_the_future_is_kept_and_displaces_no_other() {
        let archives = [1, 2, 3, 999].map(|on| (on, Kind::Whole));
        assert_eq!(gone(&archives, 2, 3, false), [0]);
    }

    #[test]
    fn a_hold_lasts_until_its_time_or_its_release() {
        let archives = [(1, Kind::Whole), (1, Kind::Hold(day(32))), (2, Kind::Whole), (3, Kind::Whole)];
        assert_eq!(gone(&archives, 1, 31, false), [2]);
        assert_eq!(gone(&archives, 1, 32, false), [0, 1, 2]);
        assert_eq!(gone(&archives, 1, 3, true), [0, 1, 2]);
        assert_eq!(gone(&archives, 3, 3, true), [1], "an archive that the rules keep outlives its hold");
        assert_eq!(gone(&archives[1..], 2, 3, false), [0], "a hold is removed once its archive is gone");
    }

    #[test]
    fn the_newest_three_partial_archives_stay_for_30_days_and_empty_ones_push_none_out() {
        let mut archives = [1, 2, 3, 4].map(|on| (on, Kind::Partial)).to_vec();
        archives.extend([(5, Kind::Empty), (6, Kind::Empty), (7, Kind::Empty), (8, Kind::Whole)]);
        assert_eq!(gone(&archives, 1, 8, false), [0]);
        assert_eq!(gone(&archives, 1, 33, false), [0, 1, 2]);
        assert_eq!(gone(&archives, 1, 8, true), [0, 1, 2, 3, 4, 5, 6]);
    }

    #[test]
    fn a_damaged_archive_expires_by_the_rules_and_displaces_no_complete_one() {
        let archives = [(1, Kind::Whole), (2, Kind::Whole), (3, Kind::Damaged), (4, Kind::Damaged), (5, Kind::Damaged)];
        assert_eq!(gone(&archives, 2, 99, false), [2]);
    }

    #[test]
    fn a_partial_archive_is_kept_until_a_complete_one_follows() {
        assert_eq!(gone(&[(1, Kind::Whole), (2, Kind::Partial)], 1, 99, false), [0; 0]);
        assert_eq!(gone(&[(1, Kind::Partial), (2, Kind::Partial)], 1, 99, true), [0]);
    }

    #[test]
    fn under_a_quarter_of_the_files_or_the_bytes_is_a_shrink() {
        let has_shrunk = |files, bytes| Content { files, bytes }.has_shrunk_from(Content { files: 200, bytes: 4000 });
        assert_eq!([has_shrunk(50, 1000), has_shrunk(49, 9999), has_shrunk(999, 999)], [false, true, true]);
    }
}
