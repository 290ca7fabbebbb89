//! The directory that `export` fills: the newest checkpoint as a plain borg repository, and the earlier ones beside it.
//!
//! An earlier export stays complete until every new file has arrived. The directory then switches to the new files.
//! During the switch it has no `config`, so that borg does not accept it as a repository. An interrupted switch is
//! finished before anything else is done.

mod earlier;
mod inspection;

use std::{
    collections::{BTreeSet, HashSet},
    fs::{self, File, TryLockError},
    io::Read,
    ops::Deref,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    sync::{Arc, Mutex, PoisonError},
    time::Duration,
};

use anyhow::{Context, Result, bail};
use borg_contract::{
    integrity::REPAIR,
    problem::Problem,
    reason::Reason,
    upkeep::{
        channel::{Channel, Message},
        inventory::{Entry, Inventory},
    },
};

use super::{SetAside, Staging, Totals, receive, receive_offer};
use crate::{
    checkpoint::Snapshot,
    format::{disk, disk::unless_missing, inventory, inventory::CONFIG, listing, listing::SegmentFile, locks},
};

const OWN_DIRECTORY: &str = ".kubectl-borg";
/// Lists the files in the directory, as the server offered them.
const CURRENT: &str = "current.json";
/// Lists the files that the directory will have after the switch. It exists only during a switch.
const NEXT: &str = "next.json";
/// What even the smallest file takes on most file systems.
const BLOCK_BYTES: u64 = 4096;
const HARMLESS: [&str; 3] = [OWN_DIRECTORY, "lost+found", ".DS_Store"];

pub struct ExportDirectory {
    root: PathBuf,
    /// The record that was read last, and the version of its file. It can take a tenth of a second to read.
    last_read: Mutex<Option<(Entry, Arc<Inventory>)>>,
}

/// The result of an export.
#[derive(Debug)]
pub struct Exported {
    /// What the directory holds now. See [`Inventory::is_incomplete`].
    pub inventory: Inventory,
    pub sent: Totals,
    /// The earlier state that this export set aside, if it removed or replaced anything.
    pub set_aside: Option<SetAside>,
}

impl ExportDirectory {
    fn new(root: PathBuf) -> Self {
        Self { root, last_read: Mutex::default() }
    }

    /// Opens an existing export to access its earlier states. Unlike [`Self::at`], this accepts an export that borg has
    /// written to.
    pub fn open(root: &Path) -> Result<Self> {
        let export = Self::new(std::path::absolute(root)?);
        if !export.own("").is_dir() {
            bail!("{} is not an export. Specify the directory that `kubectl borg export` wrote to.", root.display());
        }
        export.finish_interrupted()?;
        Ok(export)
    }

    /// Fails unless `root` can take an export. It also finishes an interrupted switch, which needs no server.
    pub fn at(root: &Path) -> Result<Self> {
        let export = Self::new(std::path::absolute(root)?);
        export.finish_interrupted()?;
        export.ensure_nothing_in_the_way()?;
        Ok(export)
    }

    /// The files of any borg repository. If it is an export, this adds what the export has recorded about them.
    pub fn offer(root: &Path) -> Result<Inventory> {
        let found = inventory::read(root)?;
        inventory::ensure_borg_1(root)?;
        // The files are of use without their record.
        let record = Self::new(root.to_owned()).record(CURRENT).ok().flatten().map(Arc::unwrap_or_clone);
        let names = |inventory: &Inventory| inventory.segments().map(|file| file.name.clone()).collect::<HashSet<_>>();
        Ok(match record.filter(|record| names(&found).is_subset(&names(record))) {
            Some(Inventory { hashes, history, configs, .. }) => Inventory { hashes, history, configs, ..found },
            None => found,
        })
    }

    /// Updates the directory, and sets the replaced files aside for the duration `keep`, or forever with `None`.
    ///
    /// Damaged segments are copied only where there is no better copy, and the result is then incomplete.
    pub fn export(&self, channel: &mut Channel, keep: Option<Duration>) -> Result<Exported> {
        // Both sides list their segments at the same time.
        let present = listing::all(&self.root).with_context(|| format!("cannot read {}", self.root.display()))?;
        let offer = receive_offer(channel)?;
        let _lock = self.lock()?;
        let (mut inventory, sent) = receive(channel, offer, &self.staging(), |offer| self.lacking(offer, &present))?;
        channel.send(&Message::Stored).ok();
        let mut set_aside = None;
        if let Some(current) = self.record_if_unchanged(&inventory)? {
            inventory = current;
        } else {
            self.inspect(&mut inventory)?;
            self.ensure_no_new_damage(&inventory)?;
            self.ensure_nothing_in_the_way()?;
            set_aside = self.keep_earlier(&inventory, keep)?;
            disk::replace(&self.own(NEXT), &serde_json::to_vec(&inventory)?)?;
            self.switch_to(&inventory)?;
        }
        if !inventory.is_incomplete() && !inventory.has_known_damage() {
            self.expire()?;
        }
        Ok(Exported { inventory, sent, set_aside })
    }

    /// The present record, if a switch to `next` would change nothing.
    fn record_if_unchanged(&self, next: &Inventory) -> Result<Option<Inventory>> {
        let (Some(current), staging) = (self.record(CURRENT)?, self.staging()) else { return Ok(None) };
        let Ok([config]) = <[Entry; 1]>::try_from(Vec::from_iter(staging.contents()?)) else { return Ok(None) };
        let is_same = config.name == CONFIG
            && fs::read(self.root.join(CONFIG)).ok() == Some(fs::read(staging.path(&config))?)
            && (&current.files, &current.watch, &current.history) == (&next.files, &next.watch, &next.history)
            && (current.configs == next.configs && current.hashes.len() == current.segments().count())
            && !next.is_incomplete();
        if !is_same {
            return Ok(None);
        }
        fs::remove_file(staging.path(&config))?;
        self.forget_record();
        Ok(Some(Arc::unwrap_or_clone(current)))
    }

    fn ensure_nothing_in_the_way(&self) -> Result<()> {
        let place = self.root.display();
        if self.root.exists() && !self.root.is_dir() {
            bail!("{place} is not a directory. Specify a new or empty directory.");
        }
        let Some(current) = self.record(CURRENT)? else {
            let entries = disk::entries(&self.root).with_context(|| format!("cannot read {place}"))?;
            if entries.iter().any(|entry| !HARMLESS.iter().any(|name| entry.file_name() == *name)) {
                bail!("{place} holds files that are not part of an export. Specify a new or empty directory.");
            }
            return Ok(());
        };
        if !locks::holders(&self.root)?.is_empty() {
            bail!(
                "borg is using {place}. Wait for borg to finish. If it has crashed, run `borg break-lock` on that \
                 directory."
            );
        }
        let known = BTreeSet::from_iter(current.segments().filter_map(Entry::segment));
        if !listing::numbers(&self.root)?.iter().all(|number| known.contains(number)) {
            bail!(
                "borg has written to {place} since the last export, and exporting again would lose those changes. \
                 Specify another directory."
            );
        }
        Ok(())
    }

    fn lacking(&self, offer: &Inventory, present: &[SegmentFile]) -> Result<Vec<usize>> {
        let (place, current) = (self.root.display(), self.record(CURRENT)?);
        if current.as_ref().is_some_and(|current| current.repository_id != offer.repository_id) {
            bail!("{place} is the export of another repository. Specify another directory.");
        }
        if let Some(lost) = offer.lost_segment
            && current.is_some()
        {
            bail!(self.left_alone(&format!("the repository has lost its segment {lost}")));
        }
        // Once borg has fallen back behind a lost commit, only the server's record tells that from a rollback.
        let state = |files| Snapshot::of_inventory(files, String::new());
        if offer.has_known_damage() && current.as_ref().is_some_and(|current| !state(offer).continues(&state(current)))
        {
            bail!(self.left_alone("the repository is damaged and lacks the latest state of the export"));
        }
        // Download damaged segments again, so that the damage is either detected again or replaced with good data.
        let intact =
            current.iter().flat_map(|current| current.files.iter().filter(|file| !current.has_damage_in(file)));
        let known: HashSet<&Entry> = intact.collect();
        let is_present = |file: &Entry| match file.segment() {
            Some(number) => listing::size_among(present, number) == Some(file.bytes),
            // Always download the config, because the switch begins by removing it.
            None => file.name != CONFIG && inventory::is_in(file, &self.root),
        };
        let lacking = Vec::from_iter(
            offer.files.iter().enumerate().filter(|(_, file)| !is_present(file) || !known.contains(file)),
        );

        let staged = self.staging().contents()?;
        let to_come = lacking.iter().filter(|(_, file)| !staged.contains(file));
        let on_disk = |file: &Entry| file.bytes.div_ceil(BLOCK_BYTES).saturating_mul(BLOCK_BYTES);
        let needed = to_come.map(|(_, file)| on_disk(file)).fold(0, u64::saturating_add);
        if self.free_bytes()?.is_some_and(|free| needed > free) {
            // Remove expired states early. On a full disk, an export would otherwise never get far enough to do so.
            self.expire()?;
        }
        if let Some(free) = self.free_bytes()?.filter(|free| needed > *free) {
            bail!(
                "{place} has {} MiB free, but the export needs {} MiB. Free some space and try again.",
                free >> 20,
                needed.div_ceil(1 << 20)
            );
        }
        Ok(lacking.into_iter().map(|(position, _)| position).collect())
    }

    /// Some network file systems report no size at all.
    fn free_bytes(&self) -> Result<Option<u64>> {
        let volume = rustix::fs::statvfs(&self.root)?;
        Ok((volume.f_blocks > 0).then(|| volume.f_bavail.saturating_mul(volume.f_frsize)))
    }

    fn finish_interrupted(&self) -> Result<()> {
        if self.own(NEXT).exists() {
            let _lock = self.lock()?;
            self.record(NEXT)?.map(|next| self.switch_to(&next)).transpose()?;
        }
        Ok(())
    }

    /// `next` must be stored as [`NEXT`].
    fn switch_to(&self, next: &Inventory) -> Result<()> {
        let (staging, config) = (self.staging(), next.files.iter().find(|file| file.name == CONFIG));
        if config.is_some_and(|config| staging.has(config)) {
            unless_missing(fs::remove_file(self.root.join(CONFIG)))?;
            disk::sync_directory(&self.root)?;
        }
        staging.install_all(next.files.iter().filter(|file| file.name != CONFIG), &self.root)?;
        let wanted: HashSet<&str> = next.files.iter().map(|file| file.name.as_str()).collect();
        for file in self.record(CURRENT)?.unwrap_or_default().files.iter().filter(|file| !wanted.contains(&*file.name))
        {
            unless_missing(fs::remove_file(self.root.join(&file.name)))?;
        }
        config.map(|config| staging.install(config, &self.root)).transpose()?;
        self.forget_record();
        Ok(disk::move_file(&self.own(NEXT), &self.own(CURRENT))?)
    }

    fn lock(&self) -> Result<impl Deref<Target = File>> {
        let lock = disk::create_directory(&self.own("")).and_then(|()| disk::create_file(&self.own("lock")));
        let lock = lock.with_context(|| format!("cannot write in {}", self.root.display()))?;
        if matches!(lock.try_lock(), Err(TryLockError::WouldBlock)) {
            bail!("another export to {} is running. Wait for it to finish.", self.root.display());
        }
        // Closing would not end the lock while a process that another thread is starting still shares the file.
        Ok(scopeguard::guard(lock, |lock| drop(lock.unlock())))
    }

    fn record(&self, name: &str) -> Result<Option<Arc<Inventory>>> {
        let damaged = || format!("cannot read {}. Export to a new directory", self.own(name).display());
        let Some(mut file) = unless_missing(File::open(self.own(name))).with_context(damaged)? else { return Ok(None) };
        let found = file.metadata().with_context(damaged)?;
        let version = inventory::entry(format!("{name} {}", found.ino()), &found);
        let mut last_read = self.last_read.lock().unwrap_or_else(PoisonError::into_inner);
        if last_read.as_ref().is_none_or(|(known, _)| *known != version) {
            let mut json = String::new();
            file.read_to_string(&mut json).with_context(damaged)?;
            let inventory: Inventory = serde_json::from_str(&json).with_context(damaged)?;
            inventory::validate(&inventory).with_context(damaged)?;
            *last_read = Some((version, inventory.into()));
        }
        Ok(last_read.as_ref().map(|(_, inventory)| inventory.clone()))
    }

    fn forget_record(&self) {
        self.last_read.lock().unwrap_or_else(PoisonError::into_inner).take();
    }

    fn left_alone(&self, damage: &str) -> Problem {
        let finding = format!("{damage}, so the export in {} is left as it is.", self.root.display());
        Problem::new(Reason::RepositoryDamaged, finding).remedy("To see what to do", &[REPAIR])
    }

    fn staging(&self) -> Staging {
        Staging(self.own("incoming"))
    }

    fn own(&self, name: &str) -> PathBuf {
        self.root.join(OWN_DIRECTORY).join(name)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_lock_keeps_others_out_and_ends_even_if_a_new_process_shares_its_file() {
        let place = tempfile::tempdir().unwrap();
        let directory = ExportDirectory::at(&place.path().join("copy")).unwrap();
        let lock = directory.lock().unwrap();
        assert!(directory.lock().is_err_and(|error| error.to_string().contains("another export")));
        let _as_after_a_fork = lock.try_clone().unwrap();
        drop(lock);
        assert!(directory.lock().is_ok());
    }
}
