//! Runs Borg, and turns its output and its exit code into types.

pub mod client;
pub mod difference;
pub mod failure;
pub mod finding;
pub mod item;
pub mod log;
mod turn;
