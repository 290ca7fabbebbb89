//! Measures the volume and the repository, and works out the quota.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use borg_contract::{problem::Problem, reason::Reason, safeguards::RESIZE, server::Settings, values::size::Size};
use borg_storage::format::disk::bytes_below;

use super::{
    budget::{Budget, Disk},
    layout,
    overview::Overview,
    secret,
    usage::Usage,
};

pub struct Space {
    pub settings: Settings,
    pub disk: Disk,
    pub usage: Usage,
    pub budget: Budget,
}

impl Space {
    pub fn measure(repository: &Path) -> Result<Self> {
        Self::measure_by(repository, None)
    }

    /// An earlier `listing` is good enough for a report, but not for a decision: a compaction may have ended since.
    pub fn measure_by(repository: &Path, listing: Option<Overview>) -> Result<Self> {
        let settings = secret::settings()?;
        let usage = Usage::by(repository, listing).context("cannot measure the repository")?;
        let volume = rustix::fs::statvfs(layout::volume_root(repository)).context("cannot measure the volume")?;
        let disk = Disk {
            total_bytes: volume.f_blocks.saturating_mul(volume.f_frsize),
            free_bytes: volume.f_bavail.saturating_mul(volume.f_frsize),
        };
        Ok(Self { budget: Budget::new(settings.storage_bytes, disk, &usage), settings, disk, usage })
    }

    /// Fails unless the disk can take `bytes` more, and still has room for the server's own records.
    pub fn expect_free(repository: &Path, bytes: u64) -> Result<()> {
        let free = Self::measure(repository)?.disk.free_bytes.saturating_sub(4 << 20);
        let [needed, available] = [bytes, free].map(|bytes| Size(bytes).approximate());
        let finding =
            format!("the repair needs {needed} beside the damaged segments, but the volume has only {available} free.");
        ensure!(bytes <= free, Problem::new(Reason::VolumeTooSmall, finding).remedy("To make room", &[RESIZE]));
        Ok(())
    }

    /// The quota that a repository of that shape would have on an empty volume. It is being assembled in `work`.
    pub fn room_for(repository: &Path, work: &Path, usage: &Usage) -> Result<Size> {
        let Self { settings, mut disk, .. } = Self::measure(repository)?;
        disk.free_bytes += bytes_below(work)?;
        Ok(Size(Budget::new(settings.storage_bytes, disk, usage).quota_bytes))
    }
}
