//! The user's side of ssh: their identities, and the command line that borg runs.

mod command;
mod identity;

pub use command::remote_shell;
pub use identity::{Identity, choose_identity, local_identities};
