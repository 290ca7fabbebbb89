//! The server's small JSON files. Each has a version, so that a later release can tell what it reads.

use std::{fs, io, path::Path};

use borg_storage::format::disk::{self, unless_missing};
use serde::{Deserialize, Serialize, de::DeserializeOwned};

const VERSION: u32 = 1;

/// Reading through [`Versioned`] would take several times the file's size in memory.
#[derive(Deserialize)]
struct Header {
    version: u32,
}

#[derive(Serialize)]
pub struct Versioned<T> {
    pub version: u32,
    #[serde(flatten)]
    pub record: T,
}

/// `None` if the file is missing, damaged or of another version.
pub fn read<T: DeserializeOwned>(path: &Path) -> io::Result<Option<T>> {
    let is_known = |json: &Vec<u8>| serde_json::from_slice(json).is_ok_and(|Header { version }| version == VERSION);
    Ok(unless_missing(fs::read(path))?.filter(is_known).and_then(|json| serde_json::from_slice(&json).ok()))
}

pub fn write(path: &Path, record: &impl Serialize) -> io::Result<()> {
    disk::replace(path, &serde_json::to_vec(&Versioned { version: VERSION, record })?)
}

pub fn remove(path: &Path) -> io::Result<()> {
    unless_missing(fs::remove_file(path)).map(drop)
}
