//! What any controller needs. Nothing here knows a repository or a schedule.

pub mod conditions;
pub mod events;
pub mod metrics;
pub mod queue;
pub mod refusal;
