//! Which schedules' keys a repository accepts. Both controllers use this, and neither uses the other.

mod admission;

pub use admission::*;
