//! The two custom resources. `crds.yaml` and the reference pages are generated from these types and their comments.

pub mod definition;
pub mod repository;
pub mod schedule;
