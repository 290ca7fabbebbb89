//! The input and the output of every decision: the objects that were observed, and writes as plain values.

mod objects;
mod step;
mod write;

pub use objects::RepositoryObjects;
pub use step::{Action, Step};
pub use write::{Object, Write, merge_patch};
