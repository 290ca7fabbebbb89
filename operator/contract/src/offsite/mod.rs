//! What the operator tells the copier through the server's Secret, and what the server reports about the off-site copy.

mod advice;
mod protection;
mod spec;
mod verdict;

use jiff::Timestamp;
pub use protection::Protection;
use serde::{Deserialize, Serialize};
pub use spec::{AuthoritySecretKey, ObjectLock, OffsiteSpec, RestorePolicy, SecretName};
pub use verdict::account_missing;

use crate::{reason::Reason, values::period::Period};

pub const COPIER_CONTAINER: &str = "copier";
/// A file in the server's Secret.
pub const OFFSITE_FILE: &str = "offsite.json";
/// An empty directory that the server and the copier share, for their socket.
pub const LINK_DIR: &str = "/run/borg-copier";
/// Only the copier mounts these two.
pub const CREDENTIALS_DIR: &str = "/etc/borg-copier/credentials";
pub const AUTHORITY_DIR: &str = "/etc/borg-copier/authority";
pub const AUTHORITY_FILE: &str = "ca.crt";
/// The key of a proxy's `USER:PASSWORD` among the credentials.
pub const PROXY_USER: &str = "PROXY_USER";

/// The content of [`OFFSITE_FILE`]. It holds no credentials.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct OffsiteSettings {
    pub version: u32,
    pub spec: OffsiteSpec,
    /// These three are the values of the BorgBackupRepository's annotations.
    pub sync: String,
    pub release: String,
    pub restore_from: Option<String>,
}

/// A server has this in its status also while there is no `spec.offsite`.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct OffsiteStatus {
    pub settings: Option<OffsiteSettings>,
    /// The SHA-256 of [`OFFSITE_FILE`].
    pub settings_digest: String,
    /// Whether the server refuses all clients, because the volume has to be filled from the bucket first.
    pub awaits_restore: bool,
    pub origin: Option<Origin>,
    pub copier: CopierState,
    pub is_empty: bool,
    /// Whether the newest checkpoint is of the repository as it is now.
    pub is_current: bool,
    /// The time of the oldest change that is in no checkpoint.
    pub behind_since: Option<Timestamp>,
    /// Whether the repository's key is in a file on a client, and so in no checkpoint.
    pub has_key_file: bool,
    pub report: CopierReport,
}

#[derive(Clone, Copy, Debug, Default, Deserialize, PartialEq, Serialize)]
pub enum CopierState {
    /// The pod has no copier, or one with other Secrets than the spec names.
    AwaitsRestart,
    Down,
    #[default]
    #[serde(other)]
    Running,
}

/// What `restore: IfEmpty` did with the volume.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Origin {
    pub url: String,
    pub endpoint: Option<String>,
    /// `None` if the prefix was empty, so that the repository started empty.
    pub checkpoint: Option<CheckpointSummary>,
    /// The ID of a later checkpoint that was passed over, because it is incomplete.
    pub skipped: Option<String>,
}

impl Origin {
    pub fn nothing_at(spec: &OffsiteSpec) -> Self {
        Self { url: spec.url.clone(), endpoint: spec.endpoint.clone(), ..Self::default() }
    }
}

/// What a person must know about an incomplete checkpoint that a restore has passed over.
pub fn describe_skipped(id: &str) -> String {
    format!(
        "There are later backups in the checkpoint {id}, which was not restored because it is of a damaged repository. \
         To get them, pass `--checkpoint {id}` to `offsite fetch` before you forget its volume."
    )
}

#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct CopierReport {
    /// See [`OffsiteSpec::access`].
    pub access: String,
    /// The rest of the report is about this URL.
    pub url: String,
    /// The digest of the settings with which the bucket last proved usable.
    pub proved: String,
    /// The digest of the settings with which the copier last finished all its work.
    pub finished: String,
    pub problem: Option<CopierProblem>,
    /// What a person should know, although the copy works. These are sentences.
    pub notes: Vec<String>,
    /// The bytes done and their total, during a copy or a restore.
    pub progress: Option<(u64, u64)>,
    /// The ID of the sub-prefix that this volume writes to.
    pub volume: String,
    pub checkpoints: u64,
    pub stored_bytes: u64,
    pub newest: Option<CheckpointSummary>,
    /// The last complete checkpoints before a loss, which stay until they are released.
    pub held: Vec<String>,
    /// The ID and the description of what someone else has done to this volume's objects, until it is released.
    pub intrusion: Option<(String, String)>,
    /// Identifies the state of the repository that the newest checkpoint is of.
    pub stamp: String,
    pub behind_since: Option<Timestamp>,
    pub has_short_locks: bool,
    /// Until when all of the newest checkpoint is locked.
    pub locked_until: Option<Timestamp>,
    /// `None` until the bucket has been tested.
    pub protection: Option<Protection>,
    /// The `keep` that is in force, which a restored repository may have from its original.
    pub keep: Option<Period>,
    /// Whether the repository is still the checkpoint that it was restored from, so that nothing is written yet.
    pub is_as_restored: bool,
    /// When the newest checkpoint was last downloaded and compared with its hashes.
    pub read_back_at: Option<Timestamp>,
    /// The damaged segments of the repository that the copier could not put back.
    pub unrepaired: Vec<u64>,
    /// The last time that `repair` had asked when the copier tried them.
    pub repair_asked_at: Option<Timestamp>,
}

#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct CheckpointSummary {
    pub id: String,
    pub time: Timestamp,
    pub complete: bool,
}

#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct CopierProblem {
    pub reason: Reason,
    /// The cause, as sentences.
    pub message: String,
    /// When the attempts began to fail.
    pub since: Timestamp,
    /// The digest of the settings that the last attempt had.
    pub settings_digest: String,
}

impl OffsiteStatus {
    /// The copier's problem, unless it was found with earlier settings.
    pub fn current_problem(&self) -> Option<&CopierProblem> {
        self.report.problem.as_ref().filter(|problem| problem.settings_digest == self.settings_digest)
    }

    /// `None` while it is not known. A server of 0.1.0 chooses no lock, and does not test whether it can be lifted.
    pub fn protection(&self) -> Option<Protection> {
        // What was found with earlier settings may be about another server.
        let is_refused = self.current_problem().is_some_and(|problem| problem.reason != Reason::BucketUnavailable);
        if is_refused && self.report.proved != self.settings_digest {
            return None;
        }
        let as_set = Protection { lock: self.settings.as_ref()?.spec.lock(), liftable: None };
        self.report.protection.or(self.report.newest.as_ref().map(|_| as_set))
    }

    pub fn lag_seconds(&self, now: Timestamp) -> i64 {
        self.behind_since.map_or(0, |since| now.duration_since(since).as_secs().max(0))
    }
}
