//! The interface of `borg-server job`: the Job's creator passes in a request, and reads a report when the Job ends.

pub mod answer;
mod choice;
pub mod description;
pub mod kept;
mod pod;
pub mod reading;
mod report;
mod request;

pub use choice::{ArchiveChoice, ExtractRequest};
pub use pod::*;
pub use report::{HeldArchive, Holds, JobReport};
pub use request::{BackupRequest, ChangeDetection, JobRequest, Retention};
