//! One module for each task that a Job can be asked to do. `create` is a part of `backup`.

pub mod authenticate;
pub mod backup;
mod create;
pub mod drill;
pub mod extract;
mod large_files;
pub mod lookup;
mod milestones;
pub mod ping;
pub mod prune;
pub mod read;
pub mod repair;
