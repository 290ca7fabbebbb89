//! Measures the volume and the repository, and works out the quota.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use borg_contract::{problem::Problem, reason::Reason, safeguards::RESIZE, server::Settings, values::size::Size};
use borg_storage::format::disk::bytes_below;

use super::{
    Volume,
    budget::{Budget, Disk},
    usage::Usage,
};

pub struct Space {
    pub settings: Settings,
    pub disk: Disk,
    pub usage: Usage,
    pub budget: Budget,
}

impl Space {
    pub fn measure(volume: &Volume) -> Result<Self> {
        let settings = volume.settings()?;
        let usage = Usage::of(volume).context("cannot measure the repository")?;
        let found = rustix::fs::statvfs(volume.root()).context("cannot measure the volume")?;
        let disk = Disk {
            total_bytes: found.f_blocks.saturating_mul(found.f_frsize),
            free_bytes: found.f_bavail.saturating_mul(found.f_frsize),
        };
        Ok(Self { budget: Budget::new(settings.storage_bytes, disk, &usage), settings, disk, usage })
    }

    /// Fails unless the disk can take `bytes` more, and still has room for the server's own records.
    pub fn expect_free(volume: &Volume, bytes: u64) -> Result<()> {
        let free = Self::measure(volume)?.disk.free_bytes.saturating_sub(4 << 20);
        let [needed, available] = [bytes, free].map(|bytes| Size(bytes).approximate());
        let finding =
            format!("the repair needs {needed} beside the damaged segments, but the volume has only {available} free.");
        ensure!(bytes <= free, Problem::new(Reason::VolumeTooSmall, finding).remedy("To make room", &[RESIZE]));
        Ok(())
    }

    /// The quota that a repository of that shape would have on an empty volume. It is being assembled in `work`.
    pub fn room_for(volume: &Volume, work: &Path, usage: &Usage) -> Result<Size> {
        let Self { settings, mut disk, .. } = Self::measure(volume)?;
        disk.free_bytes += bytes_below(work)?;
        Ok(Size(Budget::new(settings.storage_bytes, disk, usage).quota_bytes))
    }
}
