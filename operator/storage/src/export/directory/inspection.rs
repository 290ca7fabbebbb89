//! Gives each segment its hash, and prevents damaged segments from replacing intact ones.

use std::{
    collections::{HashMap, HashSet},
    fs,
};

use anyhow::{Context, Result, bail};
use borg_contract::upkeep::inventory::{Entry, Inventory};

use super::{CURRENT, ExportDirectory};
use crate::{
    format::{disk, disk::unless_missing, entries, index::NeededSegments},
    parallel,
};

/// More would make a spinning disk seek between large segments.
const READERS: usize = 2;

impl ExportDirectory {
    /// Fills in the hashes of `next`, and its segments that are missing, truncated or fail a CRC.
    pub(super) fn inspect(&self, next: &mut Inventory) -> Result<()> {
        let (staging, staged) = (self.staging(), self.staging().contents()?);
        next.hashes = self.hashes_of_unchanged(next, &staged)?.into_iter().collect();
        let sizes: HashMap<u64, u64> = next.segments().filter_map(|file| Some((file.segment()?, file.bytes))).collect();
        // A segment that is truncated between two entries passes every CRC, so only the index reveals the damage.
        let name = format!("index.{}", sizes.keys().max().unwrap_or(&0));
        let place = |file: &Entry| if staging.has(file) { staging.path(file) } else { self.root.join(&file.name) };
        let index = next.files.iter().find(|file| file.name == name).map(place);
        let needs = index.map(|path| NeededSegments::read(&path)).transpose()?.flatten().unwrap_or_default();
        let mut damaged = needs.unmet(|number| sizes.get(&number).copied());
        let arrived = numbered(next).filter(|(_, file)| staged.contains(file));
        let (hashes, outcome) = parallel::collect(READERS, arrived, |(number, file)| {
            let hash = entries::hash_if_intact(&staging.path(file));
            hash.map(|hash| (number, hash)).with_context(|| format!("cannot read {}", file.name))
        });
        outcome?;
        damaged.extend(hashes.iter().filter(|(_, hash)| hash.is_none()).map(|(number, _)| *number));
        damaged.extend(next.lost_segment);
        damaged.sort_unstable();
        damaged.dedup();
        next.hashes.extend(hashes.into_iter().filter_map(|(number, hash)| Some((number, hash?))));
        next.hashes.retain(|number, _| damaged.binary_search(number).is_err());
        next.damaged_segments = damaged;
        Ok(())
    }

    /// A segment that format version 1 has exported has no hash, and is read once to get one.
    fn hashes_of_unchanged(&self, next: &Inventory, staged: &HashSet<Entry>) -> Result<Vec<(u64, String)>> {
        let Some(current) = self.record(CURRENT)? else { return Ok(Vec::new()) };
        let known: HashSet<&Entry> = current.segments().collect();
        let (mut hashes, mut damaged) = (Vec::new(), Vec::new());
        for (number, file) in numbered(next).filter(|(_, file)| known.contains(file) && !staged.contains(file)) {
            let measure = || entries::hash_if_intact(&self.root.join(&file.name)).unwrap_or_default();
            match current.hashes.get(&number).cloned().or_else(measure) {
                Some(hash) => hashes.push((number, hash)),
                None => damaged.push(number),
            }
        }
        let Some(&first) = damaged.first() else { return Ok(hashes) };
        let mut current = Inventory::clone(&current);
        current.hashes.extend(hashes);
        current.damaged_segments.extend(damaged);
        disk::replace(&self.own(CURRENT), &serde_json::to_vec(&current)?)?;
        bail!("the segment {first} in {} is damaged. To replace it, run this command again.", self.root.display())
    }

    /// Fails if `next` has damage that the export does not have already.
    pub(super) fn ensure_no_new_damage(&self, next: &Inventory) -> Result<()> {
        let Some(current) = self.record(CURRENT)? else { return Ok(()) };
        let is_new = |number: &&u64| !current.damaged_segments.contains(number);
        let Some(number) = next.damaged_segments.iter().find(is_new) else { return Ok(()) };
        // Discard the damaged downloads: a segment that is restored on the server can have the same size and time.
        for file in next.segments().filter(|file| next.has_damage_in(file)) {
            unless_missing(fs::remove_file(self.staging().path(file)))?;
        }
        bail!(self.left_alone(&format!("the repository's segment {number} is missing, truncated or damaged")))
    }
}

fn numbered(inventory: &Inventory) -> impl Iterator<Item = (u64, &Entry)> {
    inventory.segments().filter_map(|file| Some((file.segment()?, file)))
}
