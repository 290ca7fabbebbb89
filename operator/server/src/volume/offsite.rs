//! What the volume and the pod hold for the off-site copy. Only the server writes these files.

use std::{
    fs, io,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail};
use borg_contract::{
    offsite::{LINK_DIR, Origin},
    problem::Problem,
    reason::Reason,
    values::text::sha256,
};
use borg_job::container::runtime_dir;
use borg_storage::{checkpoint::Position, format::disk};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{history, layout, leftovers::RESTORE_DIRECTORY, record_file, secret};

const DIRECTORY: &str = "offsite";
const REPAIR_REQUEST: &str = "repair-request";

/// Where the volume's data came from.
#[derive(Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct OriginRecord {
    pub origin: Origin,
    pub repository_id: String,
    pub lineage: Vec<Position>,
}

impl OriginRecord {
    /// A record that cannot be parsed counts as missing. That can only make a later restore ask for a choice.
    pub fn read(repository: &Path) -> io::Result<Option<Self>> {
        record_file::read(&origin_file(repository))
    }

    pub fn write(&self, repository: &Path) -> Result<()> {
        record_file::write(&origin_file(repository), self).context("cannot record the volume's origin")
    }
}

fn origin_file(repository: &Path) -> PathBuf {
    layout::own(repository, DIRECTORY).join("origin.json")
}

/// There is a ledger for each URL, so a copy that is pointed elsewhere and back again carries on.
pub fn ledger_file(repository: &Path, url: &str) -> PathBuf {
    layout::own(repository, DIRECTORY).join(format!("ledger-{:.16}.json", sha256(url)))
}

pub fn socket() -> PathBuf {
    Path::new(LINK_DIR).join("socket")
}

/// Lists the times at which a copier has connected. It is locked while one is connected.
pub fn copier_starts() -> PathBuf {
    runtime_dir().join("copier-starts")
}

/// Makes the copier try again to put back what it has given up on.
pub fn ask_for_repair() -> io::Result<()> {
    fs::write(runtime_dir().join(REPAIR_REQUEST), Timestamp::now().to_string())
}

pub fn repair_asked_at() -> Option<Timestamp> {
    fs::read_to_string(runtime_dir().join(REPAIR_REQUEST)).ok()?.parse().ok()
}

pub fn is_copier_connected() -> bool {
    fs::File::open(copier_starts()).is_ok_and(|file| file.try_lock_shared().is_err())
}

pub fn was_ever_used(repository: &Path) -> bool {
    layout::own(repository, DIRECTORY).exists()
}

/// Whether the volume is new and empty, and has to be filled from the bucket before anything else is written to it.
pub fn awaits_restore(repository: &Path) -> Result<bool> {
    if !disk::entries(repository)?.is_empty() {
        return Ok(false);
    }
    let Some(settings) = secret::offsite()?.0.filter(|settings| settings.spec.restores()) else { return Ok(false) };
    // A volume that has had a repository is not new, unless that is the one which is being restored.
    if !layout::own(repository, RESTORE_DIRECTORY).try_exists()? && !history::configs(repository)?.is_empty() {
        return Ok(false);
    }
    let found_nothing = |record: OriginRecord| record.origin == Origin::nothing_at(&settings.spec);
    Ok(settings.restore_from.is_some() || !OriginRecord::read(repository)?.is_some_and(found_nothing))
}

pub fn expect_no_pending_restore(repository: &Path) -> Result<()> {
    if awaits_restore(repository)? {
        let finding = "the repository has not been restored from its off-site copy yet, and cannot be used until then.";
        bail!(Problem::new(Reason::Restoring, finding).remedy("To see the progress", &[("offsite status", "")]));
    }
    Ok(())
}
