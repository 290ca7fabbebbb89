//! The `BorgBackupSchedule` resource.

mod definition;
mod spec;
mod status;
mod stored;

pub use definition::definition;
pub use spec::{
    BorgBackupSchedule, Cache, ChangeDetection, Destination, DumpVolume, Purpose, Retention, ScheduleSpec, SecretKey,
    Source,
};
pub use status::{ARCHIVES_HELD, BACKED_UP, HeldArchive, Phase, Run, ScheduleStatus};
pub use stored::StoredSchedule;
