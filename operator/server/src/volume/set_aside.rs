//! Where rollbacks and repairs put the files that they replace. Only the owner erases them.

use std::{fs, io, path::PathBuf};

use borg_storage::format::disk::{self, unless_missing};
use jiff::Timestamp;

use super::Volume;

pub fn at(volume: &Volume, time: Timestamp) -> PathBuf {
    directory(volume).join(time_as_name(time))
}

pub fn bytes(volume: &Volume) -> io::Result<u64> {
    disk::bytes_below(&directory(volume))
}

pub fn discard(volume: &Volume) -> io::Result<()> {
    unless_missing(fs::remove_dir_all(directory(volume))).map(drop)
}

/// Sets aside what is left of a repository that has lost its segments, to make room for `borg init` or an import.
pub fn remains(volume: &Volume) -> io::Result<()> {
    if fs::symlink_metadata(&volume.repository).is_ok() {
        disk::move_file(&volume.repository, &at(volume, volume.now()))?;
    }
    Ok(())
}

pub fn time_as_name(time: Timestamp) -> String {
    time.strftime("%Y%m%dT%H%M%S%.3fZ").to_string()
}

fn directory(volume: &Volume) -> PathBuf {
    volume.own("set-aside")
}
