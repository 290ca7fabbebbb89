//! The `BorgBackupRepository` resource.

mod definition;
mod spec;
mod status;
mod stored;

pub use definition::{DEFINITION_NAME, definition};
pub use spec::{
    BorgBackupRepository, ClaimPolicy, DeletionPolicy, PodSettings, RepositorySpec, ResourcePolicy, RestrictedKey,
    ServiceSettings, ServiceType, key_list,
};
pub use status::{Endpoint, OffsiteFigures, RepositoryStatus, ScheduleKey, State, VolumeProtection, condition};
pub use stored::StoredRepository;
