//! The commands that connect borg to a repository.

pub mod client_config;
pub mod connect;
pub mod tunnel;
