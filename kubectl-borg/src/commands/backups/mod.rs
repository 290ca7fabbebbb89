//! The commands that back up inside the cluster, and read those backups.

pub mod archives;
pub mod cat;
pub mod coverage;
pub mod ls;
pub mod restore;
pub mod schedule;
