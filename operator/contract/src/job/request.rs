//! What a Job is asked to do. The comments on a schedule's settings become descriptions in the CRD.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    choice::{ArchiveChoice, ExtractRequest},
    description::DescribedClaim,
    objects::SavedObjects,
    reading::Question,
    rules::{Drills, Rules},
};
use crate::{names::ScheduleId, values::archive_path::ArchivePath};

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum JobRequest {
    /// Makes the cache volume writable for any user that the runs may use.
    PrepareCache,
    Backup(BackupRequest),
    /// Backs up what a restore of `archive` is about to overwrite or remove.
    BackupBeforeRestore {
        backup: BackupRequest,
        archive: String,
        paths: Vec<ArchivePath>,
    },
    /// Applies the retention of `backup` without backing up.
    Prune {
        backup: BackupRequest,
        dry_run: bool,
        release_held: bool,
        /// Forgets the archives that have vanished.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        accept_loss: bool,
        /// Ends the holds, and overrules nothing else.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        end_holds: bool,
        /// No schedule continues the series, so it has no present rules.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        is_abandoned: bool,
    },
    /// Lists the archives that fail borg's authentication. If `confirmed` is that list's digest, authenticates them.
    Authenticate {
        backup: BackupRequest,
        confirmed: Option<String>,
    },
    /// Names what the repository's archives have lost. If `is_confirmed`, repairs them.
    Repair {
        backup: BackupRequest,
        is_confirmed: bool,
    },
    /// Finds the archive to restore and, if the target is mounted, checks whether it holds data.
    Inspect {
        url: String,
        choice: ArchiveChoice,
    },

    Extract {
        url: String,
        request: ExtractRequest,
    },
    /// Reads the schedule's newest archive, and writes its files into [`DATA_DIR`] if `restores` is true.
    Drill {
        url: String,
        series: String,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        child_name: Option<String>,
        restores: bool,
    },
    /// Runs beside a backup, and tells a monitoring service about it.
    Ping {
        claim: Option<String>,
    },
    /// Keeps a pod running for as long as the plugin sends `Read` requests to it.
    StandBy,
    /// Answers on standard output, as [`super::reading`] describes.
    Read {
        url: String,
        question: Question,
    },
}

#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct BackupRequest {
    pub url: String,
    pub series: String,
    /// Distinguishes this schedule's notes in the cache from those of an earlier schedule with the same name.
    pub schedule_uid: String,
    /// True if the files are made for each run, by a dump container or from the namespace's objects.
    pub is_dump: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub objects: Option<SavedObjects>,
    pub paths: Vec<String>,
    pub excludes: Vec<String>,
    #[serde(flatten)]
    pub rules: Rules,
    /// An archive that records no rules was made under the present ones only if it is newer than this.
    pub schedule_created: Option<Timestamp>,
    pub drills: Drills,
    pub change_detection: ChangeDetection,
    /// True if the schedule is meant to have no cache, so that a run does not report the cache as missing.
    pub is_without_cache: bool,
    pub is_clone: bool,
    /// True if the schedule names the method `Live`, and so accepts what changes during a run.
    pub accepts_changes: bool,
    /// `PARENT/PVC` for a selector's child, whose source cannot be changed.
    pub child_name: Option<String>,
    pub exclude_caches: bool,
    pub compression: Option<String>,
    /// The source PVC, for the archive's description.
    pub claim: Option<DescribedClaim>,
}

impl BackupRequest {
    pub fn schedule(&self) -> ScheduleId {
        ScheduleId::of_series(&self.series).also_known_as(self.child_name.as_deref())
    }
}

#[derive(Clone, Copy, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
pub enum ChangeDetection {
    #[default]
    Ctime,
    Mtime,
}
