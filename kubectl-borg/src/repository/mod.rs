//! The repository commands, one module each. The second group of modules holds the code that they share.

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
pub mod offsite;
pub mod purge;
pub mod remove_key;
pub mod repair;
pub mod resize;
pub mod rollback;
pub mod set;
pub mod status;
pub mod tunnel;
pub mod undelete;
pub mod unlock;
pub mod verify;

mod exposure;
mod key_edit;
pub mod key_input;
mod listen;
mod refusal;
pub mod safeguards;
pub mod summary;

use crate::cluster::ConnectionFlags;

/// Like `Cluster::command`, for messages that are written before there is a connection to the cluster.
fn command_line(connection: &ConnectionFlags, verb: &str, name: &str) -> String {
    let flags = connection.arguments();
    let quoted = flags.iter().map(|word| shlex::try_quote(word).unwrap_or_default());
    quoted.fold(format!("kubectl borg {verb} {name}"), |line, word| format!("{line} {word}"))
}
