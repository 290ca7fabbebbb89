//! The status of a BorgBackupSchedule.

use std::fmt;

use borg_contract::{job::HeldArchive, names::PARTIAL_SUFFIX};
use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The condition that says whether the source has a recent, complete backup.
pub const BACKED_UP: &str = "BackedUp";
/// The condition that says whether archives are held because the source has shrunk.
pub const ARCHIVES_HELD: &str = "ArchivesHeld";
/// The condition that says whether archives are gone that retention would keep.
pub const ARCHIVES_VANISHED: &str = "ArchivesVanished";
/// The condition that has the result of the last drill.
pub const RESTORABLE: &str = "Restorable";

/// The state of the schedule when the operator last observed it.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ScheduleStatus {
    /// The metadata.generation that this status describes, or -1 if the operator has not seen the object yet.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,

    /// The conditions SchedulingActive, Ready, Reconciling and Stalled.
    /// A schedule that has a source also has BackedUp, ArchivesHeld and ArchivesVanished, and one with drills has Restorable.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub conditions: Vec<Condition>,

    /// The most recent runs, up to 50, oldest first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub current_backups: Vec<Run>,

    /// When a run last finished with a complete archive. With a selector, the oldest such time among its PVCs.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub last_success: Option<Timestamp>,

    /// When the next run is due. A time in the past means that the run was missed.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub next_run: Option<Timestamp>,

    /// Whether the repository accepts this schedule's SSH key.
    pub has_access: bool,

    /// True if the repository is not initialised, because `borg init` has not run yet.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub destination_empty: Option<bool>,

    /// The container image that this schedule's runs and restores use.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub image: Option<String>,

    /// Held archives, which retention does not remove yet because the archive after them was much smaller.
    /// Only the newest 5 are listed.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub held_archives: Vec<HeldArchive>,

    /// When heldArchives was last read from the repository, by a run or by `kubectl borg schedule prune`.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub held_archives_time: Option<Timestamp>,

    /// Archives that the schedule had kept, and that something else has deleted. Only the newest 20 are listed.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub vanished_archives: Vec<String>,

    /// The Secret in which the operator keeps a copy of the generated passphrase, as NAMESPACE/NAME.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub passphrase_copy: Option<String>,

    /// The last drill that has ended.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_drill: Option<DrillResult>,

    /// The PVCs that spec.source.claimSelector selects.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub claims: Vec<SelectedClaim>,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(default)]
pub struct SelectedClaim {
    /// The name of the PVC.
    pub name: String,

    /// The name of the child schedule that backs it up.
    pub schedule: String,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct DrillResult {
    /// The name of the drill's Job.
    pub job: String,

    /// Whether the archive was read completely, and passed the check container if there is one.
    pub passed: bool,

    /// What the drill has proven, or why it failed.
    pub message: String,

    /// The archive that the drill restored.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub archive: Option<String>,

    /// When the drill ended.
    #[schemars(with = "String")]
    pub finish_time: Timestamp,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Run {
    /// The name of the run's Job.
    pub job: String,

    /// Running, Completed or Failed.
    #[schemars(with = "String")]
    pub phase: Phase,

    /// Why the run failed or what it is waiting for, or other details about it.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub message: String,

    /// The name of the archive that the run created.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub archive: Option<String>,

    /// When the run was due or was requested.
    #[schemars(with = "String")]
    pub scheduled_time: Timestamp,

    /// When the run's Job started.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub start_time: Option<Timestamp>,

    /// When the run's Job finished.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub finish_time: Option<Timestamp>,

    /// The total size of the files in the archive, in bytes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub original_bytes: Option<i64>,

    /// The size of those files after compression, in bytes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub compressed_bytes: Option<i64>,

    /// How many bytes the archive added to the repository, after deduplication.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub deduplicated_bytes: Option<i64>,

    /// The archives that retention removed after this run. Only the newest 20 are listed.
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

    /// `None` if the condition is absent or unknown.
    pub fn truth_of(&self, kind: &str) -> Option<bool> {
        self.condition(kind)?.status.to_lowercase().parse().ok()
    }

    pub fn last_finished(&self) -> Option<&Run> {
        Run::last_finished(&self.current_backups)
    }
}
