//! A Borg 1.x repository as files, and its two kinds of copy. Each folder uses only the folders that are listed above it.
//!
//! - [`format`]: reads borg's config, segments, index and locks, which needs no passphrase
//! - [`checkpoint`]: a repository as of one commit, which both kinds of copy keep and give back
//! - [`export`]: copies a repository between the server and a directory, and keeps its earlier states there
//! - [`offsite`]: keeps checkpoints in a bucket

pub mod checkpoint;
pub mod export;
pub mod format;
pub mod offsite;
pub mod parallel;
