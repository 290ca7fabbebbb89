//! What a schedule remembers of its archives, so that it notices when one vanishes.
//!
//! Whoever can delete an archive can change anything else in the repository too, so this is kept outside of it. A run
//! reports it, and the operator hands it to the next run in the schedule's Secret.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

/// A file in the schedule's Secret.
pub const KEPT_ARCHIVES_FILE: &str = "kept-archives.json";

/// An archive is known by the time in its name, in seconds since 1970, because a Job's report has little room.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct KeptArchives {
    pub version: u32,
    /// When the archives were listed.
    pub time: Timestamp,
    pub repository_id: String,
    /// The time of the oldest complete archive, and then the distance of each to the one before.
    pub steps: Vec<i64>,
    /// Each held archive, and when its hold ends.
    pub holds: Vec<(i64, i64)>,
    /// The archives that have vanished. They stay until they are back or their loss is accepted.
    pub vanished: Vec<i64>,
}

impl KeptArchives {
    pub const VERSION: u32 = 1;

    pub fn parse(json: &[u8]) -> Option<Self> {
        serde_json::from_slice(json).ok().filter(|kept: &Self| kept.version == Self::VERSION)
    }

    /// Oldest first.
    pub fn archives(&self) -> Vec<i64> {
        let add = |sum: &mut i64, step: &i64| {
            *sum = sum.saturating_add(*step);
            Some(*sum)
        };
        self.steps.iter().scan(0, add).collect()
    }

    pub fn set_archives(&mut self, oldest_first: &[i64]) {
        let before = [0].iter().chain(oldest_first);
        self.steps = oldest_first.iter().zip(before).map(|(time, before)| time.saturating_sub(*before)).collect();
    }

    /// Forgets every other archive, but never the newest.
    pub fn thin_out(&mut self) {
        let mut archives: Vec<i64> = self.archives().into_iter().rev().step_by(2).collect();
        archives.reverse();
        self.set_archives(&archives);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_stored_form_is_read_and_thinned_out() {
        let mut kept = KeptArchives::parse(br#"{"version":1,"steps":[100,5,5,20]}"#).unwrap();
        assert_eq!(kept.archives(), [100, 105, 110, 130]);
        kept.thin_out();
        assert_eq!((kept.archives(), kept.steps), (vec![105, 130], vec![105, 25]));
        assert_eq!(KeptArchives::parse(br#"{"version":2}"#), None);
    }
}
