//! A key together with its access level and expiry.

use std::fmt;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Key;

// The order of the variants matters: the more restricted access compares as less.
#[derive(Clone, Copy, Debug, Deserialize, Eq, JsonSchema, Ord, PartialEq, PartialOrd, Serialize)]
pub enum Access {
    AppendOnly,
    Full,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Grant {
    pub key: Key,
    pub access: Access,
    pub expires: Option<Timestamp>,
}

impl Grant {
    pub fn full(key: Key) -> Self {
        Self { key, access: Access::Full, expires: None }
    }

    pub fn is_restricted(&self) -> bool {
        self.access != Access::Full || self.expires.is_some()
    }

    pub fn is_expired(&self, now: Timestamp) -> bool {
        self.expires.is_some_and(|time| time <= now)
    }

    /// Adds this grant to `grants`. A key that is already there gets the more restricted access and the earlier expiry.
    pub fn merge_into(self, grants: &mut Vec<Self>) {
        match grants.iter_mut().find(|known| known.key.is_same(&self.key)) {
            Some(known) => {
                known.access = known.access.min(self.access);
                known.expires = known.expires.into_iter().chain(self.expires).min();
            }
            None => grants.push(self),
        }
    }

    /// The key and its restrictions, in a form that never changes, since both sides of a digest must agree on it.
    pub(crate) fn canonical(&self) -> String {
        format!("{} {:?} {}", self.key.base64, self.access, self.expires.map_or(0, Timestamp::as_second))
    }
}

/// Formats the grant as one readable line.
impl fmt::Display for Grant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.key.describe())?;
        match (self.access, self.expires) {
            (Access::Full, None) => Ok(()),
            (Access::Full, Some(time)) => write!(f, " (until {time})"),
            (Access::AppendOnly, None) => write!(f, " (append-only)"),
            (Access::AppendOnly, Some(time)) => write!(f, " (append-only, until {time})"),
        }
    }
}
