//! The directory that `export` fills: a borg repository, and a record of where its files came from.
//!
//! An earlier export stays whole until every new file has arrived. During the switch that follows it has no `config`, so
//! that borg takes it for nothing, and a switch that was interrupted is finished first thing.

use std::{
    collections::HashSet,
    fs::{self, File, TryLockError},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail};
use jiff::Timestamp;

use super::{Entry, Inventory, Staging, Totals, inventory::CONFIG, receive, receive_offer};
use crate::{
    config::Config,
    disk::{self, unless_missing},
    locks, segments,
    wire::{Message, Notice, Wire},
};

const OWN_DIRECTORY: &str = ".kubectl-borg";
/// What the directory holds, as it was offered.
const CURRENT: &str = "current.json";
/// What it is to hold. This exists only during a switch.
const NEXT: &str = "next.json";
const HARMLESS: [&str; 3] = [OWN_DIRECTORY, "lost+found", ".DS_Store"];

pub struct Mirror {
    root: PathBuf,
}

impl Mirror {
    /// Fails unless an export can go there. An interrupted switch is finished, which needs no server.
    pub fn at(root: &Path) -> Result<Self> {
        let mirror = Self { root: std::path::absolute(root)? };
        if mirror.own(NEXT).exists() {
            let _lock = mirror.lock()?;
            mirror.finish_switch()?;
        }
        mirror.expect_nothing_in_the_way()?;
        Ok(mirror)
    }

    pub fn update(&self, wire: &mut Wire) -> Result<(Inventory, Totals)> {
        let offer = receive_offer(wire)?;
        let _lock = self.lock()?;
        let (inventory, totals) = receive(wire, offer, &self.staging(), |offer| self.lacking(offer))?;
        wire.send(&Message::Stored).ok();
        self.expect_nothing_in_the_way()?;
        for warning in self.keep_what_may_be_needed(&inventory)? {
            wire.show(Notice::Log(format!("warning: {warning}")))?;
        }
        disk::replace(&self.own(NEXT), &serde_json::to_vec(&inventory)?)?;
        self.finish_switch()?;
        Ok((inventory, totals))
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
        let known: HashSet<&Entry> = current.iter().flat_map(|current| &current.files).collect();
        let is_there = |file: &Entry| fs::metadata(self.root.join(&file.name)).is_ok_and(|m| m.len() == file.bytes);
        // The config always comes, since the switch begins by removing it.
        let is_lacking = |file: &Entry| file.name == CONFIG || !known.contains(file) || !is_there(file);
        let lacking = || offer.files.iter().enumerate().filter(|(_, file)| is_lacking(file));

        let to_come = lacking().filter(|(_, file)| !self.staging().has(file));
        let needed = to_come.fold(0, |sum: u64, (_, file)| sum.saturating_add(file.bytes));
        let volume = rustix::fs::statvfs(&self.root)?;
        let free = volume.f_bavail.saturating_mul(volume.f_frsize);
        // Some network file systems report no size at all.
        if volume.f_blocks > 0 && needed > free {
            bail!("{place} has {} MiB free, and needs {} MiB. Make room.", free >> 20, needed.div_ceil(1 << 20));
        }
        Ok(lacking().map(|(position, _)| position).collect())
    }

    /// The copy may be the only one left of what the repository has lost. Returns what the user should know.
    fn keep_what_may_be_needed(&self, next: &Inventory) -> Result<Vec<String>> {
        let mut warnings =
            Vec::from_iter(next.lost_segment.map(|lost| format!("the repository has lost its segment {lost}.")));
        let (Some(current), Some(config)) = (self.record(CURRENT)?, Config::read(&self.root)?) else {
            return Ok(warnings);
        };
        let aside = self.own("set-aside").join(Timestamp::now().strftime("%Y%m%dT%H%M%S%.3fZ").to_string());
        let staged = next.files.iter().find(|file| file.name == CONFIG).map(|file| fs::read(self.staging().path(file)));
        let new_config =
            Config { text: String::from_utf8_lossy(&staged.transpose()?.unwrap_or_default()).into_owned() };
        if new_config.get("key") != config.get("key") {
            disk::replace(&aside.join(CONFIG), config.text.as_bytes())?;
            warnings.push(format!("the repokey has changed. The earlier one is in {}.", aside.display()));
        }
        if !next.continues(&current) {
            let staying: HashSet<&Entry> = next.files.iter().collect();
            for file in
                current.files.iter().filter(|file| !staying.contains(file) && self.root.join(&file.name).exists())
            {
                disk::link_or_copy(&self.root.join(&file.name), &aside.join(&file.name))?;
            }
            warnings.push(format!(
                "the repository has gone back or was altered. What it no longer has is in {}.",
                aside.display()
            ));
        }
        Ok(warnings)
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
