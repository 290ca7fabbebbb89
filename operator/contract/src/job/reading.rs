//! How the plugin reads archives. It runs `borg-server job` through `pods/exec` in a pod that stands by, so that no
//! file's content passes through a log.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{
    choice::{ArchiveChoice, ExtractRequest},
    description::Description,
};
use crate::{names::ScheduleId, values::archive_path::ArchivePath};

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum Question {
    /// Answered with one [`ArchiveEntry`] as JSON on each line.
    Archives,
    /// Answered with one [`FileEntry`] as JSON on each line.
    Files(ArchiveChoice),
    /// Answered with the content of one file.
    File { choice: ArchiveChoice, path: ArchivePath },
    /// Answered with the contents of all regular files, one after the other in the order of `Files`.
    Contents { archive: String, paths: Vec<ArchivePath> },
    /// Answered with one [`Change`] as JSON on each line.
    Changes(ExtractRequest),
    /// Answered with one [`Match`] as JSON on each line, in no particular order. The pattern is in borg's style `sh`.
    Find { archives: Vec<String>, pattern: String },
    /// Answered with one [`Difference`] as JSON on each line.
    Differences { older: String, newer: String, paths: Vec<ArchivePath> },
    /// Answered with a name and its [`Sizes`] as JSON on each line, for the archives whose names begin with `prefix`.
    Sizes { prefix: String },
}

#[derive(Debug, Deserialize, Serialize)]
pub struct Match {
    pub archive: String,
    pub file: FileEntry,
    /// The same for two files of one repository if they have the same content. Empty unless it is a regular file.
    pub content: String,
}

/// This is printed by `diff -o json`, so its fields are a public format.
#[derive(Debug, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Difference {
    pub change: DifferenceKind,
    pub path: ArchivePath,
    pub added_bytes: u64,
    pub removed_bytes: u64,
    /// What has changed, in borg's words, such as `modified`, `mode` or `added directory`.
    pub details: Vec<String>,
}

#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
pub enum DifferenceKind {
    Added,
    Changed,
    Removed,
}

/// The figures of `borg info`. This is printed by `archives --sizes -o json`, so its fields are a public format.
#[derive(Clone, Copy, Debug, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Sizes {
    pub files: u64,
    pub original_bytes: u64,
    pub compressed_bytes: u64,
    /// What no other archive shares.
    pub deduplicated_bytes: u64,
}

/// This is printed by `archives -o json`, so its fields are a public format.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ArchiveEntry {
    pub name: String,
    pub time: Timestamp,
    pub state: ArchiveState,
    /// The schedule that made the archive, as `NAMESPACE.NAME`.
    pub schedule: Option<String>,
    pub held_until: Option<Timestamp>,
    pub description: Option<Description>,
}

#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
pub enum ArchiveState {
    Complete,
    Partial,
    Empty,
    /// It has every file, but those of a database changed while they were read.
    LiveDatabase,
    /// What a restore has overwritten.
    BeforeRestore,
    /// A repair has taken lost files out of the archive.
    Damaged,
    /// Nothing shows that the archive is complete: no schedule has made it, or the repository is damaged.
    Unknown,
}

/// This is printed by `ls -o json`, so its fields are a public format.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct FileEntry {
    pub path: ArchivePath,
    pub r#type: FileType,
    /// As `ls -l` prints it, such as `-rw-r--r--`.
    pub mode: String,
    pub uid: u32,
    pub gid: u32,
    pub size: u64,
    pub mtime: Timestamp,
    /// What a link points to, escaped like a path.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub link_target: Option<String>,
}

#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
pub enum FileType {
    File,
    Directory,
    SymbolicLink,
    /// A further name of a file that came earlier in the archive.
    HardLink,
    /// A device or a named pipe.
    Special,
}

/// This is printed by `restore --dry-run -o json`, so its fields are a public format.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct Change {
    pub action: ChangeAction,
    pub path: ArchivePath,
}

#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
pub enum ChangeAction {
    Add,
    Replace,
    Remove,
    /// A directory is renamed, because the archive has a file of its name.
    MoveAside,
}

impl ArchiveEntry {
    pub fn has_objects(&self) -> bool {
        self.description.as_ref().is_some_and(|description| description.objects.is_some())
    }

    /// Whether the schedule has made the archive, itself or through a child.
    pub fn is_of(&self, id: &ScheduleId) -> bool {
        let makers = [Some(id.clone()), self.claim_name().map(|claim| id.child(claim))];
        makers.into_iter().flatten().any(|maker| self.schedule == Some(maker.series()))
    }

    pub fn claim_name(&self) -> Option<&str> {
        Some(&self.description.as_ref()?.claim.as_ref()?.name)
    }
}
