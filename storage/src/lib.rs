//! A borg 1.x repository as files, for the server and the plugin: what they tell without a key, and how they are copied.

pub mod config;
pub mod copy;
pub mod disk;
pub mod entries;
pub mod hints;
pub mod index;
pub mod locks;
pub mod manifest;
pub mod segments;
pub mod upkeep;
pub mod wire;
