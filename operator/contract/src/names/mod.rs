//! The names of repositories and schedules, and the names derived from them. Clusters store them, so none may change.

mod commands;
mod repository;
mod schedule;

pub use commands::allow_root_command;
pub use repository::{DATA_DIR, NameError, RESTORE_FROM, RepositoryId, USER, validate_name};
pub use schedule::{ARCHIVE_TIME, LIVE_SUFFIX, PARTIAL_SUFFIX, ScheduleId, restored_claim};
