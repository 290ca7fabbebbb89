//! The `BorgBackupSchedule` resource, and the pods that back up and restore.

mod cron;
mod definition;
mod id;
pub mod order;
pub mod passphrase;
pub mod passphrase_copy;
pub mod placement;
pub mod remedy;
pub mod runner;
mod spec;
mod status;
mod stored;

pub use cron::{Timetable, TimetableError};
pub use definition::definition;
pub use id::ScheduleId;
pub use spec::{BorgBackupSchedule, Cache, Destination, Retention, ScheduleSpec, SecretKey, Source};
pub use status::{ARCHIVES_HELD, BACKED_UP, HeldArchive, Phase, Run, ScheduleStatus};
pub use stored::StoredSchedule;
