//! The interface of `borg-server job`: the Job's creator passes in a request, and reads a report when the Job ends.

use jiff::Timestamp;
use k8s_openapi::api::core::v1::{ContainerStatus, Pod};
use serde::{Deserialize, Serialize};

use crate::{
    api::schedule::{ChangeDetection, HeldArchive, Retention, ScheduleSpec, StoredSchedule},
    names::{MetadataExt, ScheduleId},
};

pub const CONTAINER: &str = "borg";
pub const DUMP_CONTAINER: &str = "dump";
/// The environment variable that holds the [`JobRequest`] as JSON.
pub const REQUEST_VARIABLE: &str = "BORG_SERVER_ORDER";
/// The exit code of a failure that a retry cannot fix.
pub const EXIT_PERMANENT_ERROR: u8 = 3;
/// Where the source or the restore's target is mounted. Borg's files cache depends on this path.
pub const DATA_DIR: &str = "/source";
pub const DUMP_DIR: &str = "/dump";
pub const CACHE_DIR: &str = "/cache";
pub const CACHE_VOLUME: &str = "borg-cache";
pub const ACCESS_DIR: &str = "/etc/borg-access";
pub const PASSPHRASE_DIR: &str = "/etc/borg-passphrase";

pub const SSH_KEY_FILE: &str = "ssh-key";
pub const KNOWN_HOSTS_FILE: &str = "known_hosts";
pub const REPOSITORY_ID_FILE: &str = "repository-id";
pub const PASSPHRASE_FILE: &str = "passphrase";

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum JobRequest {
    /// Makes the cache volume writable for any user that the runs may use.
    PrepareCache,
    Backup(BackupRequest),
    /// Applies the retention of `backup` without backing up.
    Prune {
        backup: BackupRequest,
        dry_run: bool,
        release_held: bool,
    },
    /// Lists the archives that fail borg's authentication. If `confirmed` is that list's digest, authenticates them.
    Authenticate {
        backup: BackupRequest,
        confirmed: Option<String>,
    },
    /// Finds the archive to restore and, if the target is mounted, checks whether it holds data.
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
    /// Distinguishes this schedule's notes in the cache from those of an earlier schedule with the same name.
    pub schedule_uid: String,
    pub is_dump: bool,
    pub paths: Vec<String>,
    pub excludes: Vec<String>,
    pub keep: u32,
    pub retention: Retention,
    pub change_detection: ChangeDetection,
    /// True if the schedule is meant to have no cache, so that a run does not report the cache as missing.
    pub is_without_cache: bool,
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
            change_detection: source.change_detection.unwrap_or_default(),
            is_without_cache: false,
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
    /// The `NAMESPACE.SCHEDULE` prefix of the archives. If it is absent, the repository must hold only one series.
    pub series: Option<String>,
    pub archive: Option<String>,
    pub before: Option<Timestamp>,
}

/// The result of a Job. It is sent as the container's termination message, which is limited to 4 KiB.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct JobReport {
    pub message: String,
    /// The repository's URL and ID, in the format of [`crate::names::PINNED_REPOSITORY`].
    pub repository: Option<String>,
    pub archive: Option<String>,
    pub original_bytes: Option<i64>,
    pub compressed_bytes: Option<i64>,
    pub deduplicated_bytes: Option<i64>,
    pub files: Option<i64>,
    /// The newest of the removed archives, as many as fit into the report.
    pub removed: Vec<String>,
    pub removed_count: usize,
    /// Absent unless the Job has listed the schedule's archives.
    pub holds: Option<Holds>,
    /// The digest of the list of archives that fail borg's authentication. Absent if there are none.
    pub unauthenticated: Option<String>,
    /// The user that read the files when the archive was created.
    pub reader: Option<User>,
    pub target_holds_data: bool,
    /// True if a restore failed before it wrote anything.
    pub is_target_unchanged: bool,
    pub is_passphrase_wrong: bool,
}

/// The archives that were held at `time`.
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
