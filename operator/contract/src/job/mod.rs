//! The interface of `borg-server job`: the Job's creator passes in a request, and reads a report when the Job ends.

pub mod answer;
mod choice;
pub mod description;
pub mod doubt;
pub mod kept;
pub mod objects;
mod pod;
pub mod reading;
mod report;
mod request;
mod rules;

pub use choice::{ArchiveChoice, ExtractRequest, RestoreWish};
pub use pod::*;
pub use report::{HeldArchive, HoldCause, Holds, JobReport};
pub use request::{BackupRequest, ChangeDetection, JobRequest};
pub use rules::{Drills, HOLD, Retention, Rules};
