//! One module for each task that a Job can be asked to do. `capture` and `create` are parts of `backup`.

pub mod authenticate;
pub mod backup;
pub mod before_restore;
mod capture;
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
