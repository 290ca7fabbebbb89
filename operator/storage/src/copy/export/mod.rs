//! The directory that `export` fills: the newest checkpoint as a plain borg repository, and the earlier ones beside it.
//!
//! An earlier export stays complete until every new file has arrived. The directory then switches to the new files.
//! During the switch it has no `config`, so that borg does not accept it as a repository. An interrupted switch is
//! finished before anything else is done.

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
/// Lists the files in the directory, as the server offered them.
const CURRENT: &str = "current.json";
/// Lists the files that the directory will have after the switch. It exists only during a switch.
const NEXT: &str = "next.json";
const HARMLESS: [&str; 3] = [OWN_DIRECTORY, "lost+found", ".DS_Store"];

pub struct ExportDirectory {
    root: PathBuf,
    check_command: Option<String>,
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
    /// Opens an existing export to access its earlier states. Unlike [`Self::at`], this accepts an export that borg has
    /// written to.
    pub fn open(root: &Path) -> Result<Self> {
        let export = Self { root: std::path::absolute(root)?, check_command: None };
        if !export.own("").is_dir() {
            bail!("{} is not an export. Specify the directory that `kubectl borg export` wrote to.", root.display());
        }
        export.finish_interrupted()?;
        Ok(export)
    }

    /// Fails unless `root` can take an export. It also finishes an interrupted switch, which needs no server.
    pub fn at(root: &Path) -> Result<Self> {
        let export = Self { root: std::path::absolute(root)?, check_command: None };
        export.finish_interrupted()?;
        export.expect_nothing_in_the_way()?;
        Ok(export)
    }

    /// The files of any borg repository. If it is an export, this adds what the export has recorded about them.
    pub fn offer(root: &Path) -> Result<Inventory> {
        let found = Inventory::of(root)?;
        // The files are of use without their record.
        let record = Self { root: root.to_owned(), check_command: None }.record(CURRENT).ok().flatten();
        let names = |inventory: &Inventory| inventory.segments().map(|file| file.name.clone()).collect::<HashSet<_>>();
        Ok(match record.filter(|record| names(&found).is_subset(&names(record))) {
            Some(Inventory { hashes, history, configs, .. }) => Inventory { hashes, history, configs, ..found },
            None => found,
        })
    }

    /// Sets the command that errors suggest when the repository is damaged. Only the caller knows its name.
    #[must_use]
    pub fn with_check_command(self, command: String) -> Self {
        Self { check_command: Some(command), ..self }
    }

    /// Updates the directory, and sets the replaced files aside for the duration `keep`, or forever with `None`.
    ///
    /// Damaged segments are copied only where there is no better copy, and the result is then incomplete.
    pub fn export(&self, channel: &mut Channel, keep: Option<Duration>) -> Result<Exported> {
        self.receive(channel, keep, Self::inspect)
    }

    /// Like [`Self::export`], but does not check the segments for damage, and nothing that it sets aside expires.
    pub fn update(&self, channel: &mut Channel) -> Result<(Inventory, Totals)> {
        let Exported { inventory, sent, set_aside } = self.receive(channel, None, |_, _| Ok(()))?;
        if let Some((hold, state)) = set_aside.and_then(|state| Some((state.hold()?, state))) {
            channel
                .show(Notice::Log(format!("warning: {hold}. The replaced files are in {}.", state.path.display())))?;
        }
        Ok((inventory, sent))
    }

    fn receive(
        &self,
        channel: &mut Channel,
        keep: Option<Duration>,
        inspect: fn(&Self, &mut Inventory) -> Result<()>,
    ) -> Result<Exported> {
        let offer = receive_offer(channel)?;
        let _lock = self.lock()?;
        let (mut inventory, sent) = receive(channel, offer, &self.staging(), |offer| self.lacking(offer))?;
        channel.send(&Message::Stored).ok();
        inspect(self, &mut inventory)?;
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
        let known: HashSet<PathBuf> = current.segments().map(|file| self.root.join(&file.name)).collect();
        if segments::segments(&self.root)?.iter().any(|segment| !known.contains(&segment.path)) {
            bail!(
                "borg has written to {place} since the last export, and exporting again would lose those changes. \
                 Specify another directory."
            );
        }
        Ok(())
    }

    fn lacking(&self, offer: &Inventory) -> Result<Vec<usize>> {
        let (place, current) = (self.root.display(), self.record(CURRENT)?);
        if current.as_ref().is_some_and(|current| current.repository_id != offer.repository_id) {
            bail!("{place} is the export of another repository. Specify another directory.");
        }
        if let Some(lost) = offer.lost_segment.filter(|_| current.is_some()) {
            let check = self.check_command();
            bail!(
                "the repository has lost its segment {lost}, so the export in {place} is left as it is. Run \
                 `{check}`."
            );
        }
        // Download damaged segments again, so that the damage is either detected again or replaced with good data.
        let intact =
            current.iter().flat_map(|current| current.files.iter().filter(|file| !current.has_damage_in(file)));
        let known: HashSet<&Entry> = intact.collect();
        // Always download the config, because the switch begins by removing it.
        let is_lacking = |file: &Entry| file.name == CONFIG || !known.contains(file) || !file.is_in(&self.root);
        let lacking = || offer.files.iter().enumerate().filter(|(_, file)| is_lacking(file));

        let to_come = lacking().filter(|(_, file)| !self.staging().has(file));
        let needed = to_come.fold(0, |sum: u64, (_, file)| sum.saturating_add(file.bytes));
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
            bail!("another export to {} is running. Wait for it to finish.", self.root.display());
        }
        Ok(lock)
    }

    fn record(&self, name: &str) -> Result<Option<Inventory>> {
        let damaged = || format!("cannot read {}. Export to a new directory", self.own(name).display());
        let Some(json) = unless_missing(fs::read(self.own(name))).with_context(damaged)? else { return Ok(None) };
        let inventory: Inventory = serde_json::from_slice(&json).with_context(damaged)?;
        inventory.validate().with_context(damaged).map(|()| Some(inventory))
    }

    fn check_command(&self) -> &str {
        self.check_command.as_deref().unwrap_or("kubectl borg check NAME -n NAMESPACE")
    }

    fn staging(&self) -> Staging {
        Staging(self.own("incoming"))
    }

    fn own(&self, name: &str) -> PathBuf {
        self.root.join(OWN_DIRECTORY).join(name)
    }
}
