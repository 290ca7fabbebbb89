//! One field of a cron schedule, read as a CronJob reads it.

use std::ops::RangeInclusive;

pub struct Unit {
    values: RangeInclusive<u32>,
    /// The names of the values, from the first.
    names: &'static [&'static str],
    /// A crontab has a second number for the first value, as 7 is for Sunday. A CronJob has not.
    repeats_first: bool,
}

pub const UNITS: [Unit; 5] = [
    Unit { values: 0..=59, names: &[], repeats_first: false },
    Unit { values: 0..=23, names: &[], repeats_first: false },
    Unit { values: 1..=31, names: &[], repeats_first: false },
    Unit {
        values: 1..=12,
        names: &["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"],
        repeats_first: false,
    },
    Unit { values: 0..=6, names: &["sun", "mon", "tue", "wed", "thu", "fri", "sat"], repeats_first: true },
];

pub struct Field {
    /// What was typed, except that an entry which a CronJob would refuse, such as `sat-sun`, is a list of numbers.
    pub for_cron_job: String,
    /// `*` or a list of numbers, on whose meaning every cron library agrees.
    pub spelled_out: String,
}

impl Unit {
    pub fn read(&self, typed: &str) -> Option<Field> {
        let entries: Vec<Field> = typed.split(',').map(|entry| self.read_entry(entry)).collect::<Option<_>>()?;
        let joined = |part: fn(&Field) -> &str| entries.iter().map(part).collect::<Vec<_>>().join(",");
        let is_any = entries.iter().any(|entry| entry.spelled_out == "*");
        Some(Field {
            for_cron_job: joined(|entry| &entry.for_cron_job),
            spelled_out: if is_any { "*".to_owned() } else { joined(|entry| &entry.spelled_out) },
        })
    }

    fn read_entry(&self, entry: &str) -> Option<Field> {
        let (lowest, highest) = (*self.values.start(), *self.values.end());
        let (range, step) = match entry.split_once('/') {
            Some((range, step)) => (range, Some(number(step).filter(|step| *step > 0)?)),
            None => (entry, None),
        };
        let (first, last) = match range.split_once('-') {
            _ if range == "*" => (lowest, highest),
            Some((first, last)) => (self.value(first)?, self.value(last)?),
            None => self.value(range).map(|first| (first, if step.is_some() { highest.max(first) } else { first }))?,
        };
        // A range such as fri-mon or 22-2 goes on past the highest value.
        let count = highest - lowest + 1;
        let end = if last < first { last + count } else { last };
        let values = (first..=end).step_by(step.unwrap_or(1) as usize).map(|value| lowest + (value - lowest) % count);
        let list = values.map(|value| value.to_string()).collect::<Vec<_>>().join(",");
        // Only a plain `*` leaves the day to the other day field. With `*/2`, either field is enough.
        let is_any = range == "*" && step.unwrap_or(1) == 1;
        Some(Field {
            for_cron_job: if end > highest { list.clone() } else { entry.to_owned() },
            spelled_out: if is_any { "*".to_owned() } else { list },
        })
    }

    fn value(&self, word: &str) -> Option<u32> {
        let named = self.values.clone().zip(self.names).find(|(_, name)| **name == word).map(|(value, _)| value);
        let is_known =
            |value: &u32| self.values.contains(value) || (self.repeats_first && *value == self.values.end() + 1);
        named.or_else(|| number(word)).filter(is_known)
    }
}

fn number(word: &str) -> Option<u32> {
    if word.starts_with('+') { None } else { word.parse().ok() }
}
