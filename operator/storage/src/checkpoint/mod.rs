//! A checkpoint is a repository as of one commit. `docs/reference/offsite-format.md` describes how it is stored, and
//! every later release must be able to read that.

mod assembly;
mod contents;
mod hold;
mod snapshot;

pub use assembly::Assembly;
use borg_contract::{offsite::ObjectLock, values::period::Period};
pub use contents::{Contents, Object, Part, Segment};
pub use hold::Hold;
use serde::{Deserialize, Serialize};
pub use snapshot::Snapshot;

use crate::format::disk::checksum;
pub use crate::format::listing::SegmentFile;

pub(crate) const FORMAT_VERSION: u32 = 1;
const ID_LENGTH: usize = 16;

/// The small object that describes a checkpoint. It is written last.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Checkpoint {
    pub version: u32,
    pub repository_id: String,
    #[serde(flatten)]
    pub position: Position,
    /// The checkpoints that this volume descends from, oldest first: the last one of each earlier volume.
    pub ancestors: Vec<Position>,
    /// The number of the last commit.
    pub transaction: u64,
    /// False if the repository was damaged.
    pub complete: bool,
    /// The size of all segments.
    pub bytes: u64,
    /// The size of the volume, as a hint for a restore.
    pub storage_bytes: Option<u64>,
    /// How long the volume keeps its checkpoints, for a repository that is restored from it. Absent in those of 0.1.0.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub keep: Option<Period>,
    /// Its lock, for the same purpose, because not all credentials may ask the bucket.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub lock: Option<ObjectLock>,
    /// The object that holds the [`Contents`].
    pub contents: Object,
    pub contents_sha256: String,
}

/// A checkpoint's place in the history of a repository.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Position {
    /// The ID of the volume that wrote it, which is also that volume's sub-prefix.
    pub volume: String,
    pub sequence: u64,
    /// See [`Contents::digest`].
    pub digest: String,
}

impl Checkpoint {
    /// The ID is a hash of the stored bytes, so other bytes cannot pass for the same checkpoint.
    pub fn id_of(stored: &[u8]) -> String {
        format!("{:.ID_LENGTH$}", checksum(stored))
    }

    /// Its ancestors and itself: what a repository that is restored from it descends from.
    pub fn lineage(&self) -> Vec<Position> {
        self.ancestors.iter().chain([&self.position]).cloned().collect()
    }
}

/// Whether `text` looks like the ID of a checkpoint or a volume.
pub fn is_id(text: &str) -> bool {
    text.len() == ID_LENGTH && base16ct::lower::decode_vec(text).is_ok()
}
