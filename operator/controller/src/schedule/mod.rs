//! The controller of BorgBackupSchedules.

pub mod apply;
pub mod decide;
pub mod observe;
pub mod report;
#[cfg(test)]
mod tests;
