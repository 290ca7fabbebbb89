//! The damage that a server has found, and the messages about it that sessions, the operator and the plugin share.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::reason;

/// `borg check` names the damaged chunks, but not the archives that need them.
const LIST_AFFECTED: &str =
    r#"borg list --short | while read -r a; do borg extract -n "::$a" </dev/null 2>/dev/null || echo "$a"; done"#;

#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Integrity {
    /// When a check or a verify last passed.
    pub checked_at: Option<Timestamp>,
    /// At most one of each kind, in the order in which they must be dealt with.
    pub damage: Vec<Damage>,
    /// When the server found its history damaged or deleted. `check --accept-loss` clears this.
    pub history_lost_at: Option<Timestamp>,
    /// Whether every segment that was known to be damaged is back, so that a check is all that is left to do.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub awaits_check: bool,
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
    /// Unknown kinds from a newer server are also read as this one.
    #[serde(other)]
    SegmentsDamaged,
}

/// A condition's reason, and a message that says how to fix the problem.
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

    /// The problem that the user must fix first. `command` formats a plugin command for this repository.
    pub fn trouble(&self, command: impl Fn(&str) -> String) -> Option<Problem> {
        let [check, connect, import, compact, repair] =
            ["check", "connect", "import", "compact", "repair"].map(command);
        let Some(Damage { kind, finding, .. }) = self.damage.first() else {
            let message = format!(
                "The server's record of who wrote to the repository was found damaged or deleted at {}, so an \
                 append-only key may have deleted archives unnoticed. Backups continue, but schedules do not compact. \
                 If `{connect} -- borg list` shows every archive, run `{check} --accept-loss` and then `{compact}`.",
                self.history_lost_at?
            );
            return Some(Problem { reason: reason::HISTORY_LOST, message });
        };
        let (reason, advice) = match kind {
            DamageKind::RepositoryMissing => (
                reason::REPOSITORY_MISSING,
                format!(
                    "To start again with an empty repository, run `{check} --accept-loss`. \
                     If you have an export, you can then restore it with `{import} DIR`."
                ),
            ),
            DamageKind::ConfigMissing => (
                reason::CONFIG_MISSING,
                format!("To restore the server's copy of the config, run `{check} --put-back`."),
            ),
            DamageKind::CommitLost => (
                reason::COMMIT_LOST,
                format!(
                    "To write the lost commit again, run `{check} --put-back` before the next backup, or \
                     `{repair} --from DIR` if more of its files are lost. To continue without that commit, run `{check} --accept-loss`."
                ),
            ),
            DamageKind::SegmentsDamaged if self.awaits_check => (reason::SEGMENTS_DAMAGED, format!("Run `{check}`.")),
            DamageKind::SegmentsDamaged => (
                reason::SEGMENTS_DAMAGED,
                format!(
                    "The server puts back what an off-site copy has. To use an export, run `{repair} --from DIR`. If \
                     there is no good copy, list the affected archives with `{connect} -- sh -c '{LIST_AFFECTED}'`. To \
                     accept their loss, turn off any undo window, and run `{connect} -- borg check --repair` and then \
                     `{check}`."
                ),
            ),
        };
        Some(Problem { reason, message: format!("{finding} {advice}") })
    }
}
