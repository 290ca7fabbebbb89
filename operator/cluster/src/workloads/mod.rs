//! Builds the PVCs, pods and Jobs that both the plugin and the operator create, and reads their progress.

pub mod claims;
pub mod coverage;
pub mod description;
pub mod drill;
pub mod filling;
pub mod job;
pub mod limits;
pub mod mounts;
pub mod passphrase_copy;
pub mod placement;
pub mod pods;
pub mod progress;
pub mod restoring;
pub mod selection;
