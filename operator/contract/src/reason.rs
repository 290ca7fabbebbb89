//! The reasons that one program gives and another acts on. A condition has a reason's name, so none may be renamed.

use serde::{Deserialize, Serialize};
use strum::{Display, EnumString, IntoStaticStr};

#[derive(Clone, Copy, Debug, Default, Deserialize, Display, EnumString, IntoStaticStr, PartialEq, Serialize)]
pub enum Reason {
    // Whether a repository or a schedule is ready
    Starting,
    Updating,
    InvalidSpec,
    NameClash,
    WriteRefused,
    SecretMissing,
    HostKeyMissing,
    ClaimDeleted,
    ClaimUnbound,
    ClaimMissing,
    ServerTooOld,

    // A repository's size and address
    OutOfSpace,
    ShrinkRefused,
    ExpansionRefused,
    ExpansionStuck,
    QuotaOnly,
    AddressPending,

    // Damage
    NotChecked,
    RepositoryMissing,
    ConfigMissing,
    CommitLost,
    SegmentsDamaged,
    IndexDamaged,
    DamageSuspected,
    ArchivesUnproven,
    ArchivesUnchecked,
    HistoryLost,
    VerifyFailed,

    // The undo window
    Undoable,
    EarlierSession,
    NoHardLinks,
    TooLittleRoom,
    CompactionFailed,
    CompactionOverdue,
    KeptDataDamaged,

    // An off-site copy that works
    Restoring,
    StartedEmpty,
    NothingToCopy,
    FirstCopy,
    Copying,
    Copied,
    Retrying,

    // An off-site copy in trouble
    RestartPending,
    CredentialsMissing,
    CredentialsRefused,
    AccessDenied,
    BucketMissing,
    WrongRegion,
    CannotLock,
    UntrustedCertificate,
    WrongClock,
    BucketUnsuitable,
    BucketUnavailable,
    BucketChanged,
    ObjectArchived,
    ObjectDamaged,
    PrefixInUse,
    Unencrypted,
    ChoiceNeeded,
    VolumeTooSmall,
    RepositoryDamaged,
    CopyFailed,
    CopierDown,
    Lagging,

    // A schedule
    AccessPending,
    CachePending,
    ClaimNotFilled,
    ClaimNotRestored,
    ClaimUnsuitable,
    NoClaimSelected,
    TooManyClaims,
    NoRunYet,
    NoArchive,
    RunNotStarting,
    RunFailed,
    LiveDatabase,

    // A session or a maintenance task
    IdleSession,
    /// Any other failure, and any reason that only a later release knows.
    #[default]
    #[serde(other)]
    Failed,
}

impl Reason {
    /// The reason that a condition names.
    pub fn of(name: &str) -> Self {
        name.parse().unwrap_or_default()
    }

    /// Whether this reason of the condition `Resizing` needs user action.
    pub fn is_failed_resize(self) -> bool {
        matches!(self, Self::ShrinkRefused | Self::ExpansionRefused | Self::ExpansionStuck)
    }

    /// A schedule that is stalled for such a reason can still read its archives.
    pub fn is_about_the_source(self) -> bool {
        matches!(
            self,
            Self::ClaimMissing
                | Self::ClaimNotFilled
                | Self::ClaimNotRestored
                | Self::ClaimUnsuitable
                | Self::NoClaimSelected
                | Self::TooManyClaims
        )
    }
}

impl PartialEq<Reason> for String {
    fn eq(&self, reason: &Reason) -> bool {
        self == <&str>::from(reason)
    }
}
