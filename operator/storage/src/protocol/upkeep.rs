//! What `borg-server upkeep` reports.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

/// Each task fills in what concerns it.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Outcome {
    /// False if there was nothing to do.
    pub changed: bool,
    /// What was freed, or set aside.
    pub bytes: u64,
    pub repository_id: String,
    /// Whether borg's own `append_only` setting is on, or an append-only key has written since the last compaction.
    /// Also true while there is damage, so that every plugin asks before it compacts.
    pub append_only: bool,
    /// What the server knows to be wrong with the repository, as a sentence.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub damage: Option<String>,
    /// Whether the server has lost its history, and with it who wrote before.
    pub is_history_lost: bool,
    pub set_aside_bytes: u64,
    /// Those that can be returned to, oldest first.
    pub transactions: Vec<Transaction>,
    /// The last time that the repokey was replaced.
    pub repokey_change: Option<Attribution>,
}

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Transaction {
    pub number: u64,
    #[serde(flatten)]
    pub act: Attribution,
    /// Whether the repokey has been replaced since.
    pub has_other_repokey: bool,
}

/// When something was done, and by whom.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct Attribution {
    pub time: Timestamp,
    /// The fingerprints of all keys that had a session then. One of them did it; with none, the server or an import.
    pub keys: Vec<String>,
}

/// What a client must do that has seen a later state than a rollback left.
pub fn replay_remedy(repository_id: &str) -> String {
    let id: String = repository_id.chars().filter(char::is_ascii_hexdigit).collect();
    format!(
        "If borg reports a replay attack or a newer cache, run `borg delete --cache-only` \
         and `rm ~/.config/borg/security/{id}/manifest-timestamp` on that client."
    )
}
