//! The status of a BorgBackupSchedule.

use std::{fmt, time::Duration};

use borg_contract::{
    job::{Drills, HeldArchive},
    names::PARTIAL_SUFFIX,
    reason::Reason,
    values::period::after,
};
use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::repository::condition::READY;

/// The condition that says whether the source has a recent, complete backup.
pub const BACKED_UP: &str = "BackedUp";
/// The condition that says whether archives are held because the source has shrunk or changed.
pub const ARCHIVES_HELD: &str = "ArchivesHeld";
/// The condition that says whether archives are gone that retention would keep.
pub const ARCHIVES_VANISHED: &str = "ArchivesVanished";
/// The condition that has the result of the last drill.
pub const RESTORABLE: &str = "Restorable";
/// The condition that a schedule has while it backs up to a deleted repository.
pub const DESTINATION_DELETED: &str = "DestinationDeleted";

const MISSED_AFTER: Duration = Duration::from_mins(15);
pub const UNSEEN: &str =
    "The operator has not processed the latest change yet. If this lasts, check that the operator is running.";

/// The state of the schedule when the operator last observed it.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ScheduleStatus {
    /// The metadata.generation that this status describes, or -1 if the operator has not seen the object yet.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,

    /// The conditions SchedulingActive, Ready, Reconciling and Stalled.
    /// A schedule that has a source also has BackedUp, ArchivesHeld and ArchivesVanished, and one with drills has Restorable.
    /// While its repository is deleted, it has DestinationDeleted.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub conditions: Vec<Condition>,

    /// The most recent runs, up to 50, oldest first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub current_backups: Vec<Run>,

    /// When a run last finished with a complete archive. With a selector, the oldest such time among its PVCs.
    /// It is absent unless that archive is of the present source, and still in the present repository.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub last_success: Option<Timestamp>,

    /// The archive of the last run that succeeded: what it is of, and where it is.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_backup: Option<LastBackup>,

    /// When the next run is due. A time in the past means that the run was missed.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub next_run: Option<Timestamp>,

    /// Whether the repository accepts this schedule's SSH key.
    pub has_access: bool,

    /// True if the repository is not initialised, because `borg init` has not run yet.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub destination_empty: Option<bool>,

    /// True while the repository is empty, this schedule has no passphrase, and another schedule of it names another Secret.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub passphrase_chosen_elsewhere: bool,

    /// The container image that this schedule's runs and restores use.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub image: Option<String>,

    /// Held archives, which retention does not remove yet because the archive after them was much smaller or of another source.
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

    /// The last archive that has passed a drill. Retention spares it while Restorable is false.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_passed_archive: Option<String>,

    /// The PVCs that spec.source.claimSelector selects.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub claims: Vec<SelectedClaim>,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct LastBackup {
    /// The archive's name.
    pub archive: String,

    /// The first archive in an unbroken row of this source and this repository. A drill of an earlier one does not count.
    pub first_archive: String,

    /// The name of the PVC that the archive is of. A dump has none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub claim_name: Option<String>,

    /// The uid of that PVC.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub claim_uid: Option<String>,
    /// True if the archive is of the namespace's objects.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub has_objects: bool,

    /// The repository's URL and Borg's ID of it, separated by a space.
    pub repository: String,

    /// The PersistentVolume that held the repository.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub volume_name: Option<String>,

    /// When the run got its turn at the repository.
    #[schemars(with = "String")]
    pub start_time: Timestamp,

    /// When the run finished.
    #[schemars(with = "String")]
    pub finish_time: Timestamp,

    /// What has happened since that may have taken the archive away.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub doubt: Option<String>,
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

    pub fn drills(&self) -> Drills {
        match self.truth_of(RESTORABLE) {
            Some(true) => Drills::Passing,
            Some(false) => Drills::Failing { last_passed: self.last_passed_archive.clone() },
            None => Drills::Unknown,
        }
    }

    /// Why runs cannot start.
    pub fn unready(&self) -> Option<String> {
        match self.condition(READY) {
            Some(ready) => (ready.status != "True").then(|| ready.message.clone()),
            None => Some(UNSEEN.to_owned()),
        }
    }

    /// Everything that needs a person's attention. A first run that is still to come does not.
    pub fn problems(&self, now: Timestamp) -> Vec<String> {
        let failed = self.last_finished().filter(|run| run.phase == Phase::Failed);
        let failed = failed.map(|run| format!("The last run has failed. {}", run.message));
        let missed = self.next_run.filter(|due| after(*due, MISSED_AFTER) < now);
        let missed = missed.map(|due| format!("The run that was due at {due} has not begun."));
        // `failed` already reports a failed run.
        let not_backed_up = self.condition(BACKED_UP).filter(|found| {
            found.status != "True"
                && !matches!(Reason::of(&found.reason), Reason::RunFailed | Reason::LiveDatabase | Reason::NoRunYet)
        });
        let not_restorable = self.condition(RESTORABLE).filter(|found| found.status == "False");
        let warnings = [ARCHIVES_HELD, ARCHIVES_VANISHED, DESTINATION_DELETED].map(|kind| self.holds(kind));
        let conditions = [not_backed_up, not_restorable].into_iter().chain(warnings).flatten();
        [self.unready(), failed, missed]
            .into_iter()
            .flatten()
            .chain(conditions.map(|found| found.message.clone()))
            .collect()
    }
}
