//! How well a copy is protected against deletion.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::ObjectLock;

/// The lock that is in force, which the copier may have chosen.
#[derive(Clone, Copy, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Protection {
    /// None, Governance or Compliance.
    pub lock: ObjectLock,
    /// Whether the copier's own credentials can lift the lock. Absent if that has not been tried.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub liftable: Option<bool>,
}

impl Protection {
    /// A word or two, for a table.
    pub fn summary(self) -> &'static str {
        match (self.lock, self.liftable) {
            (ObjectLock::None, _) => "not locked",
            (ObjectLock::Governance, Some(true)) => "lock liftable",
            (ObjectLock::Governance, None) => "lock untested",
            _ => "locked",
        }
    }
}

impl fmt::Display for Protection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match (self.lock, self.liftable) {
            (ObjectLock::None, _) => "The copy is not locked, so its credentials can delete it.",
            (ObjectLock::Compliance, _) => "The copy has a Compliance lock, which nobody can lift.",
            (_, Some(false)) => "The copy has a Governance lock, which its own credentials cannot lift.",
            (_, Some(true)) => {
                "The copy has a Governance lock, but its own credentials can lift it. Deny them s3:BypassGovernanceRetention."
            }
            (_, None) => "The copy has a Governance lock, which credentials with s3:BypassGovernanceRetention can lift.",
        })
    }
}
