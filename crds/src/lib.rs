//! The code that the plugin, the operator and the server share.
//!
//! Each folder depends only on the folders listed above it, and only `client` talks to a cluster.
//!
//! - [`values`]: parsers for sizes, durations, cron schedules, ssh keys and passphrases, with no Kubernetes types
//! - [`names`]: labels, annotations, and the names of the objects that belong to a repository or a schedule
//! - [`api`]: the BorgBackupRepository and BorgBackupSchedule resources, with their spec, status and CRD schema
//! - [`contract`]: the data that the operator, the plugin, the server and the Jobs send each other
//! - [`workloads`]: the PVCs, pods and Jobs that both the plugin and the operator create
//! - [`plan`]: a repository's observed objects, and planned API writes as plain values
//! - [`deletion`]: the state machine for delete, undelete and purge, and the annotations that store its state
//! - `client`: reads and writes against the API server (only with the `client` feature)

pub mod api;
#[cfg(feature = "client")]
pub mod client;
pub mod contract;
pub mod deletion;
pub mod names;
pub mod plan;
pub mod values;
pub mod workloads;
