//! What the plugin, the operator and the server agree on: the resources, the marks on their children, and the rules
//! of deletion. Everything outside [`client`] is pure.

pub mod claims;
#[cfg(feature = "client")]
pub mod client;
pub mod definition;
pub mod deployment;
pub mod gitops;
pub mod keys;
pub mod lifecycle;
pub mod marks;
pub mod period;
pub mod pods;
pub mod records;
pub mod repository;
pub mod schedule;
pub mod server;
pub mod size;
pub mod snapshot;
pub mod text;
pub mod write;
