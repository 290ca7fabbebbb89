//! The `BorgBackupSchedule` resource.

mod child_settings;
mod definition;
mod source;
mod spec;
mod status;
mod stored;

pub use child_settings::ChildSettings;
pub use definition::definition;
pub use source::{DumpVolume, Method, Objects, Source};
pub use spec::{BorgBackupSchedule, Cache, Destination, Drill, Ping, Purpose, ScheduleSpec, SecretKey, UrlSecretKey};
pub use status::{
    ARCHIVES_HELD, ARCHIVES_VANISHED, BACKED_UP, DESTINATION_DELETED, DrillResult, LastBackup, Phase, RESTORABLE, Run,
    ScheduleStatus, SelectedClaim, UNSEEN,
};
pub use stored::StoredSchedule;
