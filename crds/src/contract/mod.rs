//! The data that the programs send each other. Their versions can differ, so each side ignores unknown fields.

pub mod description;
pub mod integrity;
pub mod job;
pub mod kept;
pub mod notice;
pub mod offsite;
pub mod passphrase_copy;
pub mod reading;
pub mod safeguards;
pub mod server;
