//! The commands that install, remove and inspect the operator and the plugin.

pub mod completion;
pub mod install;
pub mod uninstall;
pub mod version;
