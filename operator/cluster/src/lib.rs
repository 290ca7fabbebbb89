//! What the operator and the plugin both do with a cluster.
//!
//! Each folder uses only the folders that are listed above it, and only `client` talks to a cluster.
//!
//! - [`workloads`]: the PVCs, Secrets, pods and Jobs that both create or read
//! - [`plan`]: a repository's observed objects, and planned API writes as plain values
//! - [`deletion`]: the state machine for delete, undelete and purge, and the annotations that store its state
//! - [`client`]: reads and writes against the API server

pub mod client;
pub mod deletion;
pub mod plan;
pub mod workloads;
