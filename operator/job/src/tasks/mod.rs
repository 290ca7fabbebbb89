//! One module for each task that a Job can be asked to do. `create` and `selection` are parts of `backup`.

pub mod authenticate;
pub mod backup;
mod create;
pub mod extract;
pub mod lookup;
pub mod prune;
mod selection;
