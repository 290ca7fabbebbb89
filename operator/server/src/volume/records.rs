//! Where the background verify and the server's own compaction stand.

use std::{io, path::PathBuf};

use borg_contract::safeguards::Obstacle;
use jiff::Timestamp;
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use super::{Volume, record_file};

pub trait Record: DeserializeOwned + Serialize {
    fn path(volume: &Volume) -> PathBuf;

    fn read(volume: &Volume) -> io::Result<Option<Self>> {
        record_file::read(&Self::path(volume))
    }

    fn write(&self, volume: &Volume) -> io::Result<()> {
        record_file::write(&Self::path(volume), self)
    }

    fn remove(volume: &Volume) -> io::Result<()> {
        record_file::remove(&Self::path(volume))
    }
}

/// How far the background verify has got, so that it goes on there after a restart.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct VerifyProgress {
    pub started_at: Timestamp,
    pub next_segment: u64,
    pub done_bytes: u64,
    pub total_bytes: u64,
}

/// The server's last compaction or, before the first, the beginning of the undo window.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct LastCompaction {
    pub time: Timestamp,
    /// The commit that it ended with.
    pub transaction: Option<u64>,
}

/// These two are kept off the volume, so that they can be recorded on a full disk.
#[derive(Deserialize, Serialize)]
pub struct VerifyFailure {
    pub cause: String,
}

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct DelayedCompaction {
    pub obstacle: Obstacle,
    pub retry_at: Timestamp,
}

impl Record for VerifyProgress {
    fn path(volume: &Volume) -> PathBuf {
        volume.own("verify.json")
    }
}

impl Record for LastCompaction {
    fn path(volume: &Volume) -> PathBuf {
        volume.own("compaction.json")
    }
}

impl Record for VerifyFailure {
    fn path(volume: &Volume) -> PathBuf {
        volume.runtime("verify-failure")
    }
}

impl Record for DelayedCompaction {
    fn path(volume: &Volume) -> PathBuf {
        volume.runtime("compaction-hindrance")
    }
}
