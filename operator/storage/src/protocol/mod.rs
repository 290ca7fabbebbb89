//! What the plugin and `borg-server upkeep` send each other.

pub mod channel;
pub mod inventory;
pub mod task;
pub mod upkeep;
