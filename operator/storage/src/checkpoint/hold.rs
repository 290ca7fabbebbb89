//! Compares two states of a repository, to decide whether a copy of the earlier one may ever expire.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::snapshot::{Snapshot, UNWATCHED};
use crate::format::{listing, segments::COMMIT_SEGMENT_BYTES};

/// Why an earlier state may be the only good copy. Such a state is kept until a user releases it.
#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Hold {
    DataLost,
    WentBack,
    RepokeyChanged,
    /// The earlier state is an export of format version 1, which has no record of losses.
    Unwatched,
}

impl Hold {
    pub fn between(earlier: &Snapshot, now: &Snapshot) -> Option<Self> {
        let is_watched = earlier.losses != UNWATCHED && now.losses != UNWATCHED;
        let is_gone = |old: &listing::SegmentFile| listing::find(&now.segments, old.number) != Some(old);
        let loses_objects = earlier.segments.iter().any(|old| old.bytes > COMMIT_SEGMENT_BYTES && is_gone(old));
        if is_watched && earlier.losses.whole_since != now.losses.whole_since
            || now.is_damaged() && (loses_objects || !earlier.is_damaged())
        {
            Some(Self::DataLost)
        } else if !now.continues(earlier) && now.rolled_back_at == earlier.rolled_back_at {
            Some(Self::WentBack)
        } else if now.setting("key") != earlier.setting("key") {
            Some(Self::RepokeyChanged)
        } else {
            (loses_objects && !is_watched).then_some(Self::Unwatched)
        }
    }
}

impl fmt::Display for Hold {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::DataLost => "the repository has lost data, or the server has lost its history of the repository",
            Self::WentBack => "the repository was returned to an earlier state, or its files were altered",
            Self::RepokeyChanged => "the repository's encryption key (repokey) has changed",
            Self::Unwatched => {
                "segments were removed from the repository, and the earlier export has no record that tells \
                 whether they were compacted or lost"
            }
        })
    }
}

#[cfg(test)]
mod tests {
    use borg_contract::upkeep::inventory::KnownLosses;
    use jiff::Timestamp;

    use super::{Hold::*, *};
    use crate::checkpoint::SegmentFile;

    fn time(second: i64) -> Timestamp {
        Timestamp::from_second(second).unwrap()
    }

    /// Odd segments are commits.
    fn state(segments: &[u64]) -> Snapshot {
        let file = |&number: &u64| {
            let bytes = if number % 2 == 1 { COMMIT_SEGMENT_BYTES } else { 300 };
            SegmentFile { directory: 0, number, bytes, modified: time(0) }
        };
        let losses = KnownLosses { whole_since: time(1), is_damaged: false };
        Snapshot::new("[repository]\nkey = a\n".to_owned(), segments.iter().map(file).collect(), losses)
    }

    fn hold(now: &Snapshot) -> Option<Hold> {
        Hold::between(&state(&[0, 1, 2, 3]), now)
    }

    #[test]
    fn backups_and_compactions_hold_nothing() {
        assert_eq!([&[0, 1, 2, 3][..], &[0, 1, 2, 3, 4, 5], &[2, 4, 5]].map(|now| hold(&state(now))), [None; 3]);
    }

    #[test]
    fn a_loss_holds_the_state_before_it_even_once_it_is_accepted() {
        let accepted = KnownLosses { whole_since: time(2), is_damaged: false };
        assert_eq!(hold(&Snapshot { losses: accepted, ..state(&[2, 4, 5]) }), Some(DataLost));
        let damaged = |segments| Snapshot { lacking: vec![6], ..state(segments) };
        assert_eq!(hold(&damaged(&[0, 1, 2, 3, 7])), Some(DataLost));
        assert_eq!(Hold::between(&damaged(&[0, 1, 7]), &damaged(&[0, 1, 7, 8, 9])), None);
        assert_eq!(Hold::between(&damaged(&[0, 1, 7]), &damaged(&[8, 9])), Some(DataLost));
    }

    #[test]
    fn going_back_holds_unless_a_rollback_is_on_record_even_if_later_backups_hide_it() {
        let mut rewritten = state(&[0, 1, 2, 3, 4, 5]);
        rewritten.segments[2].modified = time(9);
        for now in [state(&[0, 1]), rewritten] {
            assert_eq!(hold(&now), Some(WentBack));
            assert_eq!(hold(&Snapshot { rolled_back_at: Some(time(8)), ..now }), None);
        }
    }

    #[test]
    fn another_repokey_holds() {
        let config = "[repository]\nkey = ransom\n".to_owned();
        assert_eq!(hold(&Snapshot { config, ..state(&[0, 1, 2, 3]) }), Some(RepokeyChanged));
    }

    #[test]
    fn without_a_record_of_losses_only_commits_may_be_removed() {
        let hold = |now: &[u64]| Hold::between(&Snapshot { losses: UNWATCHED, ..state(&[0, 1, 2, 3]) }, &state(now));
        assert_eq!([hold(&[2, 4, 5]), hold(&[0, 2, 4, 5])], [Some(Unwatched), None]);
    }
}
