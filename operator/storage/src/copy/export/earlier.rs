//! Sets aside, recovers and erases the earlier states of an export.

use std::{
    collections::HashMap,
    fs,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result, bail};
use jiff::Timestamp;

use super::{CURRENT, ExportDirectory};
use crate::{
    copy::{Hold, SetAside, hold::leaving},
    format::{
        config::Config,
        disk::{self, unless_missing},
        entries,
    },
    protocol::inventory::{CONFIG, Entry, Inventory},
};

const DIRECTORY: &str = "set-aside";

impl ExportDirectory {
    /// Oldest first.
    pub fn set_aside(&self) -> Result<Vec<SetAside>> {
        SetAside::all(&self.own(DIRECTORY))
    }

    /// Erases the states called `names`, and returns how many bytes that freed.
    pub fn release(&self, names: &[String]) -> Result<u64> {
        let _lock = self.lock()?;
        let before = disk::bytes_below(&self.own(DIRECTORY))?;
        self.erase(|state| names.contains(&state.name))?;
        Ok(before.saturating_sub(disk::bytes_below(&self.own(DIRECTORY))?))
    }

    /// Makes `target` a plain borg repository, as the export was before the state `name` was set aside.
    pub fn recover(&self, name: &str, target: &Path) -> Result<()> {
        let all = self.set_aside()?;
        let Some(state) = all.iter().find(|state| state.name == name.trim_end_matches('/')) else {
            let names: Vec<&str> = all.iter().map(|state| state.name.as_str()).collect();
            let choice = if names.is_empty() { "none".to_owned() } else { names.join(", ") };
            bail!("the export {} has no earlier state {name}. Available states: {choice}.", self.root.display());
        };
        let Some(inventory) = state.inventory() else {
            bail!(
                "the state {} has no readable list of its files. To recover it manually, copy {} to a new directory, \
                 and then copy the state's files over that copy.",
                state.path.display(),
                self.root.display()
            );
        };
        if target.is_file()
            || !disk::entries(target)?.is_empty()
            || std::path::absolute(target)?.starts_with(&self.root)
        {
            bail!("{} is already in use. Specify a new or empty directory outside the export.", target.display());
        }
        let _lock = self.lock()?;
        let current = self.record(CURRENT)?.unwrap_or_default();
        let in_export = current.segments().filter(|file| file.is_in(&self.root)).map(|file| (file, &self.root));
        let aside = all.iter().flat_map(|other| other.stored().map(|file| (file, &other.path)));
        let places: HashMap<&Entry, &PathBuf> = in_export.chain(aside).collect();
        let mut missing = Vec::new();
        for segment in inventory.segments() {
            let (place, copy) = (places.get(segment), target.join(&segment.name));
            place.iter().try_for_each(|place| disk::link_or_copy(&place.join(&segment.name), &copy))?;
            if place.is_none() || !entries::are_intact(&copy)? {
                missing.push(segment.name.as_str());
            }
        }
        // Copy the newest nonce, because an earlier value would be used twice. Borg rebuilds the index.
        for plain in ["README", "nonce"] {
            if let Some(content) = unless_missing(fs::read(self.root.join(plain)))? {
                disk::replace(&target.join(plain), &content)?;
            }
        }
        let config = fs::read(state.path.join(CONFIG)).or_else(|_| fs::read(self.root.join(CONFIG)));
        disk::replace(&target.join(CONFIG), &config.context("cannot read the config of that state")?)?;
        if let Some(first) = missing.first() {
            bail!(
                "{} is incomplete: {} of its segments are damaged or no longer in the export, such as {first}. \
                 Run `borg check` on it to see which archives that affects.",
                target.display(),
                missing.len()
            );
        }
        Ok(())
    }

    /// Sets aside the files that the switch to `next` removes or replaces, because the export may have the only copy.
    pub(super) fn keep_earlier(&self, next: &Inventory, keep: Option<Duration>) -> Result<Option<SetAside>> {
        let Some(current) = self.record(CURRENT)? else { return Ok(None) };
        let staged = next.files.iter().find(|file| file.name == CONFIG).map(|file| fs::read(self.staging().path(file)));
        let new = Config { text: String::from_utf8_lossy(&staged.transpose()?.unwrap_or_default()).into_owned() };
        let old = Config::read(&self.root)?.filter(|old| *old != new);
        let hold = Hold::of(&current, next, old.as_ref().is_some_and(|old| old.get("key") != new.get("key")));
        let leaving = leaving(&current, next);
        if hold.is_none() && old.is_none() && leaving.is_empty() {
            return Ok(None);
        }
        let state = SetAside::create(&self.own(DIRECTORY), &self.root, &current, &leaving, hold, keep);
        state
            .map(Some)
            .with_context(|| format!("cannot set aside the files that the export replaces in {}", self.root.display()))
    }

    pub(super) fn expire(&self) -> Result<()> {
        let now = Timestamp::now();
        self.erase(|state| state.until().is_some_and(|until| until <= now))
    }

    fn erase(&self, is_due: impl Fn(&SetAside) -> bool) -> Result<()> {
        let (due, staying): (Vec<SetAside>, Vec<SetAside>) = self.set_aside()?.into_iter().partition(is_due);
        due.iter().try_for_each(|state| state.erase(&staying))
    }
}
