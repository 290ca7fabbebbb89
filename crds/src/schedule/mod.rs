//! The `BorgBackupSchedule` resource, and the pods that back up and restore.

mod cron;
mod definition;
mod id;
pub mod order;
pub mod placement;
pub mod runner;
mod spec;
mod status;
mod stored;

pub use cron::{Timetable, TimetableError};
pub use definition::definition;
pub use id::ScheduleId;
pub use spec::{BorgBackupSchedule, Cache, Destination, Retention, ScheduleSpec, SecretKey, Source};
pub use status::{Phase, Run, ScheduleStatus};
pub use stored::StoredSchedule;
