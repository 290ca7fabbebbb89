//! The user's machine: its files, its ssh keys, and the programs that are installed on it.

pub mod cache;
pub mod credentials;
pub mod files;
pub mod identity;
pub mod key_input;
pub mod kit;
pub mod ssh_config;
pub mod tools;
pub mod tree;
