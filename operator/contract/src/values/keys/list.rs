//! The entries of `spec.authorizedKeys` and `spec.restrictedKeys`, split into valid and rejected ones.

use std::fmt;

use super::{Grant, Key, KeyError, parse_file};
use crate::values::text::{printable, sha256, truncate};

/// The maximum number of entries in both lists together.
pub const MAX_KEYS: usize = 250;
/// The maximum total size of the entries. The spec is saved in an annotation, and annotations are limited to 256 KiB.
pub const MAX_LIST_BYTES: usize = 192 << 10;

/// The result of parsing the entries.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct KeyList {
    /// Each key once, in the order of the list.
    pub valid: Vec<Grant>,
    pub rejected: Vec<RejectedKey>,
}

/// An invalid entry, which grants no access.
#[derive(Clone, Debug, PartialEq)]
pub struct RejectedKey {
    pub field: &'static str,
    pub index: usize,
    /// Empty unless the entry has the shape of a public key.
    pub comment: String,
    pub cause: KeyError,
}

impl Key {
    /// Reads the key of an entry, which must be exactly one key.
    pub fn from_entry(entry: &str) -> Result<Self, KeyError> {
        let keys = parse_file(entry.as_bytes()).map_err(|error| error.cause)?;
        <[Self; 1]>::try_from(keys).map(|[key]| key).map_err(|_| KeyError::Several)
    }
}

impl KeyList {
    pub fn take(&mut self, field: &'static str, index: usize, entry: &str, grant: Result<Grant, KeyError>) {
        match grant {
            Ok(grant) => grant.merge_into(&mut self.valid),
            Err(cause) => self.rejected.push(RejectedKey { field, index, comment: comment_of(entry, &cause), cause }),
        }
    }

    pub fn grant(&self, key: &Key) -> Option<&Grant> {
        self.valid.iter().find(|grant| grant.key.is_same(key))
    }

    pub fn by_fingerprint(&self, fingerprint: &str) -> Option<&Grant> {
        self.valid.iter().find(|grant| grant.key.fingerprint() == fingerprint)
    }

    /// The digest that the server reports when it accepts exactly these keys.
    pub fn digest(&self) -> String {
        digest(self.valid.iter().map(Grant::canonical))
    }
}

impl fmt::Display for RejectedKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let comment = if self.comment.is_empty() { String::new() } else { format!(" ({})", self.comment) };
        write!(f, "{}[{}]{comment}: {}", self.field, self.index, self.cause)
    }
}

/// Hashes a set of lines, regardless of their order.
pub(crate) fn digest(lines: impl Iterator<Item = String>) -> String {
    let mut lines: Vec<String> = lines.collect();
    lines.sort_unstable();
    sha256(&lines.join("\n"))
}

fn comment_of(entry: &str, cause: &KeyError) -> String {
    let has_key_shape = matches!(
        cause,
        KeyError::Damaged | KeyError::Dsa | KeyError::Certificate | KeyError::RsaSize(_) | KeyError::Expiry
    );
    let line = entry.trim().lines().next().filter(|line| has_key_shape && super::names_algorithm(line));
    let words: Vec<&str> = line.unwrap_or_default().split_whitespace().skip(2).collect();
    truncate(&printable(&words.join(" ")), 64)
}
