//! The directory that `export` fills: a borg repository, and a record of where its files came from.
//!
//! An earlier export stays whole until every new file has arrived. During the switch that follows it has no `config`, so
//! that borg takes it for nothing, and a switch that was interrupted is finished first thing.

mod earlier;
mod inspection;

use std::{
    collections::HashSet,
    fs::{self, File, TryLockError},
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result, bail};

use super::{SetAside, Staging, Totals, receive, receive_offer};
use crate::{
    format::{
        disk::{self, unless_missing},
        locks, segments,
    },
    protocol::{
        channel::{Channel, Message, Notice},
        inventory::{CONFIG, Entry, Inventory},
    },
};

const OWN_DIRECTORY: &str = ".kubectl-borg";
/// What the directory holds, as it was offered.
const CURRENT: &str = "current.json";
/// What it is to hold. This exists only during a switch.
const NEXT: &str = "next.json";
const HARMLESS: [&str; 3] = [OWN_DIRECTORY, "lost+found", ".DS_Store"];

pub struct ExportDirectory {
    root: PathBuf,
}

/// What an export came to.
#[derive(Debug)]
pub struct Exported {
    /// What the directory holds now. See [`Inventory::is_incomplete`].
    pub inventory: Inventory,
    pub sent: Totals,
    /// The state that this export replaced, if any of it would otherwise be gone.
    pub set_aside: Option<SetAside>,
}

impl ExportDirectory {
    /// An existing export, to get at its earlier states. Unlike [`Self::at`], it accepts one that borg has written to.
    pub fn open(root: &Path) -> Result<Self> {
        let export = Self { root: std::path::absolute(root)? };
        if !export.own("").is_dir() {
            bail!("{} is not an export. Give the directory that `kubectl borg export` wrote to.", root.display());
        }
        export.finish_interrupted()?;
        Ok(export)
    }

    /// Fails unless an export can go there. An interrupted switch is finished, which needs no server.
    pub fn at(root: &Path) -> Result<Self> {
        let export = Self { root: std::path::absolute(root)? };
        export.finish_interrupted()?;
        export.expect_nothing_in_the_way()?;
        Ok(export)
    }

    /// Brings the directory up to date, and sets what that replaces aside for `keep`, or with `None` for good.
    ///
    /// Damaged segments are copied only where there is no better copy, and the result is then incomplete.
    pub fn export(&self, channel: &mut Channel, keep: Option<Duration>) -> Result<Exported> {
        self.receive(channel, keep, Self::damaged_segments)
    }

    /// As [`Self::export`], but it does not look into the segments, and nothing that it sets aside expires.
    pub fn update(&self, channel: &mut Channel) -> Result<(Inventory, Totals)> {
        let Exported { inventory, sent, set_aside } = self.receive(channel, None, |_, _| Ok(Vec::new()))?;
        if let Some((hold, state)) = set_aside.and_then(|state| Some((state.hold()?, state))) {
            channel.show(Notice::Log(format!("warning: {hold}. What was replaced is in {}.", state.path.display())))?;
        }
        Ok((inventory, sent))
    }

    fn receive(
        &self,
        channel: &mut Channel,
        keep: Option<Duration>,
        inspect: fn(&Self, &Inventory) -> Result<Vec<u64>>,
    ) -> Result<Exported> {
        let offer = receive_offer(channel)?;
        let _lock = self.lock()?;
        let (mut inventory, sent) = receive(channel, offer, &self.staging(), |offer| self.lacking(offer))?;
        channel.send(&Message::Stored).ok();
        inventory.damaged_segments = inspect(self, &inventory)?;
        self.expect_no_new_damage(&inventory)?;
        self.expect_nothing_in_the_way()?;
        let set_aside = self.keep_earlier(&inventory, keep)?;
        disk::replace(&self.own(NEXT), &serde_json::to_vec(&inventory)?)?;
        self.finish_switch()?;
        if !inventory.is_incomplete() && !inventory.watch.as_ref().is_some_and(|watch| watch.is_damaged) {
            self.expire()?;
        }
        Ok(Exported { inventory, sent, set_aside })
    }

    fn expect_nothing_in_the_way(&self) -> Result<()> {
        let place = self.root.display();
        if self.root.exists() && !self.root.is_dir() {
            bail!("{place} is not a directory. Give a new or an empty one.");
        }
        let Some(current) = self.record(CURRENT)? else {
            let entries = disk::entries(&self.root).with_context(|| format!("cannot read {place}"))?;
            if entries.iter().any(|entry| !HARMLESS.iter().any(|name| entry.file_name() == *name)) {
                bail!("{place} holds files that no export made. Give a new or an empty directory.");
            }
            return Ok(());
        };
        if !locks::holders(&self.root)?.is_empty() {
            bail!("borg is using {place}. Wait for it, or if it has crashed, run `borg break-lock` there.");
        }
        let known: HashSet<PathBuf> = current.segments().map(|file| self.root.join(&file.name)).collect();
        if segments::segments(&self.root)?.iter().any(|segment| !known.contains(&segment.path)) {
            bail!("borg has written to {place} since its export, and that would be lost. Give another directory.");
        }
        Ok(())
    }

    fn lacking(&self, offer: &Inventory) -> Result<Vec<usize>> {
        let (place, current) = (self.root.display(), self.record(CURRENT)?);
        if current.as_ref().is_some_and(|current| current.repository_id != offer.repository_id) {
            bail!("{place} is the export of another repository. Give another directory.");
        }
        if let Some(lost) = offer.lost_segment.filter(|_| current.is_some()) {
            bail!("the repository has lost its segment {lost}, so {place} is left as it is. Run `kubectl borg check`.");
        }
        // What was damaged comes again, so that it is found again or replaced.
        let sound = current.iter().flat_map(|current| current.files.iter().filter(|file| !current.has_damage_in(file)));
        let known: HashSet<&Entry> = sound.collect();
        // The config always comes, since the switch begins by removing it.
        let is_lacking = |file: &Entry| file.name == CONFIG || !known.contains(file) || !file.is_in(&self.root);
        let lacking = || offer.files.iter().enumerate().filter(|(_, file)| is_lacking(file));

        let to_come = lacking().filter(|(_, file)| !self.staging().has(file));
        let needed = to_come.fold(0, |sum: u64, (_, file)| sum.saturating_add(file.bytes));
        if self.free_bytes()?.is_some_and(|free| needed > free) {
            // On a full disk, no export would otherwise get far enough to remove what has expired.
            self.expire()?;
        }
        if let Some(free) = self.free_bytes()?.filter(|free| needed > *free) {
            bail!("{place} has {} MiB free, and needs {} MiB. Make room.", free >> 20, needed.div_ceil(1 << 20));
        }
        Ok(lacking().map(|(position, _)| position).collect())
    }

    /// Some network file systems report no size at all.
    fn free_bytes(&self) -> Result<Option<u64>> {
        let volume = rustix::fs::statvfs(&self.root)?;
        Ok((volume.f_blocks > 0).then(|| volume.f_bavail.saturating_mul(volume.f_frsize)))
    }

    fn finish_interrupted(&self) -> Result<()> {
        if self.own(NEXT).exists() {
            let _lock = self.lock()?;
            self.finish_switch()?;
        }
        Ok(())
    }

    fn finish_switch(&self) -> Result<()> {
        let Some(next) = self.record(NEXT)? else { return Ok(()) };
        let staging = self.staging();
        let (config, rest): (Vec<&Entry>, Vec<&Entry>) = next.files.iter().partition(|file| file.name == CONFIG);
        if config.iter().any(|config| staging.has(config)) {
            unless_missing(fs::remove_file(self.root.join(CONFIG)))?;
            disk::sync_directory(&self.root)?;
        }
        rest.iter().try_for_each(|file| staging.install(file, &self.root))?;
        let wanted: HashSet<PathBuf> = next.files.iter().map(|file| self.root.join(&file.name)).collect();
        let earlier = self.record(CURRENT)?.map(|current| current.files).unwrap_or_default();
        for path in earlier.iter().map(|file| self.root.join(&file.name)).filter(|path| !wanted.contains(path)) {
            unless_missing(fs::remove_file(path))?;
        }
        config.iter().try_for_each(|file| staging.install(file, &self.root))?;
        Ok(disk::move_file(&self.own(NEXT), &self.own(CURRENT))?)
    }

    fn lock(&self) -> Result<File> {
        let lock = disk::create_directory(&self.own("")).and_then(|()| disk::create_file(&self.own("lock")));
        let lock = lock.with_context(|| format!("cannot write in {}", self.root.display()))?;
        if matches!(lock.try_lock(), Err(TryLockError::WouldBlock)) {
            bail!("another export to {} is running. Wait for it.", self.root.display());
        }
        Ok(lock)
    }

    fn record(&self, name: &str) -> Result<Option<Inventory>> {
        let damaged = || format!("cannot read {}. Export to a new directory", self.own(name).display());
        let Some(json) = unless_missing(fs::read(self.own(name))).with_context(damaged)? else { return Ok(None) };
        let inventory: Inventory = serde_json::from_slice(&json).with_context(damaged)?;
        inventory.validate().with_context(damaged).map(|()| Some(inventory))
    }

    fn staging(&self) -> Staging {
        Staging(self.own("incoming"))
    }

    fn own(&self, name: &str) -> PathBuf {
        self.root.join(OWN_DIRECTORY).join(name)
    }
}
