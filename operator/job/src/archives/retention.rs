//! Decides which of a schedule's archives may be removed, and which are held.

use std::collections::{HashMap, HashSet};

use borg_contract::{
    job::{HOLD, Retention, Rules},
    values::period::after,
};
use jiff::{Timestamp, tz::TimeZone};
use serde::{Deserialize, Serialize};

use super::name::{Archive, Kind};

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

#[derive(Clone, Copy)]
pub struct Policy<'a> {
    /// The present rules. `None` if no schedule continues the series.
    pub rules: Option<&'a Rules>,
    /// An archive that records no rules stays, unless it is newer than this.
    pub schedule_created: Option<Timestamp>,
    /// The archive that stays because drills are failing.
    pub spared: Option<&'a str>,
    /// Set by `schedule prune --held`: nothing but the present rules keeps an archive.
    pub releases_held: bool,
    /// Set by `schedule prune --end-holds`.
    pub ends_holds: bool,
    pub now: Timestamp,
}

impl<'r> Policy<'r> {
    /// For archives that were all made under `rules`.
    pub fn of(rules: &'r Rules, now: Timestamp) -> Self {
        Self {
            rules: Some(rules),
            schedule_created: Some(Timestamp::MIN),
            spared: None,
            releases_held: false,
            ends_holds: false,
            now,
        }
    }

    /// Returns the `archives` of one schedule that no rule or hold keeps. Both lists are oldest first.
    pub fn expired<'a>(&self, archives: &'a [Archive]) -> Vec<&'a Archive> {
        let backups = self.backups(archives);
        let mut kept = self.kept_by_present_rules(&backups);
        if !self.releases_held {
            kept.extend(self.protected_beyond(&backups, &kept));
        }
        let dated = || archives.iter().filter(|archive| !archive.is_from_the_future(self.now));
        let newest_whole = backups.iter().find(|archive| archive.kind == Kind::Whole).copied();
        let mut seen: HashMap<Kind, usize> = HashMap::new();
        for archive in dated().filter(|archive| !archive.is_backup()).rev() {
            let rank = *seen.entry(archive.kind).and_modify(|count| *count += 1).or_default();
            if let Some(until) = archive.held_until() {
                let held = backups.iter().find(|held| archive.protects(held));
                if let Some(held) = held
                    && self.now < until
                    && !self.releases_held
                    && !self.ends_holds
                {
                    kept.extend([&*held.name, &*archive.name]);
                }
            } else if archive.kind == Kind::BeforeRestore {
                kept.extend((self.keeps_before_restore(archive) && !self.releases_held).then_some(&*archive.name));
            } else if self.keeps_unfinished(archive, rank, newest_whole) {
                kept.insert(&archive.name);
            }
        }
        dated().filter(|archive| !kept.contains(&*archive.name)).collect()
    }

    /// The archives that the present rules would let go, but that their own rules, a failed drill or a restore keep.
    pub fn protected<'a>(&self, archives: &'a [Archive]) -> HashSet<&'a str> {
        let backups = self.backups(archives);
        let mut protected = self.protected_beyond(&backups, &self.kept_by_present_rules(&backups));
        protected
            .extend(archives.iter().filter(|archive| self.keeps_before_restore(archive)).map(|archive| &*archive.name));
        protected
    }

    fn keeps_before_restore(&self, archive: &Archive) -> bool {
        archive.kind == Kind::BeforeRestore && self.now < after(archive.time, HOLD)
    }

    fn kept_by_present_rules<'a>(&self, backups: &[&'a Archive]) -> HashSet<&'a str> {
        self.rules.map(|rules| kept_by(rules, backups)).unwrap_or_default()
    }

    fn protected_beyond<'a>(&self, backups: &[&'a Archive], present: &HashSet<&'a str>) -> HashSet<&'a str> {
        let mut verdicts = Vec::from_iter(self.rules.map(|rules| (rules, present.clone())));
        let mut is_protected = |archive: &'a Archive| {
            let Some(own) = archive.rules() else {
                return self.schedule_created.is_none_or(|created| archive.time < created);
            };
            if verdicts.iter().all(|(rules, _)| *rules != own) {
                verdicts.push((own, kept_by(own, backups)));
            }
            verdicts.iter().any(|(rules, kept)| *rules == own && kept.contains(&*archive.name))
        };
        let unwanted = backups.iter().filter(|archive| !present.contains(&*archive.name));
        let protected = unwanted.filter(|archive| self.spared == Some(&archive.name) || is_protected(archive));
        protected.map(|archive| &*archive.name).collect()
    }

    /// Latest first.
    fn backups<'a>(&self, archives: &'a [Archive]) -> Vec<&'a Archive> {
        archives.iter().rev().filter(|archive| archive.is_backup() && !archive.is_from_the_future(self.now)).collect()
    }

    /// `rank` is the number of newer archives of the same kind.
    fn keeps_unfinished(&self, archive: &Archive, rank: usize, newest_whole: Option<&Archive>) -> bool {
        if self.releases_held {
            return rank == 0 && newest_whole.is_none() && self.rules.is_some();
        }
        let is_superseded = newest_whole.is_some_and(|whole| whole.time > archive.time);
        rank < KEPT_UNFINISHED && (!is_superseded || self.now < after(archive.time, HOLD))
    }
}

/// A damaged or live archive stays for as long as it would have, but takes the place of no complete one.
fn kept_by<'a>(rules: &Rules, latest_first: &[&'a Archive]) -> HashSet<&'a str> {
    let Some(zone) = rules.time_zone.as_deref().map_or(Some(TimeZone::UTC), |name| TimeZone::get(name).ok()) else {
        // Nothing shows that rules which cannot be read let an archive go.
        return latest_first.iter().map(|archive| &*archive.name).collect();
    };
    let whole = Vec::from_iter(latest_first.iter().copied().filter(|archive| archive.kind == Kind::Whole));
    let mut kept = select(rules, &zone, &whole);
    if whole.len() < latest_first.len() {
        kept.extend(select(rules, &zone, latest_first));
    }
    kept
}

/// Keeps the newest `keep` archives, and adds those of each period rule. As in `borg prune`, a period whose last
/// archive is already kept does not count towards a later rule.
fn select<'a>(rules: &Rules, zone: &TimeZone, latest_first: &[&'a Archive]) -> HashSet<&'a str> {
    let mut kept: HashSet<&str> =
        latest_first.iter().take(rules.keep.max(1) as usize).map(|kept| &*kept.name).collect();
    let last_of_each = |period: &'static str| {
        let mut seen = HashSet::new();
        let is_last =
            move |archive: &&&Archive| seen.insert(zone.to_datetime(archive.time).strftime(period).to_string());
        latest_first.iter().filter(is_last).map(|archive| &*archive.name)
    };
    let Retention { hourly, daily, weekly, monthly, yearly } = rules.retention;
    for (count, period) in [(hourly, "%F %H"), (daily, "%F"), (weekly, "%G %V"), (monthly, "%Y %m"), (yearly, "%Y")] {
        let count = count.unwrap_or_default() as usize;
        if last_of_each(period).filter(|name| kept.insert(name)).take(count).count() < count {
            // If there are fewer periods than the rule asks for, the oldest archive is kept too.
            kept.extend(latest_first.last().map(|oldest| &*oldest.name));
        }
    }
    kept.extend(last_of_each("%F").take(rules.recent_days as usize));
    kept
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use borg_contract::job::description::Description;

    use super::*;

    fn day(number: u64) -> Timestamp {
        "2026-01-01T03:00:00Z".parse::<Timestamp>().unwrap() + Duration::from_hours(24 * number)
    }

    /// The positions of the archives that are removed on the day `today`.
    fn gone(archives: &[(u64, Kind)], keep: u32, today: u64, releases_held: bool) -> Vec<usize> {
        let all: Vec<Archive> = archives.iter().map(|(on, kind)| Archive::new("shop.db", day(*on), *kind)).collect();
        let rules = Rules { keep, ..Rules::default() };
        let expired = Policy { releases_held, ..Policy::of(&rules, day(today)) }.expired(&all);
        (0..all.len()).filter(|position| expired.contains(&&all[*position])).collect()
    }

    #[test]
    fn a_year_of_nights_leaves_the_days_weeks_and_months() {
        let retention = Retention { weekly: Some(2), monthly: Some(2), ..Retention::default() };
        let left = after_runs(&Rules { keep: 2, retention, ..Rules::default() }, (0..365).map(day), "%m-%d");
        assert_eq!(left, ["10-31", "11-30", "12-20", "12-27", "12-30", "12-31"]);
    }

    /// The times of the archives that are left after a run at each of the `times`.
    fn after_runs(rules: &Rules, times: impl Iterator<Item = Timestamp>, format: &str) -> Vec<String> {
        let mut archives = Vec::new();
        for now in times {
            archives.push(Archive::new("shop.db", now, Kind::Whole));
            let gone: Vec<Archive> = Policy::of(rules, now).expired(&archives).into_iter().cloned().collect();
            archives.retain(|archive| !gone.contains(archive));
        }
        archives.iter().map(|archive| archive.time.strftime(format).to_string()).collect()
    }

    #[test]
    fn the_recent_days_add_to_hourly_runs_and_nothing_to_daily_ones() {
        let rules = Rules { keep: 20, recent_days: 14, ..Rules::default() };
        let left = after_runs(&rules, (0..24 * 30 - 3).map(|hour| day(0) + Duration::from_hours(hour)), "%d %H");
        assert_eq!((left.len(), &*left[0], &*left[12], &*left[13]), (33, "17 23", "29 23", "30 04"));
        assert_eq!(after_runs(&rules, (0..50).map(day), "").len(), 20);
    }

    #[test]
    fn a_month_begins_at_midnight_in_the_time_zone() {
        let (retention, zone) = (Retention { monthly: Some(12), ..Retention::default() }, "Europe/London");
        let first_of = |month| jiff::civil::date(2026, month, 1).in_tz(zone).unwrap().timestamp();
        let rules = Rules { keep: 1, retention, time_zone: Some(zone.to_owned()), recent_days: 0 };
        assert_eq!(after_runs(&rules, (1..=12).map(first_of), "").len(), 12);
    }

    #[test]
    fn an_archive_stays_while_its_own_rules_keep_it_or_are_unknown() {
        let made_under = |on: u64, rules: Option<Rules>| Archive {
            description: Some(Description { rules, ..Description::default() }.into()),
            ..Archive::new("shop.db", day(on), Kind::Whole)
        };
        let keep = |keep| Rules { keep, ..Rules::default() };
        let unreadable = Rules { time_zone: Some("Mars/Olympus".into()), ..keep(1) };
        let rules = [None, None, Some(unreadable), Some(keep(3)), Some(keep(3)), Some(keep(1)), Some(keep(1))];
        let archives = Vec::from_iter((0..).zip(rules).map(|(on, rules)| made_under(on, rules)));
        let present = keep(1);
        let policy = Policy { schedule_created: Some(day(1)), ..Policy::of(&present, day(6)) };
        let gone = |policy: Policy<'_>| {
            Vec::from_iter((0..7).filter(|position| policy.expired(&archives).contains(&&archives[*position])))
        };
        assert_eq!(gone(policy), [1, 3, 5]);
        assert_eq!(gone(Policy { spared: Some(&archives[3].name), ..policy }), [1, 5]);
        assert_eq!(gone(Policy { releases_held: true, ..policy }), [0, 1, 2, 3, 4, 5]);
        assert_eq!(gone(Policy { rules: None, ..policy }), [1, 3, 5]);
        assert_eq!(gone(Policy { rules: None, releases_held: true, ..policy }).len(), 7);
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
