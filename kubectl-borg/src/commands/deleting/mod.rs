//! The commands that delete a repository, and take that back.

pub mod delete;
pub mod purge;
pub mod undelete;
