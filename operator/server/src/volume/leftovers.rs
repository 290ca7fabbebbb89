//! Cleans up after a backup, a compaction, an import or a restore that was interrupted.

use std::{
    fs::{self, File},
    path::Path,
};

use anyhow::{Result, bail};
use borg_job::container::runtime_dir;
use borg_storage::format::{config, disk::unless_missing, listing};

use super::{borg, history, layout, space::Space};

/// This file exists while borg's own `append_only` setting is turned off for a compaction.
pub const APPEND_ONLY_LIFTED: &str = "append-only-lifted";
/// This directory holds an import until all of its files have arrived.
pub const IMPORT_DIRECTORY: &str = "import";
/// This directory holds a repository that is being restored from a bucket.
pub const RESTORE_DIRECTORY: &str = "restore";
/// This directory holds segments that have come from a copy, until they are put back.
pub const REPAIR_DIRECTORY: &str = "repair";
const NEARLY_FULL_BYTES: u64 = 16 << 20;

/// Restores borg's `append_only` setting and removes an import that cannot continue. If the server dies during a
/// compaction, the next session or maintenance task does this.
pub fn clean_up(repository: &Path) -> Result<()> {
    let marker = layout::own(repository, APPEND_ONLY_LIFTED);
    // Without a config there is nothing to set, and failing here would block `check --put-back`.
    if marker.exists() && config::exists(repository) {
        if !borg::configure(repository, "append_only", "1") {
            bail!("cannot turn the repository's append_only setting back on after a compaction. Try again.");
        }
        unless_missing(fs::remove_file(marker))?;
    }
    if config::exists(repository) {
        unless_missing(fs::remove_dir_all(layout::own(repository, RESTORE_DIRECTORY)))?;
    }
    discard_useless_import(repository)
}

/// A client can fill the disk with a transaction that it never commits, and the server could then record nothing, not
/// even a rollback. Borg's next write would erase those segments too. Call this only while no client is connected.
pub fn free_a_full_disk(repository: &Path) -> Result<()> {
    if Space::measure(repository)?.disk.free_bytes > NEARLY_FULL_BYTES {
        return Ok(());
    }
    // With a lost commit or an unfinished rollback, segments that are needed come after the last commit.
    let history = history::current(repository)?;
    let on_disk = listing::committed(repository)?.pop().map(|commit| commit.number);
    let is_certain =
        |number: &u64| history.last_commit() == Some(*number) && !history.is_damaged() && !history.is_rolling_back();
    let Some(commit) = on_disk.filter(is_certain) else { return Ok(()) };
    let uncommitted = listing::all(repository)?.into_iter().filter(|segment| segment.number > commit);
    Ok(uncommitted.rev().try_for_each(|segment| fs::remove_file(segment.path_in(repository)))?)
}

/// An unfinished import cannot continue once a repository exists, and would otherwise use space forever.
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
