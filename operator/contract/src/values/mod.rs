//! The values that users write, and how each is parsed and printed.

pub mod archive_path;
pub mod bucket;
pub mod compression;
pub mod cron;
pub mod keys;
pub mod passphrase;
pub mod period;
pub mod size;
pub mod text;
