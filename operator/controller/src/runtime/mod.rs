//! What any controller needs. Nothing here reads a repository or a schedule.

pub mod apply;
pub mod cache;
pub mod conditions;
pub mod events;
pub mod failed_write;
pub mod metrics;
pub mod queue;
pub mod readiness;

/// The name under which the operator writes and reports.
const MANAGER: &str = "borg-operator";
