//! What `borg-server upkeep` reports.

use std::fmt;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::problem::Problem;

/// The result of a maintenance task. Each task fills in only the fields that apply to it.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Outcome {
    /// False if there was nothing to do.
    pub changed: bool,
    /// The number of bytes that were freed, set aside or verified.
    pub bytes: u64,
    pub repository_id: String,
    /// Whether borg's own `append_only` setting is on, or an append-only key has written since the last compaction.
    /// Also true while there is damage, so that the plugin asks before it compacts.
    pub append_only: bool,
    /// What the server knows to be wrong with the repository, as a sentence.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub damage: Option<String>,
    /// Whether the server has lost its history, and so does not know who wrote earlier.
    pub is_history_lost: bool,
    pub set_aside_bytes: u64,
    /// The transactions that the repository can be rolled back to, oldest first.
    pub transactions: Vec<Transaction>,
    /// The last time that the repokey was replaced.
    pub repokey_change: Option<Attribution>,
    /// The number of segments that were verified.
    pub segments: u64,
    pub damaged_segments: Vec<DamagedSegment>,
    pub repaired_segments: Vec<u64>,
    /// What is wrong after a verify or a repair.
    pub trouble: Option<Problem>,
    pub has_undo_window: bool,
    /// The space that the undo window keeps from earlier compactions, and when the last of it is freed.
    pub undo_bytes: u64,
    pub undo_until: Option<Timestamp>,
    /// The last repository that a client has deleted as a whole, while the undo window keeps it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub deleted: Option<DeletedRepository>,
}

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct DeletedRepository {
    pub repository_id: String,
    pub deleted_at: Timestamp,
    pub until: Timestamp,
    pub transactions: Vec<Transaction>,
}

#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
pub struct DamagedSegment {
    pub segment: u64,
    pub fault: Fault,
}

/// What is wrong with a segment.
#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
pub enum Fault {
    Missing,
    Truncated,
    Unreadable,
    #[serde(other)]
    Corrupted,
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Missing => "is missing",
            Self::Truncated => "is truncated",
            Self::Unreadable => "cannot be read",
            Self::Corrupted => "fails its checksum",
        })
    }
}

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Transaction {
    pub number: u64,
    #[serde(flatten)]
    pub act: Attribution,
    /// Whether the repokey has been replaced since.
    pub has_other_repokey: bool,
    /// These two are about all that was written since the transaction before it. They are known for the latest ones.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub added_bytes: Option<u64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub has_deleted: Option<bool>,
}

/// When something was done, and by whom.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct Attribution {
    pub time: Timestamp,
    /// The fingerprints of all keys that had a session at that time. One of those keys made the change. If the list is
    /// empty, the server or an import made it.
    pub keys: Vec<String>,
}

/// The advice for a client that saw a state of the repository that a rollback has undone.
pub fn replay_remedy(repository_id: &str) -> String {
    let id: String = repository_id.chars().filter(char::is_ascii_hexdigit).collect();
    format!(
        "If borg reports a replay attack or a newer cache, run `borg delete --cache-only` \
         and `rm ~/.config/borg/security/{id}/manifest-timestamp` on that client. If it uses kubectl borg connect, run the first \
         command through that."
    )
}
