//! The commands that look after a repository, and copy it.

pub mod check;
pub mod compact;
pub mod doctor;
pub mod export;
pub mod import;
pub mod offsite;
pub mod repair;
pub mod rollback;
pub mod unlock;
pub mod verify;
