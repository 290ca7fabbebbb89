//! Reaches a repository's server through the API server.

pub mod keys;
pub mod offsite;
pub mod resize;
pub mod serving;
pub mod ssh;
pub mod tunnel;
pub mod undeletion;
pub mod upkeep;
