//! The parts that any controller needs. Nothing here reads a BorgBackupRepository or a BorgBackupSchedule.

pub mod apply;
pub mod cache;
pub mod conditions;
pub mod events;
pub mod failed_write;
pub mod jobs;
pub mod metrics;
pub mod mount_failures;
pub mod queue;
pub mod readiness;

/// The operator's name as a field manager and as the source of events.
const MANAGER: &str = "borg-operator";
