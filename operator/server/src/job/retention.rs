//! Which of a schedule's archives go after a good backup.

use std::collections::HashSet;

use borg_crds::schedule::Retention;

use super::archives::Archive;

/// Those of `earlier` that no rule keeps, oldest first. `newest` counts as the latest, whatever a clock once said.
///
/// As in `borg prune`, a period whose last archive is kept already does not count against a later rule.
pub fn expired<'a>(earlier: &'a [Archive], newest: &Archive, keep: u32, retention: &Retention) -> Vec<&'a Archive> {
    let own = || earlier.iter().filter(|archive| archive.series == newest.series && archive.name != newest.name);
    let whole: Vec<&Archive> = own().filter(|old| old.is_whole).rev().collect();
    let latest_first = [&[newest], whole.as_slice()].concat();
    let mut kept: HashSet<&str> = latest_first.iter().take(keep.max(1) as usize).map(|kept| &*kept.name).collect();
    for (count, period) in [
        (retention.hourly, "%F %H"),
        (retention.daily, "%F"),
        (retention.weekly, "%G %V"),
        (retention.monthly, "%Y %m"),
        (retention.yearly, "%Y"),
    ] {
        let (mut periods, mut left) = (HashSet::new(), count.unwrap_or_default());
        for archive in &latest_first {
            if left > 0 && periods.insert(archive.time.strftime(period).to_string()) && kept.insert(&archive.name) {
                left -= 1;
            }
        }
        // The oldest stands in for the periods that have not passed yet.
        kept.extend(latest_first.last().filter(|_| left > 0).map(|oldest| &*oldest.name));
    }
    own().filter(|archive| !kept.contains(&*archive.name)).collect()
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use jiff::Timestamp;

    use super::*;

    fn on_day(series: &str, day: u64) -> Archive {
        Archive::new(series, "2026-01-01T03:00:00Z".parse::<Timestamp>().unwrap() + Duration::from_hours(24 * day))
    }

    #[test]
    fn a_year_of_nights_leaves_the_days_weeks_and_months() {
        let retention = Retention { weekly: Some(2), monthly: Some(2), ..Retention::default() };
        let mut archives = Vec::new();
        for day in 0..365 {
            let newest = on_day("shop.db", day);
            let gone: Vec<Archive> = expired(&archives, &newest, 2, &retention).into_iter().cloned().collect();
            archives.retain(|archive| !gone.contains(archive));
            archives.push(newest);
        }
        let days: Vec<String> = archives.iter().map(|archive| archive.time.strftime("%m-%d").to_string()).collect();
        assert_eq!(days, ["10-31", "11-30", "12-20", "12-27", "12-30", "12-31"]);
    }

    #[test]
    fn neither_the_newest_nor_anothers_archive_ever_goes() {
        let partial = Archive::parse(&format!("{}.partial", on_day("shop.db", 3).name)).unwrap();
        let earlier = [on_day("shop.db-2", 1), on_day("other.db", 1), partial, on_day("shop.db", 999)];
        let gone = expired(&earlier, &on_day("shop.db", 5), 1, &Retention::default());
        assert_eq!(gone, [&earlier[2], &earlier[3]]);
        assert_eq!(expired(&earlier, &on_day("shop.db", 5), 2, &Retention::default()), [&earlier[2]]);
    }
}
