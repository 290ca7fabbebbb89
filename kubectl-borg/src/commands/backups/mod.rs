//! The commands that back up inside the cluster, and read those backups.

pub mod archives;
pub mod cat;
pub mod coverage;
pub mod diff;
pub mod find;
pub mod ls;
pub mod protect;
pub mod recover;
pub mod restore;
pub mod schedule;
