//! The files that make up a repository at one commit.

use std::{
    collections::{BTreeMap, HashMap},
    fs,
    path::Path,
};

use anyhow::{Context, Result, bail};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::format::{
    config::Config,
    disk::{is_checksum, modified, unless_missing},
    hints::Hints,
    index::NeededSegments,
    listing::{self, SegmentFile},
    segments,
};

pub(crate) const CONFIG: &str = "config";
const PLAIN_FILES: [&str; 4] = [CONFIG, "README", "nonce", "transactions"];
const INDEX_FILES: [&str; 3] = ["index", "hints", "integrity"];

#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Inventory {
    pub repository_id: String,
    /// The files that the next commit replaces come first, so that they are sent first.
    pub files: Vec<Entry>,
    /// A segment that borg needs but that is missing.
    #[serde(default)]
    pub lost_segment: Option<u64>,
    /// The segments that the receiver found missing, truncated or damaged.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub damaged_segments: Vec<u64>,
    /// `None` from a server that does not watch for losses.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub watch: Option<KnownLosses>,
    /// The SHA-256 of each segment that an export has found intact, by number.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub hashes: BTreeMap<u64, String>,
    /// The text of the server's `history.json`.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub history: String,
    /// The server's copy of the config for each repokey that the repository has had, by file name.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub configs: BTreeMap<String, String>,
}

/// What the server knows about data loss. From the files alone, a repaired loss looks the same as a compaction.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct KnownLosses {
    /// The time of the last loss, or else the time when the server began to watch for losses.
    pub whole_since: Timestamp,
    /// Whether there is damage that no check has cleared.
    pub is_damaged: bool,
}

/// One version of one file. The time is needed because a segment that is written after a rollback can have the same
/// name and size as the one it replaces.
#[derive(Clone, Debug, Deserialize, Eq, Hash, PartialEq, Serialize)]
pub struct Entry {
    pub name: String,
    pub bytes: u64,
    pub modified: Timestamp,
}

impl Inventory {
    pub fn of(repository: &Path) -> Result<Self> {
        let place = repository.display();
        let unreadable = || format!("cannot read {place}");
        if !fs::metadata(repository).with_context(unreadable)?.is_dir() {
            bail!("{place} is not a directory. Specify the directory that holds borg's `config` and `data`.");
        }
        let config = Config::read(repository).with_context(unreadable)?;
        let version = config.as_ref().map(|config| config.get("version")).unwrap_or_default();
        if version == "2" || repository.join("config/version").exists() {
            bail!("{place} is a Borg 2 repository, but only Borg 1 repositories are supported.");
        }
        let Some(config) = config.filter(|config| version == "1" && !config.get("id").is_empty()) else {
            bail!("{place} is not a borg repository. Specify the directory that holds borg's `config` and `data`.");
        };
        let committed = listing::committed(repository).with_context(unreadable)?;
        let index = segments::index(repository).with_context(unreadable)?;
        let Some(last) = committed.last().filter(|last| index.as_ref().is_none_or(|i| i.number <= last.number)) else {
            bail!(
                "{place} is missing its last commit, so it is damaged or was only partly copied. Run `borg check` on \
                 it."
            );
        };

        let mut files = Vec::new();
        let transaction = index.map_or(last.number, |index| index.number);
        let index_files = INDEX_FILES.map(|kind| format!("{kind}.{transaction}"));
        for name in PLAIN_FILES.map(str::to_owned).into_iter().chain(index_files) {
            let metadata = unless_missing(fs::metadata(repository.join(&name))).with_context(unreadable)?;
            files.extend(metadata.map(|metadata| Entry::new(name, &metadata)));
        }
        files.reserve_exact(committed.len());
        files.extend(committed.iter().map(|file| Entry {
            name: file.name(),
            bytes: file.bytes,
            modified: file.modified,
        }));
        let size_of = |number| listing::size_among(&committed, number);
        let lost_segment = match Hints::read(repository, last.number) {
            Some(hints) => hints.needed_segments().find(|number| size_of(*number).is_none()),
            None => {
                let needs = NeededSegments::read(&repository.join(format!("index.{}", last.number)))
                    .with_context(unreadable)?;
                needs.unwrap_or_default().unmet(size_of).first().copied()
            }
        };
        Ok(Self { repository_id: config.get("id"), files, lost_segment, ..Self::default() })
    }

    /// Whether a copy of these files would lack data that borg needs.
    pub fn is_incomplete(&self) -> bool {
        self.lost_segment.is_some() || !self.damaged_segments.is_empty()
    }

    /// Whether the server knows of damage in the repository. These files need not show it.
    pub fn has_known_damage(&self) -> bool {
        self.watch.as_ref().is_some_and(|watch| watch.is_damaged)
    }

    pub(crate) fn has_damage_in(&self, file: &Entry) -> bool {
        file.segment().is_some_and(|number| self.damaged_segments.contains(&number))
    }

    pub fn bytes(&self) -> u64 {
        self.files.iter().fold(0, |sum, file| sum.saturating_add(file.bytes))
    }

    pub fn segments(&self) -> impl Iterator<Item = &Entry> {
        self.files.iter().filter(|file| file.name.starts_with("data/"))
    }

    /// Whether backups and compaction can have turned `earlier` into this, as opposed to a rollback, restore or damage.
    pub(crate) fn continues(&self, earlier: &Self) -> bool {
        let now: HashMap<&str, &Entry> = self.segments().map(|file| (file.name.as_str(), file)).collect();
        let last = |inventory: &Self| inventory.segments().filter_map(Entry::segment).max();
        last(self) >= last(earlier)
            && earlier.segments().all(|old| now.get(old.name.as_str()).is_none_or(|new| *new == old))
    }

    /// The other side chooses the file names, so reject any name that could point outside the repository.
    pub(crate) fn validate(&self) -> Result<()> {
        let is_number = |text: &str| !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit());
        let is_valid = |name: &str| match (name.strip_prefix("data/"), name.split_once('.')) {
            (Some(rest), _) => rest.split_once('/').is_some_and(|(a, b)| is_number(a) && is_number(b)),
            (None, Some((kind, number))) => INDEX_FILES.contains(&kind) && is_number(number),
            (None, None) => PLAIN_FILES.contains(&name),
        };
        if !self.files.iter().all(|file| is_valid(&file.name))
            || !self.files.iter().any(|file| file.name == CONFIG)
            || !self.configs.keys().all(|name| is_checksum(name))
        {
            bail!("the files that were offered are not those of a borg repository");
        }
        Ok(())
    }
}

impl Entry {
    pub(crate) fn new(name: String, metadata: &fs::Metadata) -> Self {
        Self { name, bytes: metadata.len(), modified: modified(metadata) }
    }

    /// The segment number, if this file is a segment.
    pub fn segment(&self) -> Option<u64> {
        self.name.strip_prefix("data/")?.rsplit('/').next()?.parse().ok()
    }

    /// `None` unless this file is a segment.
    pub fn as_segment(&self) -> Option<SegmentFile> {
        let directory = self.name.split('/').nth(1)?.parse().ok()?;
        Some(SegmentFile { directory, number: self.segment()?, bytes: self.bytes, modified: self.modified })
    }

    pub(crate) fn is_in(&self, directory: &Path) -> bool {
        fs::metadata(directory.join(&self.name)).is_ok_and(|metadata| metadata.len() == self.bytes)
    }
}
