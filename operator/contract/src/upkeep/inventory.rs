//! The files that make up a repository at one commit.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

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
    /// Whether these are the remains of a repository, which a download or a recovery has marked as such.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_salvaged: bool,
    /// `None` in an export of format version 1, and in what the plugin offers.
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
    /// Whether a copy of these files would lack data that borg needs.
    pub fn is_incomplete(&self) -> bool {
        self.lost_segment.is_some() || !self.damaged_segments.is_empty()
    }

    /// Whether the server knows of damage in the repository. These files need not show it.
    pub fn has_known_damage(&self) -> bool {
        self.watch.as_ref().is_some_and(|watch| watch.is_damaged)
    }

    pub fn has_damage_in(&self, file: &Entry) -> bool {
        file.segment().is_some_and(|number| self.damaged_segments.contains(&number))
    }

    pub fn bytes(&self) -> u64 {
        self.files.iter().fold(0, |sum, file| sum.saturating_add(file.bytes))
    }

    pub fn segments(&self) -> impl Iterator<Item = &Entry> {
        self.files.iter().filter(|file| file.name.starts_with("data/"))
    }
}

impl Entry {
    /// The segment number, if this file is a segment.
    pub fn segment(&self) -> Option<u64> {
        self.name.strip_prefix("data/")?.rsplit('/').next()?.parse().ok()
    }
}
