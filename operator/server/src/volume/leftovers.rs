//! Cleans up after a backup, a compaction, an import or a restore that was interrupted.

use std::{fs, fs::File};

use anyhow::{Result, bail, ensure};
use borg_contract::{integrity::CHECK, problem::Problem, reason::Reason};
use borg_storage::format::{config, config::Config, disk, disk::unless_missing};

use super::{Volume, borg};

/// This file exists while borg's own `append_only` setting is turned off for a compaction or a repair.
const APPEND_ONLY_LIFTED: &str = "append-only-lifted";
/// This directory holds an import until all of its files have arrived.
pub const IMPORT_DIRECTORY: &str = "import";
/// This directory holds a repository that is being restored from a bucket.
pub const RESTORE_DIRECTORY: &str = "restore";
/// This directory holds segments that have come from a copy, until they are put back.
pub const REPAIR_DIRECTORY: &str = "repair";

/// Runs `work` with borg's own `append_only` setting turned off. Under it, borg neither compacts nor repairs.
pub fn without_append_only<T>(volume: &Volume, work: impl FnOnce() -> Result<T>) -> Result<T> {
    if Config::read(&volume.repository)?.is_some_and(|config| config.is_append_only()) {
        disk::replace(&volume.own(APPEND_ONLY_LIFTED), b"")?;
        let finding = "cannot turn off the repository's append_only setting for this work.";
        ensure!(
            borg::configure(volume, "append_only", "0"),
            Problem::new(Reason::Failed, finding).remedy("", &[CHECK])
        );
    }
    let outcome = work();
    clean_up(volume).and(outcome)
}

/// Restores borg's `append_only` setting and removes an import that cannot continue. If the server dies during a
/// compaction, the next session or maintenance task does this.
pub fn clean_up(volume: &Volume) -> Result<()> {
    let marker = volume.own(APPEND_ONLY_LIFTED);
    // Without a config there is nothing to set, and failing here would block `repair`.
    if marker.exists() && config::exists(&volume.repository) {
        if !borg::configure(volume, "append_only", "1") {
            bail!("cannot turn the repository's append_only setting back on after maintenance. Try again.");
        }
        unless_missing(fs::remove_file(marker))?;
    }
    if config::exists(&volume.repository) {
        unless_missing(fs::remove_dir_all(volume.own(RESTORE_DIRECTORY)))?;
    }
    discard_useless_import(volume)
}

/// An unfinished import cannot continue once a repository exists, and would otherwise use space forever.
fn discard_useless_import(volume: &Volume) -> Result<()> {
    let work = volume.own(IMPORT_DIRECTORY);
    if work.exists() && config::exists(&volume.repository) {
        let lock = import_lock(volume)?;
        if lock.try_lock().is_ok() {
            unless_missing(fs::remove_dir_all(work))?;
        }
    }
    Ok(())
}

pub fn import_lock(volume: &Volume) -> Result<File> {
    Ok(File::create(volume.runtime("import.lock"))?)
}
