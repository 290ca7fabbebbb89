//! The two custom resources. `crds.yaml` and the reference pages are generated from these types and their comments.
//!
//! Each folder uses only the folders that are listed above it.
//!
//! - [`names`]: the labels and annotations, and the metadata of a resource's children
//! - [`repository`]: the spec, status and schema of a BorgBackupRepository
//! - [`schedule`]: those of a BorgBackupSchedule

mod lenient;
pub mod names;
pub mod repository;
pub mod schedule;
mod schema;

pub use lenient::Lenient;

/// The source of `crds.yaml`.
pub fn definitions() -> [serde_json::Value; 2] {
    [repository::definition(), schedule::definition()]
}
