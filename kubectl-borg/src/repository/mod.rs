//! The commands on repositories, one module each. The last group is what several of them share.

pub mod add_key;
pub mod check;
pub mod client_config;
pub mod compact;
pub mod connect;
pub mod create;
pub mod delete;
pub mod export;
pub mod import;
pub mod keys;
pub mod list;
pub mod purge;
pub mod remove_key;
pub mod resize;
pub mod rollback;
pub mod status;
pub mod tunnel;
pub mod undelete;
pub mod unlock;

mod key_edit;
pub mod key_input;
mod listen;
mod refusal;
pub mod summary;
