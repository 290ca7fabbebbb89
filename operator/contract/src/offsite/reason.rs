//! The reasons of the condition `Offsite` that other code acts on.

pub const STARTING: &str = "Starting";
pub const RESTART_PENDING: &str = "RestartPending";
pub const RESTORING: &str = "Restoring";
pub const STARTED_EMPTY: &str = "StartedEmpty";
pub const SERVER_TOO_OLD: &str = "ServerTooOld";
pub const CREDENTIALS_MISSING: &str = "CredentialsMissing";
pub const CREDENTIALS_REFUSED: &str = "CredentialsRefused";
pub const ACCESS_DENIED: &str = "AccessDenied";
pub const BUCKET_MISSING: &str = "BucketMissing";
pub const WRONG_REGION: &str = "WrongRegion";
pub const CANNOT_LOCK: &str = "CannotLock";
pub const UNTRUSTED_CERTIFICATE: &str = "UntrustedCertificate";
pub const WRONG_CLOCK: &str = "WrongClock";
pub const BUCKET_UNSUITABLE: &str = "BucketUnsuitable";
pub const BUCKET_UNAVAILABLE: &str = "BucketUnavailable";
pub const OBJECT_DAMAGED: &str = "ObjectDamaged";
pub const PREFIX_IN_USE: &str = "PrefixInUse";
pub const UNENCRYPTED: &str = "Unencrypted";
pub const CHOICE_NEEDED: &str = "ChoiceNeeded";
pub const VOLUME_TOO_SMALL: &str = "VolumeTooSmall";
pub const REPOSITORY_DAMAGED: &str = "RepositoryDamaged";
pub const COPY_FAILED: &str = "CopyFailed";
pub const COPIER_DOWN: &str = "CopierDown";
pub const BUCKET_CHANGED: &str = "BucketChanged";
pub const LAGGING: &str = "Lagging";

/// Every reason with which the condition can be false.
pub const OF_TROUBLE: [&str; 22] = [
    RESTART_PENDING,
    SERVER_TOO_OLD,
    CREDENTIALS_MISSING,
    CREDENTIALS_REFUSED,
    ACCESS_DENIED,
    BUCKET_MISSING,
    WRONG_REGION,
    CANNOT_LOCK,
    UNTRUSTED_CERTIFICATE,
    WRONG_CLOCK,
    BUCKET_UNSUITABLE,
    BUCKET_UNAVAILABLE,
    OBJECT_DAMAGED,
    PREFIX_IN_USE,
    UNENCRYPTED,
    CHOICE_NEEDED,
    VOLUME_TOO_SMALL,
    REPOSITORY_DAMAGED,
    COPY_FAILED,
    COPIER_DOWN,
    BUCKET_CHANGED,
    LAGGING,
];

/// `text` as one of [`OF_TROUBLE`]. A reason from a later release counts as [`COPY_FAILED`].
pub fn known(text: &str) -> &'static str {
    OF_TROUBLE.into_iter().find(|known| *known == text).unwrap_or(COPY_FAILED)
}
