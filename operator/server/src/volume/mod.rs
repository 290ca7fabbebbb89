//! The repository's volume and the mounted Secret: where things are, how much space is left, and who has written.

pub mod advice;
pub mod borg;
pub mod budget;
pub mod history;
pub mod layout;
pub mod leftovers;
pub mod offsite;
pub mod overview;
pub mod queue;
pub mod record_file;
pub mod repair;
pub mod secret;
pub mod sessions;
pub mod space;
pub mod timers;
pub mod usage;
