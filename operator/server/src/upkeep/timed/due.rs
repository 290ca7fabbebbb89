//! When the background verify and the server's own compaction are due.

use std::time::Duration;

use borg_contract::values::period::{after, is_in_the_future};
use jiff::Timestamp;

use crate::{
    history::History,
    integrity::State,
    volume::records::{LastCompaction, VerifyProgress},
};

/// A repository that was never checked does not wait for a whole period.
const FIRST_VERIFY: Duration = Duration::from_hours(24);

/// `None` for an empty repository. A sign of damage makes a verify due even if the regular ones are turned off.
pub fn verify(
    state: &State,
    every: Option<Duration>,
    progress: Option<&VerifyProgress>,
    now: Timestamp,
) -> Option<Timestamp> {
    let regular = every.and_then(|every| match state.read_at() {
        Some(last) if state.has_unread_files() => Some(last.min(now)),
        Some(last) => Some(due_after(last, every, now)),
        None => Some(due_after(state.whole_since()?, every.min(FIRST_VERIFY), now)),
    });
    let unfinished = progress.map(|progress| progress.started_at);
    regular.into_iter().chain(state.suspected_at().map(|time| time.min(now))).chain(unfinished).min()
}

/// `None` unless a client has committed since. Older data may be the only good copy while the repository is in trouble.
pub fn compaction(history: &History, window: Duration, last: &LastCompaction, now: Timestamp) -> Option<Timestamp> {
    if history.is_in_trouble() {
        return None;
    }
    let first_commit = history.first_commit_after(last.transaction)?;
    Some(due_after(last.time, window, now).max(first_commit.min(now)))
}

/// A time that a wrong clock has recorded must not put the next one off.
fn due_after(last: Timestamp, period: Duration, now: Timestamp) -> Timestamp {
    if is_in_the_future(last, now) { Timestamp::UNIX_EPOCH } else { after(last, period) }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::integrity::{Observation, Sign, step};

    const WEEK: Duration = Duration::from_hours(7 * 24);

    fn day(number: i64) -> Timestamp {
        Timestamp::from_second(number * 86_400).unwrap()
    }

    #[test]
    fn a_verify_is_due_a_period_after_the_last_and_sooner_if_there_is_doubt() {
        let (arrived, passed, met) = (
            Observation::Arrived { has_lost_data: false },
            Observation::CheckPassed,
            Observation::Met(Sign::BadSegment),
        );
        let due = |seen: &[(&Observation, i64)], every| {
            let state = seen.iter().fold(State::Empty, |state, (observation, on)| step(state, observation, day(*on)));
            verify(&state, every, None, day(5)).map(|due| due.as_second() / 86_400)
        };
        assert_eq!(due(&[], Some(WEEK)), None);
        assert_eq!(due(&[(&arrived, 1)], Some(WEEK)), Some(2));
        assert_eq!(due(&[(&arrived, 1), (&passed, 3)], Some(WEEK)), Some(10));
        assert_eq!(due(&[(&arrived, 1), (&passed, 3)], None), None);
        assert_eq!(due(&[(&arrived, 1), (&passed, 3), (&met, 4)], None), Some(4));
        assert_eq!(due(&[(&arrived, 1), (&passed, 900)], Some(WEEK)), Some(0));
    }

    #[test]
    fn a_compaction_is_due_once_in_a_window_if_a_client_has_committed_and_nothing_is_wrong() {
        let last = LastCompaction { time: day(1), transaction: Some(5) };
        let point = |transaction, on| json!({"transaction": transaction, "time": day(on), "keys": [], "segments": 1, "repokey": "", "appendOnly": false});
        let due = |fields| compaction(&serde_json::from_value(fields).unwrap(), WEEK, &last, day(40));
        assert_eq!(due(json!({"points": [point(5, 1)]})), None);
        assert_eq!(due(json!({"points": [point(5, 1), point(7, 2)]})), Some(day(8)));
        assert_eq!(due(json!({"points": [point(5, 1), point(7, 30), point(9, 31)]})), Some(day(30)));
        assert_eq!(due(json!({"points": [point(7, 2)], "lostAt": day(2)})), None);
    }
}
