//! The user's side of ssh: their identities, and the command line that borg runs.

mod command;
mod identity;

pub use command::{
    SshOption, arguments, command_line, identity_options, pinned_options, tunnel_option, tunnelled_options,
};
pub use identity::{Identity, choose_identity, local_identities};
