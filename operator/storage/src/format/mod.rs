//! Reads the files of a Borg repository. None of this needs the passphrase.

pub mod config;
pub mod disk;
pub mod entries;
pub mod hints;
pub mod index;
mod integrity;
pub mod inventory;
pub mod listing;
pub mod locks;
pub mod manifest;
pub mod nonce;
pub mod salvage;
pub mod segments;
pub mod tee;
