//! Cleans up after a compaction or an import that was interrupted.

use std::{
    fs::{self, File},
    path::Path,
};

use anyhow::{Result, bail};
use borg_job::container::runtime_dir;
use borg_storage::format::{config, disk::unless_missing};

use super::{borg, layout};

/// Exists while borg's own `append_only` setting is lifted for a compaction.
pub const APPEND_ONLY_LIFTED: &str = "append-only-lifted";
/// Holds an import until all of it has arrived.
pub const IMPORT_DIRECTORY: &str = "import";

/// Puts borg's `append_only` setting back. That is left to whoever comes next if the server dies in mid-compaction.
pub fn clean_up(repository: &Path) -> Result<()> {
    let marker = layout::own(repository, APPEND_ONLY_LIFTED);
    // Without its config nothing can be set, and putting that back must not be held up.
    if marker.exists() && config::exists(repository) {
        if !borg::configure(repository, "append_only", "1") {
            bail!("cannot make the repository append-only again. Try again.");
        }
        unless_missing(fs::remove_file(marker))?;
    }
    discard_useless_import(repository)
}

/// An unfinished import can never go on once there is a repository, and would take its space for good.
fn discard_useless_import(repository: &Path) -> Result<()> {
    let work = layout::own(repository, IMPORT_DIRECTORY);
    if work.exists() && config::exists(repository) {
        let lock = import_lock()?;
        if lock.try_lock().is_ok() {
            unless_missing(fs::remove_dir_all(work))?;
        }
    }
    Ok(())
}

pub fn import_lock() -> Result<File> {
    Ok(File::create(runtime_dir().join("import.lock"))?)
}
