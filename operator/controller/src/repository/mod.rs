//! The controller of BorgBackupRepositories.

pub mod apply;
pub mod decide;
pub mod observe;
pub mod report;
