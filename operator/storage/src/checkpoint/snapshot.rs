//! The state of a repository at one commit, as an export and an off-site copy both see it. Taking it needs no lock, so it holds up no backup.

use std::{collections::BTreeMap, io, path::Path};

use borg_contract::upkeep::inventory::{Inventory, KnownLosses};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::format::{
    config::Config,
    disk::{checksum, unless_missing},
    entries,
    index::NeededSegments,
    inventory, listing,
    listing::{SegmentFile, Tally},
    nonce,
};

/// Stands for the losses of a state that has no record of them.
pub(super) const UNWATCHED: KnownLosses = KnownLosses { whole_since: Timestamp::MIN, is_damaged: false };

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct Snapshot {
    pub config: String,
    /// The number of the last commit.
    pub transaction: u64,
    /// In order, ending with the last commit.
    pub segments: Vec<SegmentFile>,
    pub losses: KnownLosses,
    /// The segments that the index needs but that are missing or truncated.
    pub lacking: Vec<u64>,
    pub nonce: Option<String>,
    /// The time of the server's last rollback.
    pub rolled_back_at: Option<Timestamp>,
    /// These two are as in [`super::Contents`].
    pub history: String,
    pub configs: BTreeMap<String, String>,
}

impl Snapshot {
    pub fn new(config: String, segments: Vec<SegmentFile>, losses: KnownLosses) -> Self {
        Self {
            config,
            transaction: segments.last().map_or(0, |commit| commit.number),
            segments,
            losses,
            lacking: Vec::new(),
            nonce: None,
            rolled_back_at: None,
            history: String::new(),
            configs: BTreeMap::new(),
        }
    }

    /// The state that an export has, or is offered. It has no record of rollbacks, so each counts as going back.
    pub fn of_inventory(files: &Inventory, config: String) -> Self {
        let mut segments = Vec::from_iter(files.segments().filter_map(inventory::as_segment));
        segments.sort_unstable_by_key(|file| file.number);
        let lacking = files.damaged_segments.iter().copied().chain(files.lost_segment).collect();
        Self { lacking, ..Self::new(config, segments, files.watch.clone().unwrap_or(UNWATCHED)) }
    }

    /// Reads only what [`Self::stamp`] needs. `None` if the repository has no config or no commit.
    pub fn list(repository: &Path, losses: KnownLosses) -> io::Result<Option<Self>> {
        let segments = listing::committed(repository)?;
        let config = Config::read(repository)?.filter(|config| !config.get("id").is_empty() && !segments.is_empty());
        Ok(config.map(|config| Self::new(config.text, segments, losses)))
    }

    /// Checks the listing against the index. Returns false if borg was in the middle of a commit or a compaction.
    pub fn confirm(&mut self, repository: &Path, is_in_use: bool) -> io::Result<bool> {
        let needs = NeededSegments::read(&repository.join(format!("index.{}", self.transaction)))?;
        // Borg writes the index last. If no borg is running and the index is missing, it has crashed, and this is final.
        if needs.is_none() && is_in_use {
            return Ok(false);
        }
        self.lacking = needs.unwrap_or_default().unmet(|number| listing::size_among(&self.segments, number));
        self.nonce = nonce::read(repository)?;
        // A compaction deletes segments only after a new commit, which a second listing shows.
        Ok(Self::list(repository, self.losses.clone())?.is_some_and(|again| again.segments == self.segments))
    }

    /// Changes whenever a new checkpoint is due.
    pub fn stamp(&self) -> String {
        Self::stamp_of(&self.config, &self.losses, Tally::default().plus(&self.segments))
    }

    pub fn stamp_of(config: &str, losses: &KnownLosses, Tally { count, mark, .. }: Tally) -> String {
        checksum(format!("{config} {} {} {count} {mark}", losses.whole_since, losses.is_damaged).as_bytes())
    }

    pub fn is_damaged(&self) -> bool {
        self.losses.is_damaged || !self.lacking.is_empty()
    }

    /// Whether backups and compaction can have turned `earlier` into this, as opposed to a rollback, a restore or damage.
    pub fn continues(&self, earlier: &Self) -> bool {
        let is_unaltered = |old: &SegmentFile| listing::find(&self.segments, old.number).is_none_or(|new| new == old);
        self.transaction >= earlier.transaction && earlier.segments.iter().all(is_unaltered)
    }

    pub fn setting(&self, name: &str) -> String {
        Config { text: self.config.clone() }.get(name)
    }

    /// False unless an object in the repository shows that it is encrypted.
    pub fn is_encrypted(&self, repository: &Path) -> io::Result<bool> {
        for file in &self.segments {
            if let Some(is_encrypted) = unless_missing(entries::are_encrypted(&file.path_in(repository)))?.flatten() {
                return Ok(is_encrypted);
            }
        }
        Ok(false)
    }
}
