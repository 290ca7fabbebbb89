//! Decides whether the files that an export replaces may ever expire.

use std::{collections::HashSet, fmt};

use borg_contract::upkeep::inventory::{Entry, Inventory};
use serde::{Deserialize, Serialize};

use crate::format::segments::COMMIT_SEGMENT_BYTES;

/// Why an export's earlier state may be the only good copy. Such a state is kept until a user releases it.
#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Hold {
    DataLost,
    WentBack,
    RepokeyChanged,
    /// At this export or the previous one, the server was too old to watch for losses.
    Unwatched,
}

impl Hold {
    pub(super) fn of(current: &Inventory, next: &Inventory, has_other_repokey: bool) -> Option<Self> {
        let loses_objects = leaving(current, next).iter().any(|segment| segment.bytes > COMMIT_SEGMENT_BYTES);
        let is_damaged = next.is_incomplete() || next.has_known_damage();
        match current.watch.as_ref().zip(next.watch.as_ref()) {
            Some((before, now)) if before.whole_since != now.whole_since => Some(Self::DataLost),
            _ if is_damaged && loses_objects => Some(Self::DataLost),
            _ if !next.continues(current) => Some(Self::WentBack),
            _ if has_other_repokey => Some(Self::RepokeyChanged),
            None if loses_objects => Some(Self::Unwatched),
            _ => None,
        }
    }
}

/// The segments of `current` that `next` removes or replaces.
pub(super) fn leaving<'a>(current: &'a Inventory, next: &Inventory) -> Vec<&'a Entry> {
    let staying: HashSet<&Entry> = next.segments().collect();
    current.segments().filter(|segment| !staying.contains(segment)).collect()
}

impl fmt::Display for Hold {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::DataLost => "the repository has lost data, or the server has lost its history of the repository",
            Self::WentBack => "the repository was returned to an earlier state, or its files were altered",
            Self::RepokeyChanged => "the repository's encryption key (repokey) has changed",
            Self::Unwatched => {
                "segments were removed from the repository, and the server cannot tell whether they were compacted \
                 or lost, because it runs or ran an older image"
            }
        })
    }
}

#[cfg(test)]
mod tests {
    use borg_contract::upkeep::inventory::KnownLosses;
    use jiff::Timestamp;

    use super::*;

    /// Odd segments are commits.
    fn state(segments: &[u64], watch: Option<(i64, bool)>) -> Inventory {
        let entry = |number: &u64| Entry {
            name: format!("data/0/{number}"),
            bytes: if number % 2 == 1 { COMMIT_SEGMENT_BYTES } else { 300 },
            modified: Timestamp::UNIX_EPOCH,
        };
        let watch = watch
            .map(|(since, is_damaged)| KnownLosses { whole_since: Timestamp::from_second(since).unwrap(), is_damaged });
        Inventory { files: segments.iter().map(entry).collect(), watch, ..Inventory::default() }
    }

    #[test]
    fn only_a_compaction_that_the_server_vouches_for_may_expire() {
        let intact = Some((1, false));
        let hold =
            |before, segments: &[u64], now| Hold::of(&state(&[0, 1, 2, 3], before), &state(segments, now), false);
        assert_eq!(hold(intact, &[2, 4, 5], intact), None);
        assert_eq!(hold(intact, &[2, 4, 5], Some((2, false))), Some(Hold::DataLost));
        assert_eq!(hold(Some((1, true)), &[2, 4, 5], Some((1, true))), Some(Hold::DataLost));
        assert_eq!(hold(intact, &[0, 1], intact), Some(Hold::WentBack));
        assert_eq!(hold(None, &[2, 4, 5], None), Some(Hold::Unwatched));
        assert_eq!(hold(None, &[2, 4, 5], intact), Some(Hold::Unwatched));
        assert_eq!(hold(None, &[0, 2, 4, 5], None), None);
        assert_eq!(Hold::of(&state(&[0, 1], intact), &state(&[0, 1], intact), true), Some(Hold::RepokeyChanged));
    }
}
