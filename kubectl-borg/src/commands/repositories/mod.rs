//! The commands that create, show and change repositories.

pub mod create;
pub mod list;
pub mod resize;
pub mod set;
pub mod status;
