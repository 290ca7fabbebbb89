//! Labels, annotations, and the names that follow from a resource's name. Users store all of these, so none changes.

mod commands;
pub mod gitops;
mod metadata;
mod repository;
mod schedule;

pub use commands::allow_root_command;
pub use metadata::*;
pub use repository::{DATA_DIR, NameError, RepositoryId, USER, validate_name};
pub use schedule::{PARTIAL_SUFFIX, ScheduleId};
