//! The Jobs that the plugin runs or follows: restores, prunes and a schedule's runs.

mod access;
mod log;
mod slot;

pub use access::Access;
pub use log::{JobLog, PodRefused};
pub use slot::{JobFailed, JobSlot};
