//! Labels, annotations, and the metadata of a resource's children. All are stored in clusters, so none may change.

pub mod gitops;
mod metadata;
mod schedule;

pub use metadata::*;
pub use schedule::ScheduleMarks;
