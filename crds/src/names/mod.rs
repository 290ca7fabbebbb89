//! Labels, annotations, and the names derived from a resource's name. All are stored in clusters, so none may change.

mod commands;
pub mod gitops;
mod metadata;
mod repository;
mod schedule;

pub use commands::allow_root_command;
pub use metadata::*;
pub use repository::{DATA_DIR, NameError, RepositoryId, USER, validate_name};
pub use schedule::{ARCHIVE_TIME, PARTIAL_SUFFIX, ScheduleId};
