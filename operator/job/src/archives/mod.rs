//! The archives of one schedule: their names, and which of them are kept.

pub mod choice;
pub mod loss;
pub mod memory;
pub mod name;
pub mod retention;
pub mod series;
