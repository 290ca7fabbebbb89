//! The controller of BorgBackupSchedules. A Kubernetes CronJob starts the runs, so they continue without the operator.
//!
//! [`observe`] reads the objects, [`decide`] turns them into writes, [`apply`] sends those, and [`report`] makes the
//! status, the events and the metrics.

mod apply;
pub mod decide;
pub mod observe;
pub mod report;
#[cfg(test)]
mod tests;

pub use apply::reconcile;
