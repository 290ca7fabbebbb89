//! The Jobs that the plugin runs or follows: restores, prunes, drills, the reading of archives, and a schedule's runs.

mod access;
mod log;
mod reader;
mod slot;

pub use access::Access;
pub use log::{JobLog, PodRefused};
pub use reader::{Reader, each_line};
pub use slot::{JobFailed, JobSlot};
