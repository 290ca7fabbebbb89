//! One module for each thing that a Job can be asked to do, and the two parts of a backup.

pub mod authenticate;
pub mod backup;
mod create;
pub mod extract;
pub mod lookup;
pub mod prune;
mod selection;
