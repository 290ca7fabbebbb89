//! The damage that a server has found, and what to do about it.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{problem::Problem, reason::Reason};

pub const CHECK: (&str, &str) = ("check", "");
pub const ACCEPT_LOSS: (&str, &str) = ("check", "--accept-loss");
pub const REPAIR_FROM_EXPORT: (&str, &str) = ("repair", "--from DIR");
pub const BORG_REPAIR: (&str, &str) = ("connect", "-- borg check --repair");
const PUT_BACK: (&str, &str) = ("check", "--put-back");

/// `borg check` names the damaged chunks, but not the archives that need them.
/// `borg check` would pass over chunks that its repair has replaced with zeros.
pub const LIST_AFFECTED: (&str, &str) = (
    "connect",
    r#"-- sh -c 'borg list --short | while read -r a; do borg extract -n "::$a" </dev/null 2>/dev/null || echo "$a"; done'"#,
);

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

impl Integrity {
    pub fn has(&self, kind: DamageKind) -> bool {
        self.damage.iter().any(|damage| damage.kind == kind)
    }

    /// The value of the condition `Verified`.
    pub fn is_verified(&self) -> Option<bool> {
        let has_trouble = !self.damage.is_empty() || self.history_lost_at.is_some();
        if has_trouble { Some(false) } else { self.checked_at.map(|_| true) }
    }

    /// The problem that the user must fix first.
    pub fn trouble(&self) -> Option<Problem> {
        let Some(Damage { kind, finding, .. }) = self.damage.first() else {
            let finding = format!(
                "The server's record of who wrote to the repository was found damaged or deleted at {}, so an \
                 append-only key may have deleted archives unnoticed. Backups continue, but schedules do not compact.",
                self.history_lost_at?
            );
            let problem = Problem::new(Reason::HistoryLost, finding)
                .remedy("To list the archives", &[("connect", "-- borg list")]);
            return Some(problem.remedy("If none is missing", &[ACCEPT_LOSS, ("compact", "")]));
        };
        Some(match kind {
            DamageKind::RepositoryMissing => Problem::new(Reason::RepositoryMissing, finding)
                .remedy("To start again with an empty repository", &[ACCEPT_LOSS])
                .remedy("To restore it from an export after that", &[("import", "DIR")]),
            DamageKind::ConfigMissing => Problem::new(Reason::ConfigMissing, finding)
                .remedy("To restore the server's copy of the config", &[PUT_BACK]),
            DamageKind::CommitLost => Problem::new(Reason::CommitLost, finding)
                .remedy("To write the lost commit again before the next backup", &[PUT_BACK])
                .remedy("If more of its files are lost", &[REPAIR_FROM_EXPORT])
                .remedy("To continue without that commit", &[ACCEPT_LOSS]),
            DamageKind::SegmentsDamaged if self.awaits_check => {
                Problem::new(Reason::SegmentsDamaged, finding).remedy("", &[CHECK])
            }
            DamageKind::SegmentsDamaged => Problem::new(Reason::SegmentsDamaged, finding)
                .remedy("The server puts back what an off-site copy has. To use an export", &[REPAIR_FROM_EXPORT])
                .remedy("To list the affected archives if there is no good copy", &[LIST_AFFECTED])
                .remedy("To keep a copy of what is left", &[("export", "NEW_DIR")])
                .remedy("To accept their loss, turn off any undo window. After that", &[BORG_REPAIR, CHECK]),
        })
    }
}
