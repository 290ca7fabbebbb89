//! The server's small JSON files. Each has a version, so that a later release can tell what it reads.

use std::{fs, io, path::Path};

use borg_storage::format::disk::{self, unless_missing};
use serde::{Deserialize, Serialize, de::DeserializeOwned};

const VERSION: u32 = 1;

#[derive(Deserialize, Serialize)]
struct Versioned<T> {
    version: u32,
    #[serde(flatten)]
    record: T,
}

/// `None` if the file is missing, damaged or of another version.
pub fn read<T: DeserializeOwned>(path: &Path) -> io::Result<Option<T>> {
    let stored = unless_missing(fs::read(path))?.and_then(|json| serde_json::from_slice::<Versioned<T>>(&json).ok());
    Ok(stored.filter(|stored| stored.version == VERSION).map(|stored| stored.record))
}

pub fn write(path: &Path, record: &impl Serialize) -> io::Result<()> {
    disk::replace(path, &serde_json::to_vec(&Versioned { version: VERSION, record })?)
}

pub fn remove(path: &Path) -> io::Result<()> {
    unless_missing(fs::remove_file(path)).map(drop)
}
