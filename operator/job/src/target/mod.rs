//! The volume that a restore writes into: what it holds, what a restore changes in it, and what is in the way.

mod extras;
mod locks;
mod plan;

use std::{
    fs, io,
    os::unix::fs::DirBuilderExt,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use borg_contract::{job::DATA_DIR, values::archive_path::ArchivePath};
use borg_storage::format::disk;
pub use plan::Plan;
use rustix::fs::statvfs;

/// A volume that cannot be listed is assumed to hold data.
pub fn holds_data() -> bool {
    !disk::entries(Path::new(DATA_DIR))
        .is_ok_and(|entries| entries.iter().all(|entry| entry.file_name() == "lost+found"))
}

/// `None` on a file system that reports no size, as some network file systems do.
pub fn free_bytes() -> Result<Option<u64>> {
    let volume = statvfs(DATA_DIR).context("The volume's free space cannot be read")?;
    Ok((volume.f_blocks > 0).then(|| volume.f_bavail.saturating_mul(volume.f_frsize)))
}

pub fn metadata(path: &ArchivePath) -> io::Result<fs::Metadata> {
    fs::symlink_metadata(place(path))
}

/// Gives them the mode that borg would.
pub fn make_parents(path: &ArchivePath) -> io::Result<()> {
    place(path).parent().map_or(Ok(()), |parent| fs::DirBuilder::new().recursive(true).mode(0o755).create(parent))
}

fn place(path: &ArchivePath) -> PathBuf {
    Path::new(DATA_DIR).join(path.as_path())
}
