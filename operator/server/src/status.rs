//! Reads the volume and the Secret as they are now.

use std::{fs, path::Path};

use anyhow::{Context, Result};
use borg_crds::server::{AUTHORIZED_KEYS_FILE, SETTINGS_FILE, ServerStatus, Settings, authorized_keys_digest};

use crate::{
    budget::{Budget, Disk},
    layout,
    repository::{self, Usage, unless_missing},
    sessions,
};

/// What both a session and `/status` start from.
pub struct Space {
    pub settings: Settings,
    pub disk: Disk,
    pub usage: Usage,
    pub budget: Budget,
}

impl Space {
    pub fn measure(repository: &Path) -> Result<Self> {
        let settings: Settings = match unless_missing(fs::read(layout::secret_file(SETTINGS_FILE)))? {
            Some(json) => serde_json::from_slice(&json).context("the Secret's settings are malformed")?,
            None => Settings::default(),
        };
        let usage = repository::usage(repository).context("cannot measure the repository")?;
        let volume = rustix::fs::statvfs(layout::volume_root(repository)).context("cannot measure the volume")?;
        let disk = Disk {
            total_bytes: volume.f_blocks.saturating_mul(volume.f_frsize),
            free_bytes: volume.f_bavail.saturating_mul(volume.f_frsize),
        };
        Ok(Self { budget: Budget::new(settings.storage_bytes, disk, &usage), settings, disk, usage })
    }
}

pub fn read(repository: &Path, host_key: String) -> Result<ServerStatus> {
    // Sessions come first: one that commits and ends meanwhile then shows in one figure or the other.
    let sessions = sessions::count().context("cannot count sessions")?;
    let Space { settings, disk, usage, budget } = Space::measure(repository)?;
    let keys = unless_missing(fs::read_to_string(layout::secret_file(AUTHORIZED_KEYS_FILE)))?;
    Ok(ServerStatus {
        version: env!("CARGO_PKG_VERSION").to_owned(),
        keys_digest: authorized_keys_digest(&keys.unwrap_or_default()),
        host_key,
        settings,
        sessions,
        initialized: repository::exists(repository),
        last_write: usage.last_write,
        used_bytes: usage.total_bytes(),
        quota_bytes: budget.quota_bytes,
        full: budget.full,
        disk_bytes: disk.total_bytes,
        disk_free_bytes: disk.free_bytes,
    })
}
