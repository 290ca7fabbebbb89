//! The contract between the operator and `borg-server`: ports, mounts, the Secret's files and `/status`.
//!
//! Users may pin the server's image, so each side ignores what it does not know.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{
    names::RepositoryId,
    notice::RolledBack,
    problem::Problem,
    space::UsedSpace,
    values::{
        keys::{self, Access, AuthorizedLine, Grant},
        size::Size,
    },
    version::ReportedCare,
};

pub const CONTAINER: &str = "server";
pub const SERVICE_PORT: u16 = 22;
pub const SSH_PORT: u16 = 2222;
pub const HTTP_PORT: u16 = 8080;
/// Accepts an HTTP Upgrade to [`UPGRADE_PROTOCOL`], and then hands the connection to sshd.
pub const UPGRADE_PORT: u16 = 8022;
pub const UPGRADE_PROTOCOL: &str = "borg-ssh";

/// Where the Secret is mounted.
pub const SECRET_DIR: &str = "/etc/borg-server";
/// Where an empty, writable directory is mounted.
pub const SCRATCH_DIR: &str = "/tmp";

/// Holds the pod's uid. Any pod can reach `/status`, but only someone who may read this pod can give its uid in the query
/// parameter `pod`, without which the answer says nothing about the bucket.
pub const POD_UID_VARIABLE: &str = "BORG_SERVER_POD_UID";
pub const AUTHORIZED_KEYS_FILE: &str = "authorized_keys";
/// The keys of schedules. They have their own file, because users who edit the other keys cannot always see them.
pub const SCHEDULE_KEYS_FILE: &str = "schedule_keys";
pub const HOST_KEY_FILE: &str = "ssh_host_key";
pub const SETTINGS_FILE: &str = "settings.json";
/// The server names its namespace in the commands that it suggests to a Borg client.
pub const NAMESPACE_FILE: &str = "namespace";

/// Begins the last line that `borg-server` prints when it fails.
pub const FAILURE_MARK: &str = "borg-server: ";

/// The ssh command that only prints the version of the server's borg.
pub const VERSION_REQUEST: &str = "borg --version serve";

/// The ssh command that keeps the repository for the other sessions of its connection, until its input ends. The server
/// prints the line [`TURN_GRANTED`] once they have it.
pub const TURN_REQUEST: &str = "take-turn";
pub const TURN_GRANTED: &str = "granted";

/// The ssh command by which a Job says that an archive lacks data. The server cannot see that without the passphrase.
pub const LOSS_REPORT: &str = "report-loss";

/// The error that a Borg 2 client gets.
pub const BORG_2_REFUSAL: &str =
    "Borg 2 uses a different repository format and protocol from the Borg 1.4 on this server. Use Borg 1.2 or 1.4.";

/// The settings that the operator passes to a running server through the Secret.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Settings {
    /// The most space that the repository may use, even if the disk has more.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub storage_bytes: Option<u64>,
    /// A line that every client is shown.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub notice: Option<String>,
}

/// The answer to `GET /status`.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ServerStatus {
    pub version: String,
    /// See [`keys::KeyList::digest`].
    pub keys_digest: String,
    pub schedule_keys_digest: String,
    /// When each accepted key last started a session, by fingerprint.
    pub keys_last_used: BTreeMap<String, Timestamp>,
    /// The public half of the key that sshd presents.
    pub host_key: String,
    pub settings: Settings,
    /// The number of running `borg serve` sessions and maintenance commands.
    pub sessions: u32,
    /// Whether borg's lock is held in the name of a process that is not running here.
    pub stale_lock: bool,
    /// Whether `borg init` has run.
    pub initialized: bool,
    pub repository_id: Option<String>,
    pub last_write: Option<Timestamp>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_rollback: Option<RolledBack>,
    /// Without what the default undo window keeps, because that gives way to backups.
    pub used_bytes: u64,
    /// The part of `used_bytes` that rollbacks and repairs have set aside.
    pub set_aside_bytes: u64,
    /// The part of `used_bytes` that no archive needs any more, and that a compaction frees.
    pub deleted_bytes: u64,
    /// The part of `used_bytes` that a running or a failed backup has written. The next write frees the latter.
    pub unfinished_bytes: u64,
    /// The space that the repository may use: `storage`, or what the disk allows if that is less.
    pub quota_bytes: u64,
    /// Whether a backup has hit the quota, or the next one will.
    pub full: bool,
    pub disk_bytes: u64,
    pub disk_free_bytes: u64,

    /// Whether an export or an off-site copy was ever started. `None` if that is not known.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub exported: Option<bool>,
    #[serde(flatten)]
    pub care: ReportedCare,
}

impl ServerStatus {
    /// Whether the volume is empty only because it has not been filled from its bucket yet.
    pub fn awaits_restore(&self) -> bool {
        self.care.gate().is_ok_and(|care| care.offsite.awaits_restore)
    }

    /// `used_bytes` and its share of the quota, as in `1.2Gi (12%)`. The rest of the volume is reserved for Borg's own work.
    pub fn describe_usage(&self, used_bytes: u64) -> String {
        let share = if self.full { 100 } else { u128::from(used_bytes) * 100 / u128::from(self.quota_bytes.max(1)) };
        format!("{} ({}%)", Size(used_bytes).approximate(), share.min(100))
    }

    pub fn used_space(&self) -> UsedSpace {
        let safeguards = self.care.gate().ok().map(|care| care.safeguards);
        let undo_bytes = safeguards.map_or(0, |status| status.undo_bytes.saturating_sub(status.yielding_bytes));
        let others = [self.set_aside_bytes, self.deleted_bytes, self.unfinished_bytes, undo_bytes];
        UsedSpace {
            quota_bytes: self.quota_bytes.saturating_sub(self.set_aside_bytes),
            storage_bytes: self.settings.storage_bytes,
            archive_bytes: others.into_iter().fold(self.used_bytes, u64::saturating_sub),
            deleted_bytes: self.deleted_bytes,
            set_aside_bytes: self.set_aside_bytes,
            undo_bytes,
            has_undo_window: safeguards.is_some_and(|status| status.settings.window().is_some()),
        }
    }

    /// `None` unless the repository is full.
    pub fn lack_of_space(&self) -> Option<Problem> {
        self.full.then(|| self.used_space().problem())
    }

    /// Whether the disk under the volume can already hold `size`, as with provisioners that do not enforce sizes.
    pub fn disk_can_hold(&self, size: Size) -> bool {
        self.disk_bytes >= size.0
    }
}

pub fn status_path(pod_uid: &str) -> String {
    format!("/status?pod={pod_uid}")
}

/// Renders `authorized_keys`. It uses only parsed key data and a validated name, so users cannot inject text.
pub fn authorized_keys(repository: &RepositoryId, grants: &[Grant]) -> String {
    let line = |Grant { key, access, expires }: &Grant| {
        let expiry = expires.map(|time| format!("expiry-time=\"{}\",", time.strftime("%Y%m%d%H%M%SZ")));
        format!(
            "restrict,{}command=\"borg-server session --key {} -- borg serve --restrict-to-repository {}{}\" {}\n",
            expiry.unwrap_or_default(),
            key.fingerprint(),
            repository.path(),
            if *access == Access::AppendOnly { " --append-only" } else { "" },
            key.bare()
        )
    };
    grants.iter().map(line).collect()
}

/// The grants in a file that [`authorized_keys`] rendered.
pub fn authorized_grants(file: &str) -> Vec<Grant> {
    file.lines().filter_map(|line| Some(AuthorizedLine::parse(line).ok()?.grant)).collect()
}

/// The digest of the grants in `file`. Invalid lines are hashed too, so a file that has one never looks correct.
pub fn authorized_keys_digest(file: &str) -> String {
    let canonical = |line: &str| AuthorizedLine::parse(line).map_or_else(|_| line.to_owned(), |l| l.grant.canonical());
    keys::digest(file.lines().map(canonical))
}

/// The public half of a private key that sshd can use as its host key.
pub fn public_host_key(private: &[u8]) -> Option<String> {
    let key = ssh_key::PrivateKey::from_openssh(private).ok().filter(|key| !key.is_encrypted())?;
    ssh_key::PublicKey::from(key.public_key().key_data().clone()).to_openssh().ok()
}
