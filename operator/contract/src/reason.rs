//! The reasons that the plugin acts on.

pub const CLAIM_DELETED: &str = "ClaimDeleted";
pub const REPOSITORY_MISSING: &str = "RepositoryMissing";
pub const CONFIG_MISSING: &str = "ConfigMissing";
pub const COMMIT_LOST: &str = "CommitLost";
pub const SEGMENTS_DAMAGED: &str = "SegmentsDamaged";
pub const HISTORY_LOST: &str = "HistoryLost";
pub const SERVER_TOO_OLD: &str = "ServerTooOld";
pub const CLAIM_UNBOUND: &str = "ClaimUnbound";
pub const HOST_KEY_MISSING: &str = "HostKeyMissing";
pub const INVALID_SPEC: &str = "InvalidSpec";
pub const NAME_CLASH: &str = "NameClash";
pub const WRITE_REFUSED: &str = "WriteRefused";
pub const SECRET_MISSING: &str = "SecretMissing";
pub const SHRINK_REFUSED: &str = "ShrinkRefused";
pub const EXPANSION_REFUSED: &str = "ExpansionRefused";
pub const EXPANSION_STUCK: &str = "ExpansionStuck";
pub const QUOTA_ONLY: &str = "QuotaOnly";
pub const ADDRESS_PENDING: &str = "AddressPending";

/// Whether this reason of the condition `Resizing` needs user action.
pub fn is_failed_resize(reason: &str) -> bool {
    [SHRINK_REFUSED, EXPANSION_REFUSED, EXPANSION_STUCK].contains(&reason)
}
