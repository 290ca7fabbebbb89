//! What a Job reports when it ends.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use strum::IntoStaticStr;

use super::{
    description::{Continuation, DescribedClaim, User},
    kept::KeptArchives,
};

/// The result of a Job. It is sent as the container's termination message, which is limited to 4 KiB.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct JobReport {
    pub message: String,
    /// The repository's URL and ID, separated by a space.
    pub repository: Option<String>,
    pub archive: Option<String>,
    pub original_bytes: Option<i64>,
    pub compressed_bytes: Option<i64>,
    pub deduplicated_bytes: Option<i64>,
    pub files: Option<i64>,
    /// The newest of the removed archives, as many as fit into the report.
    pub removed: Vec<String>,
    /// How many archives retention has removed or a repair has found lost, or how many paths an exact restore has
    /// removed.
    pub removed_count: usize,
    /// How many archives stay, or would stay, only because of something other than the present rules and a hold.
    pub protected_count: usize,
    /// How many archives a repair has found to lack files.
    pub damaged_count: usize,
    /// True if the archives were not all whole when a repair began.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub needs_repair: bool,
    /// True if the server has said that the repository is damaged, while the archives were listed.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_repository_damaged: bool,
    /// Absent unless the Job has listed the schedule's archives.
    pub holds: Option<Holds>,
    pub kept: Option<KeptArchives>,
    /// The digest of the list of archives that fail borg's authentication. Absent if there are none.
    pub unauthenticated: Option<String>,
    /// The user that read the files when the archive was created.
    pub reader: Option<User>,
    /// The PVC that the archive is of. A run reports only its name and its uid.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub claim: Option<DescribedClaim>,
    /// True if a run has backed up a dump.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_dump: bool,
    /// True if that dump is of the namespace's objects.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub has_objects: bool,
    /// What a PVC continues once it has all of the archive. Absent unless the archive is a complete one of a PVC.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub continuation: Option<Continuation>,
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

#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(default)]
pub struct HeldArchive {
    /// The archive's name.
    pub archive: String,

    /// When the hold ends, and retention may remove the archive.
    #[schemars(with = "String")]
    pub until: Timestamp,

    /// SourceShrank, or SourceChanged if the next archive is of another PVC.
    #[schemars(with = "String")]
    pub reason: HoldCause,
}

/// These names are stored in the comments of holds, and are reasons of the condition `ArchivesHeld`.
#[derive(Clone, Copy, Debug, Default, Deserialize, IntoStaticStr, PartialEq, Serialize)]
pub enum HoldCause {
    #[default]
    SourceShrank,
    SourceChanged,
}
