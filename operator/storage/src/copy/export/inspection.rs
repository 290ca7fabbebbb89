//! Prevents damaged segments from replacing intact ones.

use std::{collections::HashMap, fs};

use anyhow::{Context, Result, bail};

use super::{CURRENT, ExportDirectory};
use crate::{
    format::{disk::unless_missing, entries, index::NeededSegments},
    protocol::inventory::{Entry, Inventory},
};

impl ExportDirectory {
    /// The numbers of the segments of `next` that are missing, truncated or fail a CRC. Only the segments that were
    /// just received are read.
    pub(super) fn damaged_segments(&self, next: &Inventory) -> Result<Vec<u64>> {
        let staging = self.staging();
        let sizes: HashMap<u64, u64> = next.segments().filter_map(|file| Some((file.segment()?, file.bytes))).collect();
        // A segment that is truncated between two entries passes every CRC, so only the index reveals the damage.
        let name = format!("index.{}", sizes.keys().max().unwrap_or(&0));
        let place = |file: &Entry| if staging.has(file) { staging.path(file) } else { self.root.join(&file.name) };
        let index = next.files.iter().find(|file| file.name == name).map(place);
        let needs = index.map(|path| NeededSegments::read(&path)).transpose()?.flatten().unwrap_or_default();
        let mut damaged = needs.unmet(|number| sizes.get(&number).copied());
        for file in next.segments().filter(|file| staging.has(file)) {
            if !entries::are_intact(&staging.path(file)).with_context(|| format!("cannot read {}", file.name))? {
                damaged.extend(file.segment());
            }
        }
        damaged.extend(next.lost_segment);
        damaged.sort_unstable();
        damaged.dedup();
        Ok(damaged)
    }

    /// Fails if `next` has damage that the export does not have already.
    pub(super) fn expect_no_new_damage(&self, next: &Inventory) -> Result<()> {
        let Some(current) = self.record(CURRENT)? else { return Ok(()) };
        let is_new = |number: &&u64| !current.damaged_segments.contains(number);
        let Some(number) = next.damaged_segments.iter().find(is_new) else { return Ok(()) };
        // Discard the damaged downloads: a segment that is restored on the server can have the same size and time.
        for file in next.segments().filter(|file| next.has_damage_in(file)) {
            unless_missing(fs::remove_file(self.staging().path(file)))?;
        }
        bail!(
            "the repository's segment {number} is missing, truncated or damaged, so the export in {} is left as it \
             is. Run `{}`.",
            self.root.display(),
            self.check_command()
        )
    }
}
