//! Measures the volume and the repository, and works out the quota.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use borg_contract::{problem::Problem, reason::Reason, safeguards::RESIZE, server::Settings, values::size::Size};
use borg_storage::format::disk::bytes_below;

use super::{
    Volume,
    budget::{Budget, Disk},
    undo_data,
    undo_data::UndoData,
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
    pub fn ensure_free(volume: &Volume, bytes: u64) -> Result<()> {
        let measure = || Self::measure(volume).map(|space| space.disk.free_bytes.saturating_sub(4 << 20));
        // Backups fail until the repair is done.
        Self::make_room(volume, bytes.saturating_sub(measure()?))?;
        let free = measure()?;
        let [needed, available] = [bytes, free].map(|bytes| Size(bytes).approximate());
        let finding =
            format!("the repair needs {needed} beside the damaged segments, but the volume has only {available} free.");
        ensure!(bytes <= free, Problem::new(Reason::VolumeTooSmall, finding).remedy("To make room", &[RESIZE]));
        Ok(())
    }

    /// Lets the default undo window give way, until the quota has room for `bytes` beside what the window keeps.
    /// Returns how many bytes it has room for.
    pub fn fit(volume: &Volume, bytes: u64) -> Result<u64> {
        let room =
            || Self::measure(volume).map(|space| space.budget.quota_bytes.saturating_sub(space.usage.yielding_bytes));
        let Self { budget, usage, .. } = Self::measure(volume)?;
        Self::make_room(volume, bytes.saturating_add(usage.yielding_bytes).saturating_sub(budget.quota_bytes))?;
        room()
    }

    fn make_room(volume: &Volume, bytes: u64) -> Result<()> {
        if bytes > 0 {
            let _lock = undo_data::lock(volume)?;
            UndoData::of(volume)?.give_way(bytes).context("cannot erase what the undo window has kept")?;
        }
        Ok(())
    }

    /// The quota that a repository of that shape would have on an empty volume. It is being assembled in `work`.
    pub fn room_for(volume: &Volume, work: &Path, usage: &Usage) -> Result<Size> {
        let Self { settings, mut disk, usage: present, .. } = Self::measure(volume)?;
        disk.free_bytes += bytes_below(work)? + present.yielding_bytes;
        Ok(Size(Budget::new(settings.storage_bytes, disk, usage).quota_bytes))
    }
}
