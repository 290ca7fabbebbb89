//! The background verify and the undo window: what the operator tells the server, and what the server reports.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::offsite::Verdict;
use crate::{
    reason,
    values::{
        period::{Period, after},
        size::Size,
    },
};

/// A file in the server's Secret. It is apart from the other settings, which an older server must be able to echo.
pub const SAFEGUARDS_FILE: &str = "safeguards.json";
const DEFAULT_VERIFY_EVERY: Duration = Duration::from_hours(30 * 24);
/// A compaction steps back behind an idle session, and is late only after a whole window or this time.
const LEAST_PATIENCE: Duration = Duration::from_hours(24);

pub const NO_HARD_LINKS: &str = "NoHardLinks";
pub const TOO_LITTLE_ROOM: &str = "TooLittleRoom";
pub const COMPACTION_FAILED: &str = "CompactionFailed";
pub const COMPACTION_OVERDUE: &str = "CompactionOverdue";
pub const KEPT_DATA_DAMAGED: &str = "KeptDataDamaged";
/// The reasons for which the condition `UndoWindow` can be false.
pub const TROUBLE: [&str; 6] =
    [NO_HARD_LINKS, TOO_LITTLE_ROOM, COMPACTION_FAILED, COMPACTION_OVERDUE, KEPT_DATA_DAMAGED, reason::SERVER_TOO_OLD];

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

    pub fn window(&self) -> Option<Duration> {
        self.undo_window.as_ref()?.length()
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
    pub has_damaged_undo: bool,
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

impl Obstacle {
    /// `command` formats a plugin command for this repository.
    pub fn verdict(&self, command: &dyn Fn(&str) -> String) -> Verdict {
        let [compact, resize, check] = ["compact", "resize", "check"].map(command);
        let drop = format!("To free the space and give up undoing anything before now, run `{compact} --drop-undo`.");
        match self {
            Self::NoHardLinks { cause } => Verdict::new(
                false,
                NO_HARD_LINKS,
                format!(
                    "The repository is not compacted, because the undo window needs hard links and the volume cannot \
                     make them: {cause}. Move the repository to another StorageClass. {drop}"
                ),
            ),
            Self::TooLittleRoom { needed_bytes, free_bytes } => {
                let [needed, free] = [needed_bytes, free_bytes].map(|bytes| Size(*bytes).approximate());
                let message = format!(
                    "The repository is not compacted, because that would write {needed} while the undo window keeps \
                     the old data, and there is room for only {free}. To make room, run `{resize} SIZE`. {drop}"
                );
                Verdict::new(false, TOO_LITTLE_ROOM, message)
            }
            Self::CompactionFailed { cause } => Verdict::new(
                false,
                COMPACTION_FAILED,
                format!(
                    "The server could not compact the repository: {}. To look for damage, run `{check}`. To try again, \
                     run `{compact}`.",
                    cause.trim_end_matches('.')
                ),
            ),
        }
    }
}

/// The condition `UndoWindow` of a repository that asks for one. `status` is `None` from a server that is too old.
pub fn undo_verdict(status: Option<&SafeguardStatus>, command: &dyn Fn(&str) -> String, now: Timestamp) -> Verdict {
    let Some(status) = status else {
        let message = format!(
            "The server's image is too old for an undo window, so a client with full access can destroy the \
             repository. To use the default image, run `{} --unset image`.",
            command("set")
        );
        return Verdict::new(false, reason::SERVER_TOO_OLD, message);
    };
    let Some((window, length)) = status.settings.undo_window.as_ref().zip(status.settings.window()) else {
        return Verdict::new(None, "Starting", "The server is loading the settings.");
    };
    let overdue = status.compaction_due.filter(|due| after(*due, length.max(LEAST_PATIENCE)) < now);
    match (&status.obstacle, overdue) {
        (Some(obstacle), _) => obstacle.verdict(command),
        (_, Some(due)) => {
            let message = format!(
                "A compaction has been due since {due:.0}, but a session has the repository. To see the sessions, run \
                 `{}`. To see whose key an idle one has, and to compact once it has ended, run `{}`.",
                command("status"),
                command("compact")
            );
            Verdict::new(false, COMPACTION_OVERDUE, message)
        }
        _ if status.has_damaged_undo => Verdict::new(false, KEPT_DATA_DAMAGED, describe_damaged_undo(command)),
        _ if status.has_unguarded_session => Verdict::new(
            None,
            "EarlierSession",
            "A session with full access began before the undo window was set, and can compact until it ends.",
        ),
        _ => {
            let rollback = command("rollback");
            Verdict::new(
                true,
                "Undoable",
                format!("`{rollback}` can undo what any client does, for at least {window}."),
            )
        }
    }
}

pub fn describe_damaged_undo(command: &dyn Fn(&str) -> String) -> String {
    format!(
        "Data that the undo window keeps from an earlier compaction is damaged or missing, so not every rollback is \
         possible. The present archives are not affected. This ends when that data leaves the window, or with `{} \
         --drop-undo`.",
        command("compact")
    )
}

impl SafeguardStatus {
    /// What to tell a user whose repository is full, if the undo window has a part in that.
    pub fn space_advice(&self, compact: &str) -> Option<String> {
        undo_advice(self.settings.window().is_some(), self.undo_bytes, compact)
    }

    pub fn verify_trouble(&self, verify: &str) -> Option<String> {
        let cause = self.verify_failure.as_ref()?.trim_end_matches('.');
        Some(format!("The server could not verify the repository: {cause}. To try again, run `{verify}`."))
    }
}

/// See [`SafeguardStatus::space_advice`].
pub fn undo_advice(has_window: bool, undo_bytes: u64, compact: &str) -> Option<String> {
    (has_window || undo_bytes > 0).then(|| {
        format!(
            "The undo window keeps deleted data for up to twice its length, including {} from earlier compactions. To \
             free all of it and give up undoing anything before now, run `{compact} --drop-undo`.",
            Size(undo_bytes).approximate()
        )
    })
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    #[test]
    fn the_window_is_in_trouble_only_if_the_server_cannot_compact() {
        let verdict = |mut status: Value| {
            status["settings"] = json!({"undoWindow": "1h"});
            let (status, now) = (serde_json::from_value(status).unwrap(), "2027-01-03T00:00Z".parse().unwrap());
            let verdict = undo_verdict(Some(&status), &str::to_owned, now);
            (verdict.holds, verdict.reason)
        };
        let full = json!({"reason": "TooLittleRoom", "neededBytes": 2, "freeBytes": 1});
        for (status, expected) in [
            (json!({"compactionDue": "2027-01-02T12:00Z"}), (Some(true), "Undoable")),
            (json!({"compactionDue": "2027-01-01T12:00Z"}), (Some(false), COMPACTION_OVERDUE)),
            (json!({"compactionDue": "2027-01-01T12:00Z", "obstacle": full}), (Some(false), TOO_LITTLE_ROOM)),
            (json!({"hasUnguardedSession": true}), (None, "EarlierSession")),
        ] {
            assert_eq!(verdict(status), expected);
        }
        assert_eq!(undo_verdict(None, &str::to_owned, Timestamp::MIN).reason, reason::SERVER_TOO_OLD);
    }
}
