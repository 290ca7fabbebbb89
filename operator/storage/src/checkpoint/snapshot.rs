//! The state of a repository that is about to become a checkpoint. Taking it needs no lock, so it holds up no backup.

use std::{collections::BTreeMap, io, path::Path};

use borg_contract::upkeep::inventory::KnownLosses;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::format::{
    config::Config,
    disk::{checksum, unless_missing},
    entries,
    index::NeededSegments,
    listing,
    listing::{SegmentFile, Tally},
    nonce,
};

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct Snapshot {
    pub config: String,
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
    /// Reads only what [`Self::stamp`] needs. `None` if the repository has no config or no commit.
    pub fn list(repository: &Path, losses: KnownLosses) -> io::Result<Option<Self>> {
        let segments = listing::committed(repository)?;
        let config = Config::read(repository)?.filter(|config| !config.get("id").is_empty() && !segments.is_empty());
        Ok(config.map(|Config { text: config }| Self {
            config,
            segments,
            losses,
            lacking: Vec::new(),
            nonce: None,
            rolled_back_at: None,
            history: String::new(),
            configs: BTreeMap::new(),
        }))
    }

    /// Checks the listing against the index. Returns false if borg was in the middle of a commit or a compaction.
    pub fn confirm(&mut self, repository: &Path, is_in_use: bool) -> io::Result<bool> {
        let needs = NeededSegments::read(&repository.join(format!("index.{}", self.transaction())))?;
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

    pub fn transaction(&self) -> u64 {
        self.segments.last().map_or(0, |commit| commit.number)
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
