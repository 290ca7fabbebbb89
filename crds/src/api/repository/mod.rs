//! The `BorgBackupRepository` resource.

mod definition;
mod offsite;
mod spec;
mod status;
mod stored;

pub use definition::{DEFINITION_NAME, definition};
pub use offsite::{AuthoritySecretKey, ObjectLock, OffsiteFigures, OffsiteSpec, RestorePolicy, SecretName};
pub use spec::{
    BorgBackupRepository, ClaimPolicy, DeletionPolicy, PodSettings, RepositorySpec, ResourcePolicy, RestrictedKey,
    ServiceSettings, ServiceType,
};
pub use status::{Endpoint, RepositoryStatus, ScheduleKey, State, VolumeProtection, condition, reason};
pub use stored::StoredRepository;
