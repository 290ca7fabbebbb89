//! Reads and copies the files of a Borg 1.x repository, for the server and the plugin. Each folder uses only the
//! folders that are listed above it.
//!
//! - [`format`]: reads borg's config, segments, index and locks, which needs no passphrase
//! - [`protocol`]: the messages between the plugin and the server
//! - [`copy`]: copies a repository to a directory or a bucket, and keeps its earlier states there

pub mod copy;
pub mod format;
pub mod protocol;
