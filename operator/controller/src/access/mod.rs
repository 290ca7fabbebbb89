//! Which schedules' keys a repository accepts. Both controllers use this, and neither uses the other.

mod admission;
mod ssh_keys;

pub use admission::*;
pub use ssh_keys::{host_key, new_key, secret_file};
