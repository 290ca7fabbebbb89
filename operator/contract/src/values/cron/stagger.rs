//! Moves a cron schedule by some minutes, so that the children of a selector do not all start at once.

use super::Timetable;

impl Timetable {
    /// The cron schedule that starts up to `minutes` later, for `minutes` below 60. It never moves to another day, so
    /// late in the day several values of `minutes` give the same time. An irregular list of minutes stays as it is.
    pub fn staggered(&self, minutes: u32) -> String {
        let line = match self.line.as_str() {
            "@hourly" => "0 * * * *",
            "@daily" => "0 0 * * *",
            "@weekly" => "0 0 * * 0",
            "@monthly" => "0 0 1 * *",
            "@yearly" | "@annually" => "0 0 1 1 *",
            line => line,
        };
        let (minute, rest) = line.split_once(' ').unwrap_or_default();
        let (hour, days) = rest.split_once(' ').unwrap_or_default();
        let step = minute.strip_prefix("*/").and_then(|step| step.parse::<u32>().ok()).filter(|step| 60 % step == 0);
        match (minute.parse::<u32>(), hour.parse::<u32>(), step) {
            (Ok(minute), Ok(hour @ ..23), _) => {
                format!("{} {} {days}", (minute + minutes) % 60, hour + (minute + minutes) / 60)
            }
            (Ok(minute), ..) if hour == "*" => format!("{} {rest}", (minute + minutes) % 60),
            (Ok(minute), ..) => format!("{} {rest}", minute + minutes % (60 - minute)),
            (.., Some(step)) => format!("{}-59/{step} {rest}", minutes % step),
            _ => line.to_owned(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_start_moves_later_and_stays_on_its_day() {
        for (line, minutes, expected) in [
            ("@daily", 0, "0 0 * * *"),
            ("@weekly", 7, "7 0 * * 0"),
            ("45 3 * * mon", 20, "5 4 * * mon"),
            ("55 23 * * *", 7, "57 23 * * *"),
            ("50 * * * *", 15, "5 * * * *"),
            ("30 2,14 * * *", 31, "31 2,14 * * *"),
            ("*/15 * * * *", 17, "2-59/15 * * * *"),
            ("* * * * *", 3, "* * * * *"),
        ] {
            let staggered = Timetable::new(line, None).unwrap().staggered(minutes);
            assert_eq!(staggered, expected);
            assert!(Timetable::new(&staggered, None).is_ok(), "{staggered}");
        }
    }
}
