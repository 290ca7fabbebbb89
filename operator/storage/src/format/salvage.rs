//! Marks a directory as the remains of a repository. Once borg has opened it, its own files no longer show that
//! segments are missing, and an import would take it for whole.

use std::{io, path::Path};

use super::disk;

const MARK: &str = "salvaged.json";

pub fn mark(repository: &Path) -> io::Result<()> {
    disk::replace(&repository.join(MARK), br#"{"version":1}"#)
}

pub(super) fn is_marked(repository: &Path) -> io::Result<bool> {
    repository.join(MARK).try_exists()
}
