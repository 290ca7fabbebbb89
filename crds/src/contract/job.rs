//! The interface of `borg-server job`: the Job's creator passes in a request, and reads a report when the Job ends.

use jiff::Timestamp;
use k8s_openapi::api::core::v1::{ContainerStatus, Pod};
use serde::{Deserialize, Serialize};

pub use super::description::User;
use super::{description::DescribedClaim, kept::KeptArchives, reading::Question};
use crate::{
    api::schedule::{ChangeDetection, HeldArchive, Retention, ScheduleSpec, StoredSchedule},
    names::{MetadataExt, ScheduleId},
    values::archive_path::ArchivePath,
};

pub const CONTAINER: &str = "borg";
pub const DUMP_CONTAINER: &str = "dump";
pub const CHECK_CONTAINER: &str = "check";
pub const PING_CONTAINER: &str = "ping";
/// The environment variable that holds the [`JobRequest`] as JSON.
pub const REQUEST_VARIABLE: &str = "BORG_SERVER_ORDER";
/// The exit code of a failure that a retry cannot fix.
pub const EXIT_PERMANENT_ERROR: u8 = 3;
/// Where the source or the restore's target is mounted. Borg's files cache depends on this path.
pub const DATA_DIR: &str = "/source";
pub const DUMP_DIR: &str = "/dump";
/// Where a drill's check container finds the restored files.
pub const RESTORE_DIR: &str = "/restore";
/// Where the ping container finds its URL.
pub const PING_URL_DIR: &str = "/etc/borg-ping";
/// Where the borg container tells the ping container how the run has ended.
pub const PING_RESULT_DIR: &str = "/run/borg-ping";
pub const CACHE_DIR: &str = "/cache";
pub const CACHE_VOLUME: &str = "borg-cache";
pub const ACCESS_DIR: &str = "/etc/borg-access";
pub const PASSPHRASE_DIR: &str = "/etc/borg-passphrase";

pub const SSH_KEY_FILE: &str = "ssh-key";
pub const KNOWN_HOSTS_FILE: &str = "known_hosts";
pub const REPOSITORY_ID_FILE: &str = "repository-id";
pub const PASSPHRASE_FILE: &str = "passphrase";
pub const PING_URL_FILE: &str = "url";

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
        /// Forgets the archives that have vanished.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        accept_loss: bool,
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
    /// `Restore` with options. It has its own name, so that an older image refuses it instead of ignoring the options.
    Extract {
        url: String,
        request: ExtractRequest,
    },
    /// Reads the schedule's newest archive, and writes its files into [`DATA_DIR`] if `restores` is true.
    Drill {
        url: String,
        series: String,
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
pub struct ExtractRequest {
    pub archive: String,
    /// Empty for the whole archive.
    pub paths: Vec<ArchivePath>,
    /// Also removes what the archive lacks.
    pub is_exact: bool,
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
    pub is_clone: bool,
    pub exclude_caches: bool,
    pub compression: Option<String>,
    /// The source PVC, for the archive's description.
    pub claim: Option<DescribedClaim>,
}

impl BackupRequest {
    pub fn of(schedule: &StoredSchedule, spec: &ScheduleSpec) -> Self {
        let (id, source) = (schedule.id(), spec.source.clone().unwrap_or_default());
        let is_clone = source.is_cloned();
        // Every clone has new ctimes.
        let usual_detection = if is_clone { ChangeDetection::Mtime } else { ChangeDetection::Ctime };
        Self {
            url: spec.repository(&id.namespace).url(),
            series: id.series(),
            schedule_uid: schedule.uid_str().to_owned(),
            is_dump: source.dump.is_some(),
            paths: source.paths,
            excludes: source.excludes,
            keep: spec.keep.unwrap_or(ScheduleSpec::DEFAULT_KEEP),
            retention: spec.retention.clone().unwrap_or_default(),
            change_detection: source.change_detection.unwrap_or(usual_detection),
            is_without_cache: false,
            is_clone,
            exclude_caches: source.exclude_caches,
            compression: spec.compression.clone(),
            claim: None,
        }
    }

    pub fn schedule(&self) -> ScheduleId {
        ScheduleId::of_series(&self.series)
    }
}

#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ArchiveChoice {
    /// The `NAMESPACE.SCHEDULE` prefix of the archives. If it is absent, the repository must hold only one series.
    pub series: Option<String>,
    pub archive: Option<String>,
    pub before: Option<Timestamp>,
    /// The paths that are wanted from the archive, each of which it must have. Empty for the whole archive.
    pub paths: Vec<ArchivePath>,
    /// The archive must be one that an exact restore can use.
    pub is_for_exact_restore: bool,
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
    /// How many archives retention has removed, or how many paths an exact restore has removed.
    pub removed_count: usize,
    /// Absent unless the Job has listed the schedule's archives.
    pub holds: Option<Holds>,
    pub kept: Option<KeptArchives>,
    /// The digest of the list of archives that fail borg's authentication. Absent if there are none.
    pub unauthenticated: Option<String>,
    /// The user that read the files when the archive was created.
    pub reader: Option<User>,
    pub target_holds_data: bool,
    /// True if a restore failed before it wrote anything.
    pub is_target_unchanged: bool,
    pub is_passphrase_wrong: bool,
    /// True if a listing has succeeded, and the series that was asked for has no archive that may hold a file.
    pub has_no_archive: bool,
    /// True if borg has found no repository, and the server has reported no loss of one.
    pub is_repository_empty: bool,
}

/// The archives that were held at `time`.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default)]
pub struct Holds {
    pub time: Timestamp,
    pub archives: Vec<HeldArchive>,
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
