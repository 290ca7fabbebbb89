//! Cron schedules. A CronJob runs them, so this module accepts only what Kubernetes can run, and computes the time of
//! the next run.

mod field;
mod stagger;

use croner::{
    Cron,
    parser::{CronParser, Seconds, Year},
};
use jiff::{Timestamp, tz::TimeZone};

use super::text::printable;

const SHORTHANDS: [&str; 6] = ["@yearly", "@annually", "@monthly", "@weekly", "@daily", "@hourly"];

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum TimetableError {
    #[error(
        "\"{0}\" is not a valid cron schedule, or it would never run. \
         Use five fields (minute, hour, day, month and weekday), such as \"0 3 * * *\"."
    )]
    Line(String),
    #[error("\"{0}\" is not a time zone. Use a name such as Europe/Berlin.")]
    Zone(String),
}

#[derive(Debug)]
pub struct Timetable {
    /// The cron schedule and the time zone, normalised for a CronJob.
    pub line: String,
    pub zone_name: String,
    cron: Cron,
    zone: TimeZone,
}

impl Timetable {
    pub fn new(typed: &str, zone_name: Option<&str>) -> Result<Self, TimetableError> {
        let zone_name = zone_name.map(str::trim).filter(|name| !name.is_empty()).unwrap_or("Etc/UTC");
        let zone = TimeZone::get(zone_name).ok().filter(|zone| zone.iana_name().is_some());
        let zone = zone.ok_or_else(|| TimetableError::Zone(printable(zone_name)))?;
        let malformed = || TimetableError::Line(printable(typed));

        let (line, spelled_out) = read(typed).ok_or_else(malformed)?;
        let parser = CronParser::builder().seconds(Seconds::Disallowed).year(Year::Disallowed);
        let cron = parser.build().parse(&spelled_out).map_err(|_| malformed())?;
        let timetable = Self { line, zone_name: zone.iana_name().unwrap_or(zone_name).to_owned(), cron, zone };
        timetable.next_after(Timestamp::UNIX_EPOCH).ok_or_else(malformed)?;
        Ok(timetable)
    }

    pub fn next_after(&self, time: Timestamp) -> Option<Timestamp> {
        let start = Timestamp::from_second(time.as_second()).ok()?.to_zoned(self.zone.clone());
        Some(self.cron.find_next_occurrence(&start, false).ok()?.timestamp())
    }

    /// When a backup made at `time` becomes overdue: one run may be missed, but not two.
    pub fn second_after(&self, time: Timestamp) -> Option<Timestamp> {
        self.next_after(self.next_after(time)?)
    }
}

/// Returns the schedule for a CronJob, and the same with every field spelled out.
fn read(typed: &str) -> Option<(String, String)> {
    let line = typed.trim().to_lowercase().replace("@midnight", "@daily").replace('?', "*");
    if SHORTHANDS.contains(&line.as_str()) {
        return Some((line.clone(), line));
    }
    let words: [&str; 5] = line.split_whitespace().collect::<Vec<_>>().try_into().ok()?;
    let read =
        |(unit, word): (&field::Unit, &str)| unit.read(word).map(|field| (field.for_cron_job, field.spelled_out));
    let (for_cron_job, spelled_out): (Vec<_>, Vec<_>) =
        field::UNITS.iter().zip(words).map(read).collect::<Option<_>>()?;
    Some((for_cron_job.join(" "), spelled_out.join(" ")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_next_run_is_in_the_zone() {
        let friday: Timestamp = "2026-12-25T12:00:00.5Z".parse().unwrap();
        for (line, zone, next) in [
            ("0 3 * * *", None, "2026-12-26T03:00:00Z"),
            (" 0  3 * * * ", Some("europe/berlin"), "2026-12-26T02:00:00Z"),
            ("0 12 * * *", None, "2026-12-26T12:00:00Z"),
            ("5/20 * ? * *", None, "2026-12-25T12:05:00Z"),
            ("0 0 * * 7", None, "2026-12-27T00:00:00Z"),
            ("0 0 1 * MON", None, "2026-12-28T00:00:00Z"),
            ("0 0 */2 * mon", None, "2026-12-27T00:00:00Z"),
            ("0 3 * * sun-sun", None, "2026-12-27T03:00:00Z"),
            ("@midnight", None, "2026-12-26T00:00:00Z"),
        ] {
            assert_eq!(Timetable::new(line, zone).unwrap().next_after(friday).unwrap().to_string(), next, "{line}");
        }
        let timetable = Timetable::new("0 0 * * 5-7", Some("europe/berlin")).unwrap();
        assert_eq!((timetable.line.as_str(), timetable.zone_name.as_str()), ("0 0 * * 5,6,0", "Europe/Berlin"));
    }

    #[test]
    fn what_kubernetes_would_refuse_or_never_run_is_refused() {
        for line in [
            "nightly",
            "0 3 * *",
            "0 0 3 * * *",
            "61 * * * *",
            "0 0 30 2 *",
            "0 0 L * *",
            "0 0 * * 1#2",
            "1,,2 * * * *",
            "*/0 * * * *",
            "0 0 * * 8",
            "0 0 0 * *",
            "0 0 * mon *",
            "0 0 * * jan",
            "0 0 * * 1-2-3",
            "0 0 * * daily",
            "TZ=UTC 0 3 * * *",
        ] {
            assert!(matches!(Timetable::new(line, None), Err(TimetableError::Line(_))), "{line}");
        }
        assert!(matches!(Timetable::new("@daily", Some("Berlin")), Err(TimetableError::Zone(_))));
    }

    #[test]
    fn a_range_that_a_cron_job_would_refuse_is_spelled_out() {
        for (typed, line) in [
            ("0 3 * * sat-sun", "0 3 * * 6,0"),
            ("0 3 * * MON-SUN", "0 3 * * 1,2,3,4,5,6,0"),
            ("0 3 * * 1-7/2", "0 3 * * 1,3,5,0"),
            ("0 3 * * 7-2,wed-thu", "0 3 * * 0,1,2,wed-thu"),
            ("0 22-1 * nov-feb 7", "0 22,23,0,1 * 11,12,1,2 0"),
            ("*/15 9-17 1,15 jan-jun mon-fri", "*/15 9-17 1,15 jan-jun mon-fri"),
        ] {
            assert_eq!(Timetable::new(typed, None).unwrap().line, line);
        }
    }
}
