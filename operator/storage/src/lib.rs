//! A Borg 1.x repository as files, for the server and the plugin. Each folder uses only those above it.
//!
//! - [`format`]: what the config, the segments, the index and the locks tell without a key
//! - [`protocol`]: the messages between the plugin and the server
//! - [`copy`]: copying a repository, and the earlier states that an export keeps

pub mod copy;
pub mod format;
pub mod protocol;

mod released;
#[doc(hidden)]
pub use released::*;
