//! What any controller needs. Nothing here reads a repository or a schedule.

pub mod apply;
pub mod cache;
pub mod conditions;
pub mod events;
pub mod metrics;
pub mod queue;
pub mod readiness;
pub mod refusal;

/// The name under which the operator writes and reports.
const MANAGER: &str = "borg-operator";
