//! Sets aside, recovers and erases the earlier states of an export.

use std::{
    collections::{HashMap, HashSet},
    fs,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result, bail};
use borg_contract::upkeep::inventory::{Entry, Inventory};
use jiff::Timestamp;

use super::{CURRENT, ExportDirectory};
use crate::{
    checkpoint::{Assembly, Contents, Hold, Segment, Snapshot},
    export::SetAside,
    format::{config::Config, disk, entries, inventory, inventory::CONFIG, nonce},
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
        let in_export =
            current.segments().filter(|file| inventory::is_in(file, &self.root)).map(|file| (file, &self.root));
        let aside = all.iter().flat_map(|other| other.stored().map(|file| (file, &other.path)));
        let places: HashMap<&Entry, &PathBuf> = in_export.chain(aside).collect();
        let sources =
            inventory.segments().filter_map(|file| Some((file.segment()?, places.get(file)?.join(&file.name))));
        let sources: HashMap<u64, PathBuf> = sources.collect();

        let assembly = Assembly::begin(target, self.contents_of(state, inventory, &sources)?)?;
        assembly.adopt(|file| sources.get(&file.number).cloned())?;
        assembly.finish()?;
        if let Some(first) = assembly.unmatched().next() {
            bail!(
                "{} is incomplete: {} of its segments are damaged or no longer in the export, such as {}. Run `borg \
                 check` on it to see which archives that affects.",
                target.display(),
                assembly.unmatched().count(),
                first.file.path_in(Path::new("")).display()
            );
        }
        Ok(())
    }

    fn contents_of(
        &self,
        state: &SetAside,
        inventory: &Inventory,
        sources: &HashMap<u64, PathBuf>,
    ) -> Result<Contents> {
        let config =
            fs::read_to_string(state.path.join(CONFIG)).or_else(|_| fs::read_to_string(self.root.join(CONFIG)));
        let mut segments = Vec::new();
        for file in inventory.segments().filter_map(inventory::as_segment) {
            let sha256 = match (inventory.hashes.get(&file.number), sources.get(&file.number)) {
                // Format version 1 recorded no hashes, so only the CRCs can be checked.
                (None, Some(source)) => entries::hash_if_intact(source)?,
                (recorded, _) => recorded.cloned(),
            };
            segments.push(Segment { file, sha256: sha256.unwrap_or_default(), parts: Vec::new() });
        }
        Ok(Contents {
            config: config.context("cannot read the config of that state")?,
            // This is the newest, because the original has used the counters after that state's too.
            nonce: nonce::read(&self.root)?,
            segments,
            ..Contents::default()
        })
    }

    /// Sets aside the files that the switch to `next` removes or replaces, because the export may have the only copy.
    pub(super) fn keep_earlier(&self, next: &Inventory, keep: Option<Duration>) -> Result<Option<SetAside>> {
        let Some(current) = self.record(CURRENT)? else { return Ok(None) };
        let staged = next.files.iter().find(|file| file.name == CONFIG).map(|file| fs::read(self.staging().path(file)));
        let new = String::from_utf8_lossy(&staged.transpose()?.unwrap_or_default()).into_owned();
        let old = Config::read(&self.root)?.map_or_else(|| new.clone(), |old| old.text);
        let has_same_config = old == new;
        let hold = Hold::between(&Snapshot::of_inventory(&current, old), &Snapshot::of_inventory(next, new));
        let leaving = leaving(&current, next);
        if hold.is_none() && has_same_config && leaving.is_empty() {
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

/// The segments of `current` that `next` removes or replaces.
fn leaving<'a>(current: &'a Inventory, next: &Inventory) -> Vec<&'a Entry> {
    let staying: HashSet<&Entry> = next.segments().collect();
    current.segments().filter(|segment| !staying.contains(segment)).collect()
}
