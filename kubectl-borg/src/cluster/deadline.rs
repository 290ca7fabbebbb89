//! The time limit that all the waits of one command share.

use std::{
    sync::{Arc, OnceLock},
    time::{Duration, Instant},
};

use borg_contract::values::period::{PeriodError, parse_timeout};

/// Its time starts with the first wait, so a prompt before that does not count. Clones share that start.
#[derive(Clone)]
pub struct Deadline {
    pub length: Duration,
    start: Arc<OnceLock<Instant>>,
}

impl Deadline {
    pub fn parse(text: &str) -> Result<Self, PeriodError> {
        parse_timeout(text).map(Self::from)
    }

    pub fn left(&self) -> Duration {
        self.length.saturating_sub(self.start.get_or_init(Instant::now).elapsed())
    }

    /// For a wait that has a limit of its own.
    pub fn or_after(&self, patience: Duration) -> Self {
        if self.left() <= patience { self.clone() } else { patience.into() }
    }
}

impl From<Duration> for Deadline {
    fn from(length: Duration) -> Self {
        Self { length, start: Arc::default() }
    }
}

impl Default for Deadline {
    fn default() -> Self {
        Duration::MAX.into()
    }
}
