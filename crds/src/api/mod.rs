//! The two custom resources. `crds.yaml` and the reference pages are generated from these types and their comments.

mod lenient;
pub mod repository;
pub mod schedule;
mod schema;

pub use lenient::Lenient;

/// The source of `crds.yaml`.
pub fn definitions() -> [serde_json::Value; 2] {
    [repository::definition(), schedule::definition()]
}
