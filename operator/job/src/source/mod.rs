//! The source of a run, which its application goes on using.

pub mod database;
pub mod sqlite;
pub mod survey;
