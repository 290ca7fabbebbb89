//! The bucket's clock. A wrong one would set locks that end too soon, and delete checkpoints before their time.

use std::sync::atomic::{AtomicI64, Ordering};

use jiff::{SignedDuration, Timestamp};

const MAX_DIFFERENCE: SignedDuration = SignedDuration::from_mins(5);

#[derive(Default)]
pub(super) struct Clock {
    seconds_ahead: AtomicI64,
}

impl Clock {
    pub fn now(&self) -> Timestamp {
        let (now, ahead) = (Timestamp::now(), self.seconds_ahead.load(Ordering::Relaxed));
        now.checked_add(SignedDuration::from_secs(ahead)).unwrap_or(now)
    }

    /// Returns whether the two clocks agree. A server may date its reply at any moment of the request.
    pub fn compare(&self, theirs: Timestamp, sent: Timestamp, answered: Timestamp) -> bool {
        let ahead = theirs.duration_since(theirs.max(sent).min(answered));
        let agrees = ahead.abs() <= MAX_DIFFERENCE;
        if agrees {
            // The header has whole seconds, so a small difference means nothing.
            self.seconds_ahead.store(if ahead.as_secs().abs() > 2 { ahead.as_secs() } else { 0 }, Ordering::Relaxed);
        }
        agrees
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_slow_upload_may_be_dated_by_its_start_or_its_end() {
        let minute = |number: i64| Timestamp::from_second(number * 60).unwrap();
        let ahead = |theirs| {
            let clock = Clock::default();
            clock.compare(minute(theirs), minute(10), minute(40)).then(|| clock.seconds_ahead.into_inner())
        };
        assert_eq!(
            [4, 6, 10, 25, 40, 44, 46].map(ahead),
            [None, Some(-240), Some(0), Some(0), Some(0), Some(240), None]
        );
    }
}
