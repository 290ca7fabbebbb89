//! What the volume and the pod hold for the off-site copy. Only the server writes these files.

use std::{fs, io, path::PathBuf};

use anyhow::{Context, Result, bail};
use borg_contract::{
    offsite::{LINK_DIR, ObjectLock, OffsiteSpec, Origin},
    problem::Problem,
    reason::Reason,
    values::{period::Period, text::sha256},
};
use borg_storage::{checkpoint::Position, format::disk};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Volume, configs, leftovers::RESTORE_DIRECTORY, record_file};

const DIRECTORY: &str = "offsite";
const REPAIR_REQUEST: &str = "repair-request";

/// Where the volume's data came from.
#[derive(Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct OriginRecord {
    pub origin: Origin,
    pub repository_id: String,
    pub lineage: Vec<Position>,
    /// The original's settings, which apply where this repository's name none.
    pub keep: Option<Period>,
    pub lock: Option<ObjectLock>,
    /// The history's mark just after the restore.
    pub mark: String,
}

impl OriginRecord {
    pub fn is_of_bucket(&self, spec: &OffsiteSpec) -> bool {
        (&self.origin.url, &self.origin.endpoint) == (&spec.url, &spec.endpoint)
    }

    /// A record that cannot be parsed counts as missing. That can only make a later restore ask for a choice.
    pub fn read(volume: &Volume) -> io::Result<Option<Self>> {
        record_file::read(&origin_file(volume))
    }

    pub fn write(&self, volume: &Volume) -> Result<()> {
        record_file::write(&origin_file(volume), self).context("cannot record the volume's origin")
    }
}

fn origin_file(volume: &Volume) -> PathBuf {
    volume.own(DIRECTORY).join("origin.json")
}

/// There is a ledger for each URL, so a copy that is pointed elsewhere and back again carries on.
pub fn ledger_file(volume: &Volume, url: &str) -> PathBuf {
    volume.own(DIRECTORY).join(format!("ledger-{:.16}.json", sha256(url)))
}

pub fn socket(volume: &Volume) -> PathBuf {
    volume.in_pod(LINK_DIR).join("socket")
}

/// Lists the times at which a copier has connected. It is locked while one is connected.
pub fn copier_starts(volume: &Volume) -> PathBuf {
    volume.runtime("copier-starts")
}

/// Makes the copier try again to put back what it has given up on.
pub fn ask_for_repair(volume: &Volume) -> io::Result<()> {
    fs::write(volume.runtime(REPAIR_REQUEST), volume.now().to_string())
}

pub fn repair_asked_at(volume: &Volume) -> Option<Timestamp> {
    fs::read_to_string(volume.runtime(REPAIR_REQUEST)).ok()?.parse().ok()
}

pub fn is_copier_connected(volume: &Volume) -> bool {
    fs::File::open(copier_starts(volume)).is_ok_and(|file| file.try_lock_shared().is_err())
}

pub fn was_ever_used(volume: &Volume) -> bool {
    volume.own(DIRECTORY).exists()
}

/// Whether the volume is new and empty, and its bucket may have what belongs there. Nothing else is written to it meanwhile.
pub fn awaits_restore(volume: &Volume) -> Result<bool> {
    if !disk::entries(&volume.repository)?.is_empty() {
        return Ok(false);
    }
    let Some(settings) = volume.offsite()?.0 else { return Ok(false) };
    // A volume that has had a repository is not new, unless that is the one which is being restored.
    if !volume.own(RESTORE_DIRECTORY).try_exists()? && !configs::all(volume)?.is_empty() {
        return Ok(false);
    }
    let found_nothing = |record: OriginRecord| record.origin == Origin::nothing_at(&settings.spec);
    Ok((settings.spec.restores() && settings.restore_from.is_some())
        || !OriginRecord::read(volume)?.is_some_and(found_nothing))
}

pub fn ensure_no_pending_restore(volume: &Volume) -> Result<()> {
    if awaits_restore(volume)? {
        let finding = match volume.offsite()?.0.is_some_and(|settings| settings.spec.restores()) {
            true => "the repository has not been restored from its off-site copy yet, and cannot be used until then.",
            false => "the volume is new, and cannot be used unless its bucket is known to have no checkpoints.",
        };
        bail!(Problem::new(Reason::Restoring, finding).remedy("To see what it waits for", &[("offsite status", "")]));
    }
    Ok(())
}
