//! Lengths of time, as in `30d` or `1d12h`.

use std::{borrow::Cow, fmt, str::FromStr, time::Duration};

use jiff::{Timestamp, civil::DateTime, tz::Offset};
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};

use super::text::printable;
use crate::names::ARCHIVE_TIME;

/// How `ls` prints the time of a file, in UTC.
pub const LISTED_TIME: &str = "%F %T";
const DAY: u64 = 86_400;
const UNITS: [(char, u64); 5] = [('w', 7 * DAY), ('d', DAY), ('h', 3600), ('m', 60), ('s', 1)];
const MAX_COUNT: u64 = 99_999;

/// Why a string is not a valid duration.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum PeriodError {
    #[error("\"{0}\" is not a duration. Write a whole number from 1 to {MAX_COUNT} and a unit: 90s, 12h, 30d or 1w.")]
    Malformed(String),
    #[error("\"{0}\" could mean minutes or months (borg reads m as months). Use s, h, d or w, such as 1800s or 30d.")]
    MinutesOrMonths(String),
}

/// Parses a timeout. Only timeouts accept `m`, which means minutes.
pub fn parse_timeout(text: &str) -> Result<Duration, PeriodError> {
    let malformed = || PeriodError::Malformed(printable(text));
    let compact = compact(text);
    let mut seconds: u64 = 0;
    for part in compact.split_inclusive(|c: char| !c.is_ascii_digit()) {
        let (count, unit) =
            UNITS.iter().find_map(|(name, unit)| Some((part.strip_suffix(*name)?, unit))).ok_or_else(malformed)?;
        let count: u64 = count.parse().ok().filter(|count| *count <= MAX_COUNT).ok_or_else(malformed)?;
        seconds = seconds.saturating_add(count * unit);
    }
    if seconds == 0 { Err(malformed()) } else { Ok(Duration::from_secs(seconds)) }
}

/// Whether `time` is further ahead of `now` than the clocks of two machines may differ.
pub fn is_in_the_future(time: Timestamp, now: Timestamp) -> bool {
    time > after(now, Duration::from_mins(5))
}

/// Reads a time, a date, `yesterday`, or an age that is counted back from `now`.
pub fn parse_past(text: &str, now: Timestamp) -> Result<Timestamp, &'static str> {
    let today = Offset::UTC.to_datetime(now).date();
    let words = compact(text);
    let relative = || match (words.as_str(), words.strip_suffix("ago")) {
        ("now", _) => Some(now),
        ("today", _) => Offset::UTC.to_timestamp(today.into()).ok(),
        ("yesterday", _) => Offset::UTC.to_timestamp(today.yesterday().ok()?.into()).ok(),
        // The tables print minutes so.
        (_, Some(age)) => now.checked_sub(parse_timeout(age).ok()?).ok(),
        (age, None) => now.checked_sub(age.parse::<Period>().ok()?.length()?).ok(),
    };
    parse_time(text)
        .or_else(relative)
        .ok_or("write a time as 2026-12-24T12:00:00Z, a date as 2026-12-24 or yesterday, or an age as 3d")
}

/// Reads a time with its offset, a time as an archive's name or `ls` has it, or a date. The last three are in UTC.
pub fn parse_time(text: &str) -> Option<Timestamp> {
    let text = text.trim();
    let civil = || [ARCHIVE_TIME, LISTED_TIME, "%F"].iter().find_map(|format| DateTime::strptime(format, text).ok());
    let in_utc = || Offset::UTC.to_timestamp(civil()?).ok();
    // sshd does not accept times before 1970.
    Timestamp::from_second(text.parse().ok().or_else(in_utc)?.as_second().max(1)).ok()
}

fn compact(text: &str) -> String {
    text.split_whitespace().collect::<String>().to_lowercase()
}

/// `time` plus `length`, or the latest possible time if that overflows.
pub fn after(time: Timestamp, length: Duration) -> Timestamp {
    time.checked_add(length).unwrap_or(Timestamp::MAX)
}

/// A duration in a spec, or `Never`. It keeps its text, so that a manifest reads back as it was written.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
#[serde(try_from = "String", into = "String")]
pub struct Period {
    text: String,
    length: Option<Duration>,
}

impl Period {
    pub fn default_grace() -> Self {
        Self { text: "30d".to_owned(), length: Some(Duration::from_secs(30 * DAY)) }
    }

    /// `None` stands for `Never`.
    pub fn length(&self) -> Option<Duration> {
        self.length
    }

    pub fn is_under_a_day(&self) -> bool {
        self.length.is_some_and(|length| length.as_secs() < DAY)
    }
}

impl FromStr for Period {
    type Err = PeriodError;

    fn from_str(typed: &str) -> Result<Self, PeriodError> {
        match compact(typed) {
            text if text == "never" => Ok(Self { text: "Never".to_owned(), length: None }),
            text if text.contains('m') => Err(PeriodError::MinutesOrMonths(printable(typed))),
            text => Ok(Self { length: Some(parse_timeout(typed)?), text }),
        }
    }
}

impl TryFrom<String> for Period {
    type Error = PeriodError;

    fn try_from(text: String) -> Result<Self, PeriodError> {
        text.parse()
    }
}

impl From<Period> for String {
    fn from(period: Period) -> Self {
        period.text
    }
}

impl fmt::Display for Period {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

impl JsonSchema for Period {
    fn schema_name() -> Cow<'static, str> {
        "Period".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({
            "type": "string",
            "maxLength": 32,
            "x-kubernetes-validations": [{
                "rule": "self == 'Never' || (self.matches('^([0-9]{1,5}[wdhs])+$') && self.matches('[1-9]'))",
                "message": "must be Never or a duration above zero in s, h, d or w, such as 30d; \
                            the unit m is not allowed, because borg reads it as months",
            }],
        })
    }
}

/// Rounds down.
pub fn whole_second(time: Timestamp) -> Timestamp {
    Timestamp::from_second(time.as_second()).unwrap_or(time)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn grace_periods_are_read() {
        for (typed, stored, seconds) in [
            ("30d", "30d", Some(30 * DAY)),
            ("12h", "12h", Some(43_200)),
            ("90s", "90s", Some(90)),
            ("1w", "1w", Some(7 * DAY)),
            ("1D 12H", "1d12h", Some(129_600)),
            ("never", "Never", None),
        ] {
            let period: Period = typed.parse().unwrap();
            assert_eq!((period.to_string().as_str(), period.length()), (stored, seconds.map(Duration::from_secs)));
        }
    }

    #[test]
    fn m_means_minutes_in_timeouts_only() {
        assert_eq!(parse_timeout("1m30s"), Ok(Duration::from_secs(90)));
        assert!(matches!("6m".parse::<Period>(), Err(PeriodError::MinutesOrMonths(_))));
    }

    #[test]
    fn nonsense_is_refused() {
        for typed in ["", "30", "d", "0s", "-1d", "1.5d", "1y", "100000d", "3日"] {
            assert!(matches!(typed.parse::<Period>(), Err(PeriodError::Malformed(_))), "{typed}");
        }
    }

    #[test]
    fn times_need_an_offset_and_dates_do_not() {
        let read = |text| parse_time(text).map(|time| time.to_string());
        assert_eq!(read("2027-06-01").unwrap(), "2027-06-01T00:00:00Z");
        assert_eq!(read("2027-06-01 12:00:00.5+02:00").unwrap(), "2027-06-01T10:00:00Z");
        assert_eq!([read("2027-06-01T12:00"), read("2027-02-30"), read("soon")], [None, None, None]);
    }

    #[test]
    fn an_overflowing_period_ends_at_the_latest_time() {
        assert_eq!(after(Timestamp::UNIX_EPOCH, Duration::MAX), Timestamp::MAX);
    }

    #[test]
    fn whatever_is_printed_as_a_time_is_read() {
        let now: Timestamp = "2027-01-01T08:00:00Z".parse().unwrap();
        let read = |text| parse_past(text, now).unwrap().to_string();
        for text in ["2026-12-31T20-34-39Z", "2026-12-31 20:34:39", "2026-12-31T20:34:39Z", "20261231T203439.120Z"] {
            assert_eq!(read(text), "2026-12-31T20:34:39Z");
        }
        assert_eq!([read("yesterday"), read("Today")], ["2026-12-31T00:00:00Z", "2027-01-01T00:00:00Z"]);
        assert_eq!(
            [read("90m ago"), read("2h ago"), read("2h")].map(|time| time[11..16].to_owned()),
            ["06:30", "06:00", "06:00"]
        );
        assert!(parse_past("3m", now).is_err());
    }
}
