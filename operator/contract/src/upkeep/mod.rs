//! What the plugin and `borg-server upkeep` send each other.

pub mod channel;
pub mod inventory;
pub mod outcome;
pub mod task;
