//! The status of a BorgBackupRepository. All of it can be recomputed, and no decision about deletion depends on it.

use std::fmt;

use borg_contract::{
    notice::RolledBack,
    offsite::Protection,
    reason::Reason,
    values::keys::{Access, Grant, Key},
};
use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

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
    pub const OFFSITE: &str = "Offsite";
    pub const UNDO_WINDOW: &str = "UndoWindow";
    pub const SCHEDULING_ACTIVE: &str = "SchedulingActive";
}

/// The state of the repository when the operator last observed it.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct RepositoryStatus {
    /// The metadata.generation that this status describes, or -1 if the operator has not seen the object yet.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,

    /// The conditions Ready, Reconciling, Stalled, KeysValid, Resizing, Full, Stale and Verified.
    /// A repository that uses spec.service also has Exposed. With spec.offsite it has Offsite, and with spec.undoWindow it has UndoWindow.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub conditions: Vec<Condition>,

    /// The state in one word: Pending, Ready, Stalled, Paused, Deleted, Purging or Orphaned.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub state: Option<State>,

    /// The URL of the repository, to use as BORG_REPO.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub url: Option<String>,

    /// The address that clients outside the cluster connect to.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub external: Option<Endpoint>,

    /// The server's public SSH host key.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub host_key: Option<String>,

    /// The version of the running server.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub server_version: Option<String>,

    /// A hash of the set of keys that the server currently accepts.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub keys_digest: Option<String>,

    /// The BorgBackupSchedules whose SSH keys the server accepts.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub schedules: Vec<ScheduleKey>,

    /// Borg's ID of the repository. It is set once `borg init` has run.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub repository_id: Option<String>,

    /// The capacity that the repository's PVC reports.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub capacity: Option<String>,

    /// The space that the repository uses, in bytes. It is updated after a write, or a change of 1% of spec.storage.
    /// Like every field that comes from the server, it is absent while the operator cannot reach the server.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub used_bytes: Option<i64>,

    /// usedBytes in readable form, with its percentage of the repository's size, such as 1.2Gi (12%).
    #[serde(skip_serializing_if = "Option::is_none")]
    pub used: Option<String>,

    /// The part of usedBytes that the undo window keeps from earlier compactions.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub undo_bytes: Option<i64>,

    /// When a client last created or deleted an archive. Compaction and other maintenance do not count.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub last_write: Option<Timestamp>,

    /// The last rollback that has undone transactions.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_rollback: Option<RolledBack>,

    /// The off-site copy. The condition Offsite says whether it is up to date.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub offsite: Option<OffsiteFigures>,

    /// The server's image, if it has turned out to be too old for anything but serving Borg clients.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub outdated_image: Option<String>,

    /// When the data of a deleted repository will be purged (erased permanently).
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub purge_at: Option<Timestamp>,

    /// Whether the PersistentVolume is kept if its PVC or its namespace is deleted.
    /// On, Off, or Pending until the PVC is bound.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub volume_protection: Option<VolumeProtection>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema, PartialEq, Serialize)]
pub struct Endpoint {
    /// The host name or IP address.
    pub host: String,
    /// The TCP port.
    pub port: i32,
}

#[derive(Clone, Debug, Deserialize, JsonSchema, PartialEq, Serialize)]
pub struct ScheduleKey {
    /// The BorgBackupSchedule, as NAMESPACE/NAME.
    pub schedule: String,
    /// The schedule's SSH public key.
    pub key: String,
    /// Full for a schedule in the repository's own namespace, and AppendOnly for a schedule in any other.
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

    /// `None` if the condition is missing or unknown.
    pub fn truth_of(&self, kind: &str) -> Option<bool> {
        self.condition(kind).filter(|found| found.status != "Unknown").map(|found| found.status == "True")
    }

    /// Whether `borg init` has not run yet. `None` while the operator cannot reach the server.
    pub fn is_empty(&self) -> Option<bool> {
        let lacks_config = self.damage().is_some_and(|damage| damage.reason == Reason::ConfigMissing);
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

/// The state of a repository in one word.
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

#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct OffsiteFigures {
    /// The ID of the newest checkpoint.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_checkpoint: Option<String>,

    /// When the newest checkpoint was made.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub last_checkpoint_time: Option<Timestamp>,

    /// The ID of the checkpoint that the volume was restored from.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub restored_from: Option<String>,
    /// The lock that is in force. Absent until the copier has tested the bucket.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub protection: Option<Protection>,

    /// Until when all of the newest checkpoint is locked. The copier renews the locks for as long as it runs.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub locked_until: Option<Timestamp>,
}
