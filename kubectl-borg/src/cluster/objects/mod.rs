//! What the commands share that save a namespace's objects or bring them back.

pub mod account;
pub mod kinds;
