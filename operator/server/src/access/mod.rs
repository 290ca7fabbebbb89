//! Who is using the repository, and who is waiting for it.

pub mod queue;
pub mod sessions;
