//! Process 1 of the server's pod.

mod http;
pub mod sshd;
mod status;
pub mod supervisor;
mod upgrade;
