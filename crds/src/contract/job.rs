//! The contract between whoever creates a Job and `borg-server job` in it: an order in, and a report out.

use jiff::Timestamp;
use k8s_openapi::api::core::v1::{ContainerStatus, Pod};
use serde::{Deserialize, Serialize};

use crate::{
    api::schedule::{HeldArchive, Retention, ScheduleSpec, StoredSchedule},
    names::{MetadataExt, ScheduleId},
};

pub const CONTAINER: &str = "borg";
pub const DUMP_CONTAINER: &str = "dump";
/// Holds the [`JobRequest`] as JSON.
pub const REQUEST_VARIABLE: &str = "BORG_SERVER_ORDER";
/// The exit code of a failure that trying again cannot mend.
pub const EXIT_PERMANENT_ERROR: u8 = 3;
/// Where the source or the restore's target is mounted. Borg's cache of files goes by this path.
pub const DATA_DIR: &str = "/source";
pub const DUMP_DIR: &str = "/dump";
pub const CACHE_DIR: &str = "/cache";
pub const ACCESS_DIR: &str = "/etc/borg-access";
pub const PASSPHRASE_DIR: &str = "/etc/borg-passphrase";

pub const SSH_KEY_FILE: &str = "ssh-key";
pub const KNOWN_HOSTS_FILE: &str = "known_hosts";
pub const REPOSITORY_ID_FILE: &str = "repository-id";
pub const PASSPHRASE_FILE: &str = "passphrase";

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum JobRequest {
    /// Opens the cache's volume to whatever user the runs have.
    PrepareCache,
    Backup(BackupRequest),
    /// Applies the retention of `backup` without backing up.
    Prune {
        backup: BackupRequest,
        dry_run: bool,
        release_held: bool,
    },
    /// Lists the archives that fail borg's authentication. With the digest of that list, it authenticates them.
    Authenticate {
        backup: BackupRequest,
        confirmed: Option<String>,
    },
    /// Finds the archive to restore, and looks into the target if that is mounted.
    Inspect {
        url: String,
        choice: ArchiveChoice,
    },
    Restore {
        url: String,
        archive: String,
    },
}

#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct BackupRequest {
    pub url: String,
    pub series: String,
    /// Tells this schedule's notes in the cache from those of an earlier one of the same name.
    pub schedule_uid: String,
    pub is_dump: bool,
    pub paths: Vec<String>,
    pub excludes: Vec<String>,
    pub keep: u32,
    pub retention: Retention,
}

impl BackupRequest {
    pub fn of(schedule: &StoredSchedule, spec: &ScheduleSpec) -> Self {
        let (id, source) = (schedule.id(), spec.source.clone().unwrap_or_default());
        Self {
            url: spec.repository(&id.namespace).url(),
            series: id.series(),
            schedule_uid: schedule.uid_str().to_owned(),
            is_dump: source.dump.is_some(),
            paths: source.paths,
            excludes: source.excludes,
            keep: spec.keep.unwrap_or(ScheduleSpec::DEFAULT_KEEP),
            retention: spec.retention.clone().unwrap_or_default(),
        }
    }

    pub fn schedule(&self) -> ScheduleId {
        let (namespace, name) = self.series.split_once('.').unwrap_or_default();
        ScheduleId::new(namespace, name)
    }
}

#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ArchiveChoice {
    /// Without one, the repository must hold only one series.
    pub series: Option<String>,
    pub archive: Option<String>,
    pub before: Option<Timestamp>,
}

/// The container's termination message, which has room for 4 KiB.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct JobReport {
    pub message: String,
    /// As [`crate::names::PINNED_REPOSITORY`] has it.
    pub repository: Option<String>,
    pub archive: Option<String>,
    pub original_bytes: Option<i64>,
    pub compressed_bytes: Option<i64>,
    pub deduplicated_bytes: Option<i64>,
    pub files: Option<i64>,
    /// The latest of the archives that were removed, as far as there is room.
    pub removed: Vec<String>,
    pub removed_count: usize,
    /// Absent unless the Job has listed the schedule's archives.
    pub holds: Option<Holds>,
    /// Identifies the archives that fail borg's authentication. Absent if there are none.
    pub unauthenticated: Option<String>,
    /// Who read the files of the archive.
    pub reader: Option<User>,
    pub target_holds_data: bool,
    /// A restore has failed before it wrote anything.
    pub is_target_unchanged: bool,
    pub is_passphrase_wrong: bool,
}

/// The archives that are held, as of one moment.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default)]
pub struct Holds {
    pub time: Timestamp,
    pub archives: Vec<HeldArchive>,
}

#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default)]
pub struct User {
    pub uid: i64,
    pub gid: i64,
    pub groups: Vec<i64>,
}

impl JobReport {
    pub fn of(pod: &Pod) -> Option<Self> {
        let ended = container_status(pod, CONTAINER)?.state.as_ref()?.terminated.as_ref()?;
        serde_json::from_str(ended.message.as_ref()?).ok()
    }
}

pub fn container_status<'a>(pod: &'a Pod, name: &str) -> Option<&'a ContainerStatus> {
    let status = pod.status.as_ref()?;
    status.init_container_statuses.iter().chain(&status.container_statuses).flatten().find(|found| found.name == name)
}
