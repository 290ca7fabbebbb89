//! The entries of `spec.authorizedKeys`, sorted into those that work and those that do not.

use std::fmt;

use super::{Key, KeyError, parse_file};
use crate::text::{printable, sha256, truncate};

/// The most entries that a repository may have.
pub const MAX_KEYS: usize = 250;
/// The most text that they may take together. The spec is saved in an annotation, and those end at 256 KiB.
pub const MAX_LIST_BYTES: usize = 192 << 10;

/// What a list of entries amounts to.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct KeyList {
    /// Each key once, in the order of the list.
    pub valid: Vec<Key>,
    pub rejected: Vec<RejectedKey>,
}

/// An entry that gives nobody access.
#[derive(Clone, Debug, PartialEq)]
pub struct RejectedKey {
    pub index: usize,
    /// Empty unless the entry has the shape of a public key.
    pub comment: String,
    pub cause: KeyError,
}

impl Key {
    /// Reads an entry of `spec.authorizedKeys`, which must be exactly one key.
    pub fn from_entry(entry: &str) -> Result<Self, KeyError> {
        let keys = parse_file(entry.as_bytes()).map_err(|error| error.cause)?;
        <[Self; 1]>::try_from(keys).map(|[key]| key).map_err(|_| KeyError::Several)
    }
}

impl KeyList {
    pub fn parse(entries: &[String]) -> Self {
        let mut list = Self::default();
        for (index, entry) in entries.iter().enumerate() {
            match Key::from_entry(entry) {
                Ok(key) if list.contains(&key) => {}
                Ok(key) => list.valid.push(key),
                Err(cause) => list.rejected.push(RejectedKey { index, comment: comment_of(entry, &cause), cause }),
            }
        }
        list
    }

    pub fn contains(&self, key: &Key) -> bool {
        self.valid.iter().any(|known| known.is_same(key))
    }

    /// What the server reports once exactly these keys are in force.
    pub fn digest(&self) -> String {
        digest(self.valid.iter().map(|key| key.base64.as_str()))
    }
}

impl fmt::Display for RejectedKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let comment = if self.comment.is_empty() { String::new() } else { format!(" ({})", self.comment) };
        write!(f, "authorizedKeys[{}]{comment}: {}", self.index, self.cause)
    }
}

/// Identifies a set of keys, given as their base64 data, in whatever order.
pub fn digest<'a>(keys: impl Iterator<Item = &'a str>) -> String {
    let mut keys: Vec<&str> = keys.collect();
    keys.sort_unstable();
    sha256(&keys.join("\n"))
}

fn comment_of(entry: &str, cause: &KeyError) -> String {
    let has_key_shape =
        matches!(cause, KeyError::Damaged | KeyError::Dsa | KeyError::Certificate | KeyError::RsaSize(_));
    let line = entry.trim().lines().next().filter(|line| has_key_shape && super::names_algorithm(line));
    let words: Vec<&str> = line.unwrap_or_default().split_whitespace().skip(2).collect();
    truncate(&printable(&words.join(" ")), 64)
}
