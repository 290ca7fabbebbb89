//! What the plugin, the operator and the server agree on. Each folder uses only those above it, and only `client`
//! talks to a cluster.
//!
//! - [`values`]: sizes, periods, cron lines, ssh keys, passphrases and safe text, without any Kubernetes type
//! - [`names`]: labels, annotations, and the names of the objects that a resource owns
//! - [`api`]: the two resources, with their spec, status and schema
//! - [`contract`]: what the operator, the plugin, the server and the Jobs send each other
//! - [`workloads`]: the PVCs, pods and Jobs that the plugin and the operator both make
//! - [`plan`]: the objects that were observed, and writes as plain values
//! - [`deletion`]: the state machine of delete, undelete and purge, and its records
//! - `client`: reads and writes against the API server

pub mod api;
#[cfg(feature = "client")]
pub mod client;
pub mod contract;
pub mod deletion;
pub mod names;
pub mod plan;
pub mod values;
pub mod workloads;

mod released;
#[doc(hidden)]
pub use released::*;
