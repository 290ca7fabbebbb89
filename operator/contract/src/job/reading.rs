//! How the plugin reads archives. It runs `borg-server job` through `pods/exec` in a pod that stands by, so that no
//! file's content passes through a log.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{
    choice::{ArchiveChoice, ExtractRequest},
    description::Description,
};
use crate::values::archive_path::ArchivePath;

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
    pub fn claim_name(&self) -> Option<&str> {
        Some(&self.description.as_ref()?.claim.as_ref()?.name)
    }
}
