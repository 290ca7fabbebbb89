//! Where verified files wait until all have arrived.

use std::{
    collections::HashSet,
    fs, io,
    path::{Path, PathBuf},
};

use crate::{
    format::disk,
    protocol::inventory::{Entry, Inventory},
};

/// Each staged file's name includes its size and time, so the directory itself records which versions have arrived.
pub struct Staging(pub PathBuf);

impl Staging {
    pub fn has(&self, file: &Entry) -> bool {
        fs::metadata(self.path(file)).is_ok_and(|metadata| metadata.len() == file.bytes)
    }

    /// Moves `file` to its place in `repository`, unless an interrupted copy has already moved it.
    pub fn install(&self, file: &Entry, repository: &Path) -> io::Result<()> {
        if self.has(file) { disk::move_file(&self.path(file), &repository.join(&file.name)) } else { Ok(()) }
    }

    /// Removes files that an earlier copy left and that `inventory` does not list.
    pub fn prepare_for(&self, inventory: &Inventory) -> io::Result<()> {
        disk::create_directory(&self.0)?;
        let useful: HashSet<PathBuf> = inventory.files.iter().map(|file| self.path(file)).collect();
        let paths = disk::entries(&self.0)?.into_iter().map(|entry| entry.path());
        paths.filter(|path| !useful.contains(path)).try_for_each(fs::remove_file)
    }

    pub fn path(&self, file: &Entry) -> PathBuf {
        self.0.join(format!("{}_{}_{}", file.name.replace('/', "-"), file.bytes, file.modified.as_nanosecond()))
    }

    pub(super) fn draft(&self) -> PathBuf {
        self.0.join("draft")
    }
}
