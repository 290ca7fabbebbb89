//! What the operator reports. All of it can be worked out again, and no decision about deletion rests on it.

use std::fmt;

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::values::keys::{Access, Grant, Key};

/// The types of conditions.
pub mod condition {
    pub const READY: &str = "Ready";
    pub const RECONCILING: &str = "Reconciling";
    pub const STALLED: &str = "Stalled";
    pub const KEYS_VALID: &str = "KeysValid";
    pub const RESIZING: &str = "Resizing";
    pub const FULL: &str = "Full";
    pub const VERIFIED: &str = "Verified";
    pub const STALE: &str = "Stale";
    pub const EXPOSED: &str = "Exposed";
    pub const SCHEDULING_ACTIVE: &str = "SchedulingActive";
}

/// The reasons that the plugin acts on.
pub mod reason {
    pub const CLAIM_DELETED: &str = "ClaimDeleted";
    pub const REPOSITORY_MISSING: &str = "RepositoryMissing";
    pub const CONFIG_MISSING: &str = "ConfigMissing";
    pub const COMMIT_LOST: &str = "CommitLost";
    pub const SEGMENTS_DAMAGED: &str = "SegmentsDamaged";
    pub const HISTORY_LOST: &str = "HistoryLost";
    pub const CLAIM_UNBOUND: &str = "ClaimUnbound";
    pub const HOST_KEY_MISSING: &str = "HostKeyMissing";
    pub const INVALID_SPEC: &str = "InvalidSpec";
    pub const NAME_CLASH: &str = "NameClash";
    pub const WRITE_REFUSED: &str = "WriteRefused";
    pub const SECRET_MISSING: &str = "SecretMissing";
    pub const SHRINK_REFUSED: &str = "ShrinkRefused";
    pub const EXPANSION_REFUSED: &str = "ExpansionRefused";
    pub const QUOTA_ONLY: &str = "QuotaOnly";
    pub const ADDRESS_PENDING: &str = "AddressPending";
}

/// The repository as the operator last saw it.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct RepositoryStatus {
    /// The generation that this status describes, or -1 before the operator has seen the resource.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,

    /// Ready, Reconciling, Stalled, KeysValid, Resizing, Full, Stale and Verified, and with spec.service Exposed.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub conditions: Vec<Condition>,

    /// Pending, Ready, Stalled, Paused, Deleted, Purging or Orphaned.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub state: Option<State>,

    /// The value for BORG_REPO.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub url: Option<String>,

    /// Where clients outside the cluster connect.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub external: Option<Endpoint>,

    /// The server's public host key.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub host_key: Option<String>,

    /// The version of the running server.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub server_version: Option<String>,

    /// Identifies the set of keys that the server accepts.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub keys_digest: Option<String>,

    /// The schedules whose keys the server accepts.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub schedules: Vec<ScheduleKey>,

    /// Borg's id of the repository, from `borg init` on.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub repository_id: Option<String>,

    /// The size of the volume, as its claim reports it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub capacity: Option<String>,

    /// The space that the repository takes, updated when it moves by a hundredth of `storage` or by a write.
    /// Like all that only the server knows, it is absent while the operator cannot reach that.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub used_bytes: Option<i64>,

    /// usedBytes and its share of the repository's size, for people.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub used: Option<String>,

    /// When a client last created or deleted an archive. Compaction and other upkeep do not count.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub last_write: Option<Timestamp>,

    /// When a deleted repository is purged.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub purge_at: Option<Timestamp>,

    /// Whether the volume outlives its claim and its namespace: On, Off, or Pending until it is bound.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub volume_protection: Option<VolumeProtection>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema, PartialEq, Serialize)]
pub struct Endpoint {
    /// A name or an address.
    pub host: String,
    /// The TCP port.
    pub port: i32,
}

#[derive(Clone, Debug, Deserialize, JsonSchema, PartialEq, Serialize)]
pub struct ScheduleKey {
    /// The schedule, as NAMESPACE/NAME.
    pub schedule: String,
    /// Its public key.
    pub key: String,
    /// Full in the repository's own namespace, and AppendOnly from any other.
    pub access: Access,
}

impl ScheduleKey {
    pub fn grant(&self) -> Option<Grant> {
        let key = Key::from_entry(&format!("{} schedule {}", self.key, self.schedule)).ok()?;
        Some(Grant { key, access: self.access, expires: None })
    }
}

impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { host, port } = self;
        if host.contains(':') { write!(f, "[{host}]:{port}") } else { write!(f, "{host}:{port}") }
    }
}

impl RepositoryStatus {
    pub fn condition(&self, kind: &str) -> Option<&Condition> {
        self.conditions.iter().find(|condition| condition.type_ == kind)
    }

    /// Whether `borg init` is still to run. `None` while the operator cannot ask the server.
    pub fn is_empty(&self) -> Option<bool> {
        let lacks_config = self.damage().is_some_and(|damage| damage.reason == reason::CONFIG_MISSING);
        self.used_bytes.map(|_| self.repository_id.is_none() && !lacks_config)
    }

    /// The condition `Verified`, if it is false.
    pub fn damage(&self) -> Option<&Condition> {
        self.condition(condition::VERIFIED).filter(|condition| condition.status == "False")
    }

    /// The condition of this type, if it is true.
    pub fn holds(&self, kind: &str) -> Option<&Condition> {
        self.condition(kind).filter(|condition| condition.status == "True")
    }
}

/// A repository's situation in one word.
#[derive(Clone, Copy, Debug, Deserialize, Eq, Ord, PartialEq, PartialOrd, Serialize)]
pub enum State {
    Pending,
    Ready,
    Stalled,
    Paused,
    Deleted,
    Purging,
    Orphaned,
}

impl State {
    pub const ALL: [Self; 7] =
        [Self::Pending, Self::Ready, Self::Stalled, Self::Paused, Self::Deleted, Self::Purging, Self::Orphaned];
}

impl fmt::Display for State {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}

#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
pub enum VolumeProtection {
    On,
    Off,
    Pending,
}
