//! Cron schedules. A CronJob runs them, so this module accepts only what Kubernetes can run, and computes the time of
//! the next run.

use croner::{
    Cron,
    parser::{CronParser, Seconds, Year},
};
use jiff::{Timestamp, tz::TimeZone};

use super::text::printable;

const WORDS: &str = "jan feb mar apr may jun jul aug sep oct nov dec sun mon tue wed thu fri sat \
    yearly annually monthly weekly daily hourly";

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

        let mut fields: Vec<String> = typed.split_whitespace().map(str::to_lowercase).collect();
        // crontab also accepts 7 for Sunday, but Kubernetes does not.
        if let [_, _, _, _, weekdays] = fields.as_mut_slice() {
            *weekdays = weekdays.split(',').map(without_seven).collect::<Vec<_>>().join(",");
        }
        let line = fields.join(" ").replace("@midnight", "@daily").replace('?', "*");
        let is_known = |word: &str| word.is_empty() || WORDS.split_whitespace().any(|known| known == word);
        let has_empty_entry = fields.iter().any(|field| field.split(',').any(str::is_empty));
        if line.contains(['#', '+']) || has_empty_entry || !line.split(|c: char| !c.is_alphabetic()).all(is_known) {
            return Err(malformed());
        }
        let parser = CronParser::builder().seconds(Seconds::Disallowed).year(Year::Disallowed).sloppy_ranges(true);
        let cron = parser.build().parse(&line).map_err(|_| malformed())?;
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

fn without_seven(weekdays: &str) -> String {
    match weekdays.strip_suffix("-7") {
        Some(first) => format!("{first}-6,0"),
        None => if weekdays == "7" { "0" } else { weekdays }.to_owned(),
    }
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
            ("@midnight", None, "2026-12-26T00:00:00Z"),
        ] {
            assert_eq!(Timetable::new(line, zone).unwrap().next_after(friday).unwrap().to_string(), next, "{line}");
        }
        let timetable = Timetable::new("0 0 * * 5-7", Some("europe/berlin")).unwrap();
        assert_eq!((timetable.line.as_str(), timetable.zone_name.as_str()), ("0 0 * * 5-6,0", "Europe/Berlin"));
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
            "TZ=UTC 0 3 * * *",
        ] {
            assert!(matches!(Timetable::new(line, None), Err(TimetableError::Line(_))), "{line}");
        }
        assert!(matches!(Timetable::new("@daily", Some("Berlin")), Err(TimetableError::Zone(_))));
    }
}
