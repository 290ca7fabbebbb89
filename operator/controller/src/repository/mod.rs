//! The controller of BorgBackupRepositories.
//!
//! [`observe`] reads the objects, [`decide`] turns them into writes, [`apply`] sends those, and [`report`] makes the
//! status, the events and the metrics.

mod apply;
pub mod decide;
pub mod observe;
pub mod report;

pub use apply::reconcile;
