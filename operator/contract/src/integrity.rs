//! The damage that a server has found, and what to do about it.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{problem::Problem, reason::Reason};

pub const CHECK: (&str, &str) = ("check", "");
pub const ACCEPT_LOSS: (&str, &str) = ("check", "--accept-loss");
pub const REPAIR_FROM_EXPORT: (&str, &str) = ("repair", "--from DIR");
pub const REPAIR: (&str, &str) = ("repair", "");
pub const REPAIR_ARCHIVES: (&str, &str) = ("schedule repair", "");
pub const RECORD_ARCHIVES: (&str, &str) = ("check", "--archives-checked");
/// Unlike borg's repair of the segments, this works in an append-only session.
const BORG_REPAIR: (&str, &str) = ("connect", "-- borg check --archives-only --repair");

/// `borg check` names the damaged chunks, but not the archives that need them.
/// `borg check` would pass over chunks that its repair has replaced with zeros.
const LIST_AFFECTED: (&str, &str) = (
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
    /// Whether the server has not seen all that has happened to the archives, and nobody has checked them since.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub has_unchecked_archives: bool,
}

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Damage {
    pub kind: DamageKind,
    /// What was found, as a sentence.
    pub finding: String,
    pub found_at: Timestamp,
}

#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
pub enum DamageKind {
    RepositoryMissing,
    ConfigMissing,
    CommitLost,
    /// Someone has met damage, and the server has not finished its verify.
    Suspected,
    /// Data is lost for good, and nobody with the passphrase has repaired the archives.
    ArchivesUnproven,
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
        if has_trouble {
            Some(false)
        } else {
            (self.checked_at.is_some() && !self.has_unchecked_archives).then_some(true)
        }
    }

    /// Why `Verified` cannot become true, although nothing is known to be wrong.
    pub fn doubt(&self) -> Option<Problem> {
        let finding = "The server has not seen all that has happened to the repository, as after an import, so it \
            cannot tell whether the archives have all their data. Each run of a schedule checks its own archive.";
        self.has_unchecked_archives.then(|| with_proof(Problem::new(Reason::ArchivesUnchecked, finding)))
    }

    /// The problem that the user must fix first.
    pub fn trouble(&self) -> Option<Problem> {
        let Some(Damage { kind, .. }) = self.damage.first() else {
            let finding = format!(
                "The server's record of who wrote to the repository was found damaged or deleted at {}, so an \
                 append-only key may have deleted archives unnoticed. Backups continue, but schedules do not compact.",
                self.history_lost_at?
            );
            let problem = Problem::new(Reason::HistoryLost, finding)
                .remedy("To list the archives", &[("connect", "-- borg list")]);
            return Some(problem.remedy("If none is missing", &[ACCEPT_LOSS, ("compact", "")]));
        };
        // Accepting a loss accepts all of it, so all of it is named.
        let finding = Vec::from_iter(self.damage.iter().map(|damage| damage.finding.as_str())).join(" ");
        Some(match kind {
            DamageKind::RepositoryMissing => Problem::new(Reason::RepositoryMissing, finding)
                .remedy("To start again with an empty repository", &[ACCEPT_LOSS])
                .remedy("To restore it from an export after that", &[("import", "DIR")]),
            DamageKind::ConfigMissing => Problem::new(Reason::ConfigMissing, finding)
                .remedy("To restore the server's copy of the config", &[REPAIR]),
            DamageKind::CommitLost => Problem::new(Reason::CommitLost, finding)
                .remedy("To write the lost commit again", &[REPAIR])
                .remedy("If more of its files are lost", &[REPAIR_FROM_EXPORT])
                .remedy("To continue without that commit", &[ACCEPT_LOSS]),
            DamageKind::Suspected => {
                Problem::new(Reason::DamageSuspected, finding).remedy("To wait for the result", &[("verify", "")])
            }
            DamageKind::SegmentsDamaged if self.awaits_check => {
                Problem::new(Reason::SegmentsDamaged, finding).remedy("", &[CHECK])
            }
            DamageKind::SegmentsDamaged => Problem::new(Reason::SegmentsDamaged, finding)
                .remedy("The server puts back what an off-site copy has. To use an export", &[REPAIR_FROM_EXPORT])
                .remedy("To list the affected archives if there is no good copy", &[LIST_AFFECTED])
                .remedy("To keep a copy of what is left", &[("export", "NEW_DIR")])
                .remedy("To give up the damaged data", &[ACCEPT_LOSS]),
            DamageKind::ArchivesUnproven => with_proof(Problem::new(Reason::ArchivesUnproven, finding)),
        })
    }
}

/// Adds the two ways in which someone with the passphrase can show that the archives are whole.
fn with_proof(problem: Problem) -> Problem {
    problem
        .remedy("To check and repair them with a schedule's passphrase", &[REPAIR_ARCHIVES])
        .remedy(
            "To do that with your own borg, and list the archives that cannot be extracted",
            &[BORG_REPAIR, LIST_AFFECTED],
        )
        .remedy("Once you have deleted those, or recreated them without their broken files", &[RECORD_ARCHIVES])
}
