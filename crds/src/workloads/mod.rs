//! Builds the PVCs, pods and Jobs that the plugin and the operator both make, and reads their progress.

pub mod claims;
pub mod job;
pub mod placement;
pub mod pods;
pub mod progress;
