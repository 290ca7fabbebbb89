//! Fills a PVC that names a BorgBackupSchedule in `spec.dataSourceRef`, as a volume populator.
//!
//! One Job looks up the archive. A second Job restores it into a staging PVC, whose volume is then handed over to the
//! user's PVC. That PVC therefore binds only when its data is complete.
//!
//! [`observe`] reads the objects, [`decide`] chooses the next write or says what it waits for, and [`apply`] sends the
//! writes and reports through events, because a PVC has no status of ours.

mod apply;
mod decide;
mod objects;
mod observe;
#[cfg(test)]
mod tests;

pub use apply::reconcile;
