//! The `BorgBackupSchedule` resource.

mod definition;
mod source;
mod spec;
mod status;
mod stored;

pub use definition::definition;
pub use source::{DumpVolume, Method, Source};
pub use spec::{BorgBackupSchedule, Cache, Destination, Drill, Ping, Purpose, ScheduleSpec, SecretKey, UrlSecretKey};
pub use status::{
    ARCHIVES_HELD, ARCHIVES_VANISHED, BACKED_UP, DrillResult, Phase, RESTORABLE, Run, ScheduleStatus, SelectedClaim,
};
pub use stored::StoredSchedule;
