//! The archives of one schedule: their names, which of them is restored, and which are kept.

pub mod choice;
pub(crate) mod links;
pub(crate) mod loss;
mod memory;
pub mod name;
pub mod retention;
pub mod series;
pub(crate) mod session;
