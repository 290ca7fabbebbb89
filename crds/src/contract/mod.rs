//! What the programs send each other. They can be of different versions, so each side ignores what it does not know.

pub mod integrity;
pub mod job;
pub mod notice;
pub mod passphrase_copy;
pub mod server;
