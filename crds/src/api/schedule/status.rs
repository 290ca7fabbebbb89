//! What the operator reports of a schedule.

use std::fmt;

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::names::PARTIAL_SUFFIX;

/// The condition that says whether the source has a recent, whole backup.
pub const BACKED_UP: &str = "BackedUp";
/// The condition that says whether archives are held because the source has shrunk.
pub const ARCHIVES_HELD: &str = "ArchivesHeld";

/// The schedule as the operator last saw it.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ScheduleStatus {
    /// The generation that this status describes, or -1 before the operator has seen the resource.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,

    /// SchedulingActive, Ready, Reconciling and Stalled, and with a source BackedUp and ArchivesHeld.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub conditions: Vec<Condition>,

    /// The latest 50 runs at most, oldest first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub current_backups: Vec<Run>,

    /// When a run last completed with a whole archive.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub last_success: Option<Timestamp>,

    /// When the next run is due. A time in the past means that it has been missed.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub next_run: Option<Timestamp>,

    /// Whether its key is in force on the destination.
    pub has_access: bool,

    /// Whether `borg init` is still to run on the destination.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub destination_empty: Option<bool>,

    /// The image that its runs and restores use.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub image: Option<String>,

    /// Archives that retention does not remove yet, because the next one was much smaller. The latest 5 at most.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub held_archives: Vec<HeldArchive>,

    /// When a run or a prune last read heldArchives from the repository.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub held_archives_time: Option<Timestamp>,

    /// The Secret in which the operator keeps a copy of the generated passphrase, as NAMESPACE/NAME.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub passphrase_copy: Option<String>,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(default)]
pub struct HeldArchive {
    /// The archive's name.
    pub archive: String,

    /// When the hold ends.
    #[schemars(with = "String")]
    pub until: Timestamp,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Run {
    /// The Job that made it.
    pub job: String,

    /// Running, Completed or Failed.
    #[schemars(with = "String")]
    pub phase: Phase,

    /// Why it failed or waits, or what else there is to know.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub message: String,

    /// The archive that it made.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub archive: Option<String>,

    /// When it was due or asked for.
    #[schemars(with = "String")]
    pub scheduled_time: Timestamp,

    /// When its Job began.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub start_time: Option<Timestamp>,

    /// When its Job ended.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub finish_time: Option<Timestamp>,

    /// The size of the files.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub original_bytes: Option<i64>,

    /// Their size when compressed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub compressed_bytes: Option<i64>,

    /// What the repository has grown by.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub deduplicated_bytes: Option<i64>,

    /// The archives that retention removed after it, or the latest 20 of them.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub removed: Vec<String>,
}

#[derive(Clone, Copy, Debug, Default, Deserialize, PartialEq, Serialize)]
pub enum Phase {
    #[default]
    Running,
    Completed,
    Failed,
}

impl Run {
    pub fn last_finished(runs: &[Self]) -> Option<&Self> {
        runs.iter().filter(|run| run.phase != Phase::Running).max_by_key(|run| run.finish_time)
    }

    /// A run can complete without a backup: its source was empty, or its report was lost.
    pub fn has_backed_up(&self) -> bool {
        self.phase == Phase::Completed && self.archive.as_ref().is_some_and(|name| !name.ends_with(PARTIAL_SUFFIX))
    }
}

impl fmt::Display for Phase {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}

impl ScheduleStatus {
    pub fn condition(&self, kind: &str) -> Option<&Condition> {
        self.conditions.iter().find(|condition| condition.type_ == kind)
    }

    pub fn holds(&self, kind: &str) -> Option<&Condition> {
        self.condition(kind).filter(|condition| condition.status == "True")
    }

    pub fn last_finished(&self) -> Option<&Run> {
        Run::last_finished(&self.current_backups)
    }
}
