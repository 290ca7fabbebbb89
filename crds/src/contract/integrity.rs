//! What a server knows of damage, and the words for it. Sessions, the operator and the plugin all use these.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::api::repository::reason;

#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Integrity {
    /// When a check last passed.
    pub checked_at: Option<Timestamp>,
    /// At most one of each kind, in the order in which they must be dealt with.
    pub damage: Vec<Damage>,
    /// When the server found its history damaged or deleted, unless a person has accepted that.
    pub history_lost_at: Option<Timestamp>,
}

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Damage {
    pub kind: DamageKind,
    /// What was found, as a sentence.
    pub finding: String,
    pub found_at: Timestamp,
}

#[derive(Clone, Copy, Debug, Deserialize, Eq, Ord, PartialEq, PartialOrd, Serialize)]
pub enum DamageKind {
    RepositoryMissing,
    ConfigMissing,
    CommitLost,
    /// Also stands for the kinds that a later server knows.
    #[serde(other)]
    SegmentsDamaged,
}

/// A condition's reason, and a message with the way out.
#[derive(Clone, Debug, PartialEq)]
pub struct Problem {
    pub reason: &'static str,
    pub message: String,
}

impl Integrity {
    pub fn has(&self, kind: DamageKind) -> bool {
        self.damage.iter().any(|damage| damage.kind == kind)
    }

    /// The value of the condition `Verified`.
    pub fn is_verified(&self) -> Option<bool> {
        let has_trouble = !self.damage.is_empty() || self.history_lost_at.is_some();
        if has_trouble { Some(false) } else { self.checked_at.map(|_| true) }
    }

    /// What a person must deal with first. `command` spells a command of the plugin for this repository.
    pub fn trouble(&self, command: impl Fn(&str) -> String) -> Option<Problem> {
        let [check, connect, import, compact] = ["check", "connect", "import", "compact"].map(command);
        let Some(Damage { kind, finding, .. }) = self.damage.first() else {
            let message = format!(
                "The server's record of who wrote to the repository was found damaged or deleted at {}, so an \
                 append-only key may have deleted archives unnoticed. Backups go on, but schedules do not compact. \
                 If `{connect} -- borg list` shows every archive, run `{check} --accept-loss` and then `{compact}`.",
                self.history_lost_at?
            );
            return Some(Problem { reason: reason::HISTORY_LOST, message });
        };
        let (reason, remedy) = match kind {
            DamageKind::RepositoryMissing => (
                reason::REPOSITORY_MISSING,
                format!("Run `{check} --accept-loss` to start again. `{import} DIR` then brings an export back."),
            ),
            DamageKind::ConfigMissing => {
                (reason::CONFIG_MISSING, format!("Put the server's copy back with `{check} --put-back`."))
            }
            DamageKind::CommitLost => (
                reason::COMMIT_LOST,
                format!(
                    "Until the next backup, `{check} --put-back` can write the commit again. \
                     Otherwise go on without it: `{check} --accept-loss`."
                ),
            ),
            DamageKind::SegmentsDamaged => (
                reason::SEGMENTS_DAMAGED,
                format!(
                    "Put the segment back from an export, or give its data up with \
                     `{connect} -- borg check --repair`. Then run `{check}`."
                ),
            ),
        };
        Some(Problem { reason, message: format!("{finding} {remedy}") })
    }
}
