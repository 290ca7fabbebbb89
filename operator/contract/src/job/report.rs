//! What a Job reports when it ends.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{description::User, kept::KeptArchives};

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
}
