//! Opens directories whose own mode keeps their owner from changing what is in them.

use std::{
    fs::{self, Metadata, Permissions},
    os::unix::fs::{MetadataExt, PermissionsExt},
    path::PathBuf,
};

use rustix::process::getuid;

/// Gives each directory its mode back when it is dropped.
#[derive(Default)]
pub struct Unlocked(Vec<(PathBuf, Permissions)>);

impl Unlocked {
    /// If this fails, the change that needed it fails too, and is reported.
    pub fn add(&mut self, directory: PathBuf, found: &Metadata) {
        let is_locked = found.is_dir() && found.mode() & 0o700 != 0o700 && !getuid().is_root();
        if is_locked && fs::set_permissions(&directory, Permissions::from_mode(found.mode() | 0o700)).is_ok() {
            self.0.push((directory, found.permissions()));
        }
    }

    pub fn leave_open(&mut self) {
        self.0.clear();
    }
}

impl Drop for Unlocked {
    fn drop(&mut self) {
        // A directory may have been removed since, or replaced by a link, which must not be followed.
        for (directory, mode) in self
            .0
            .drain(..)
            .rev()
            .filter(|(path, _)| path.canonicalize().is_ok_and(|real| real == *path && real.is_dir()))
        {
            let _ = fs::set_permissions(directory, mode);
        }
    }
}
