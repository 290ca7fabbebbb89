//! The commands that give and revoke access.

pub mod add_key;
pub mod list;
pub mod remove_key;
