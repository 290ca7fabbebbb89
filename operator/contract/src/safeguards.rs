//! The background verify and the undo window: what the operator tells the server, and what the server reports.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{
    integrity::CHECK,
    problem::{Problem, Spell, Verdict},
    reason::Reason,
    values::{
        period::{Period, after},
        size::Size,
    },
};

/// A file in the server's Secret.
pub const SAFEGUARDS_FILE: &str = "safeguards.json";
/// The length of the undo window of a repository that sets none.
pub const DEFAULT_WINDOW: Duration = Duration::from_hours(7 * 24);
const DEFAULT_VERIFY_EVERY: Duration = Duration::from_hours(30 * 24);
/// A compaction steps back behind an idle session, and is late only after a whole window or this time.
const LEAST_PATIENCE: Duration = Duration::from_hours(24);

/// The content of [`SAFEGUARDS_FILE`]. Without that file, the defaults apply.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Safeguards {
    pub version: u32,
    pub verify_every: Option<Period>,
    pub undo_window: Option<Period>,
}

impl Safeguards {
    /// `None` stands for `Never`.
    pub fn verify_interval(&self) -> Option<Duration> {
        self.verify_every.as_ref().map_or(Some(DEFAULT_VERIFY_EVERY), Period::length)
    }

    /// The window that was asked for. It holds against any client, and never gives way.
    pub fn window(&self) -> Option<Duration> {
        self.undo_window.as_ref()?.length()
    }

    /// The default window holds only against mistakes: clients compact as they like, and its data gives way to backups.
    pub fn has_default_window(&self) -> bool {
        self.undo_window.is_none()
    }
}

#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct SafeguardStatus {
    pub settings: Safeguards,
    /// When the next background verify is due. It stays in the past until that verify has ended.
    pub verify_due: Option<Timestamp>,
    /// The bytes that it has read and their total, while it is under way.
    pub verify_progress: Option<(u64, u64)>,
    /// Why its last attempt could not be finished.
    pub verify_failure: Option<String>,
    /// The space that the undo window keeps from earlier compactions, and when the last of it is freed.
    pub undo_bytes: u64,
    pub undo_until: Option<Timestamp>,
    /// The part of `undo_bytes` that gives way to backups.
    pub yielding_bytes: u64,
    pub has_damaged_undo: bool,
    /// Whether the default window is in force. It is not on a volume without hard links.
    pub undoes_mistakes: bool,
    /// `None` while there is nothing to compact, or the repository is damaged.
    pub compaction_due: Option<Timestamp>,
    pub obstacle: Option<Obstacle>,
    /// Whether a session with full access is running that began before the undo window was set.
    pub has_unguarded_session: bool,
}

/// Why the server does not compact.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
#[serde(tag = "reason", rename_all_fields = "camelCase")]
pub enum Obstacle {
    NoHardLinks { cause: String },
    TooLittleRoom { needed_bytes: u64, free_bytes: u64 },
    CompactionFailed { cause: String },
}

pub const RESIZE: (&str, &str) = ("resize", "SIZE");
pub(crate) const DROP_UNDO: (&str, &str) = ("compact", "--drop-undo");

impl Obstacle {
    /// What the obstacle means under the default window, which stops no compaction.
    pub fn consequence(&self) -> String {
        let cause = match self {
            Self::NoHardLinks { cause } => format!("the volume cannot make hard links: {cause}"),
            Self::TooLittleRoom { .. } => "the volume has no room for the old data beside the new".to_owned(),
            Self::CompactionFailed { cause } => cause.clone(),
        };
        format!("This cannot be undone, because {cause}.")
    }

    pub fn problem(&self) -> Problem {
        const GIVE_UP: &str = "To free the space and give up undoing anything before now";
        match self {
            Self::NoHardLinks { cause } => {
                let finding = format!(
                    "The repository is not compacted, because the undo window needs hard links and the volume cannot \
                     make them: {cause}. Move the repository to another StorageClass."
                );
                Problem::new(Reason::NoHardLinks, finding).remedy(GIVE_UP, &[DROP_UNDO])
            }
            Self::TooLittleRoom { needed_bytes, free_bytes } => {
                let [needed, free] = [needed_bytes, free_bytes].map(|bytes| Size(*bytes).approximate());
                let finding = format!(
                    "The repository is not compacted, because that would write {needed} while the undo window keeps \
                     the old data, and there is room for only {free}."
                );
                Problem::new(Reason::TooLittleRoom, finding)
                    .remedy("To make room", &[RESIZE])
                    .remedy(GIVE_UP, &[DROP_UNDO])
            }
            Self::CompactionFailed { cause } => {
                Problem::new(Reason::CompactionFailed, format!("The server could not compact the repository: {cause}"))
                    .remedy("To look for damage", &[CHECK])
                    .remedy("To try again", &[("compact", "")])
            }
        }
    }
}

pub fn damaged_undo() -> Problem {
    let finding = "Data that the undo window keeps from an earlier compaction is damaged or missing, so not every rollback \
        is possible. The present archives are not affected. This ends when that data leaves the window.";
    Problem::new(Reason::KeptDataDamaged, finding).remedy("To end it now", &[DROP_UNDO])
}

impl SafeguardStatus {
    /// The condition `UndoWindow` of a repository that asks for one.
    pub fn undo_verdict(&self, spell: Spell<'_>, now: Timestamp) -> Verdict {
        let Some((window, length)) = self.settings.undo_window.as_ref().zip(self.settings.window()) else {
            return Verdict::new(None, Reason::Starting, "The server is loading the settings.");
        };
        let overdue = self.compaction_due.filter(|due| after(*due, length.max(LEAST_PATIENCE)) < now);
        match (&self.obstacle, overdue) {
            (Some(obstacle), _) => obstacle.problem().verdict(spell),
            (_, Some(due)) => {
                let finding = format!("A compaction has been due since {due:.0}, but a session has the repository.");
                Problem::new(Reason::CompactionOverdue, finding)
                    .remedy("To see the sessions", &[("status", "")])
                    .remedy("To see whose key an idle one has, and to compact once it has ended", &[("compact", "")])
                    .verdict(spell)
            }
            _ if self.has_damaged_undo => damaged_undo().verdict(spell),
            _ if self.has_unguarded_session => Verdict::new(
                None,
                Reason::EarlierSession,
                "A session with full access began before the undo window was set, and can compact until it ends.",
            ),
            _ => {
                let message = format!("`{}` can undo what any client does, for at least {window}.", spell("rollback"));
                Verdict::new(true, Reason::Undoable, message)
            }
        }
    }

    pub fn verify_trouble(&self) -> Option<Problem> {
        let finding = format!("The server could not verify the repository: {}", self.verify_failure.as_ref()?);
        Some(Problem::new(Reason::VerifyFailed, finding).remedy("To try again", &[("verify", "")]))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    #[test]
    fn the_window_is_in_trouble_only_if_the_server_cannot_compact() {
        let verdict = |mut status: Value| {
            status["settings"] = json!({"undoWindow": "1h"});
            let status: SafeguardStatus = serde_json::from_value(status).unwrap();
            let verdict = status.undo_verdict(&str::to_owned, "2027-01-03T00:00Z".parse().unwrap());
            (verdict.holds, verdict.reason)
        };
        let full = json!({"reason": "TooLittleRoom", "neededBytes": 2, "freeBytes": 1});
        for (status, expected) in [
            (json!({"compactionDue": "2027-01-02T12:00Z"}), (Some(true), Reason::Undoable)),
            (json!({"compactionDue": "2027-01-01T12:00Z"}), (Some(false), Reason::CompactionOverdue)),
            (json!({"compactionDue": "2027-01-01T12:00Z", "obstacle": full}), (Some(false), Reason::TooLittleRoom)),
            (json!({"hasUnguardedSession": true}), (None, Reason::EarlierSession)),
        ] {
            assert_eq!(verdict(status), expected);
        }
    }
}
