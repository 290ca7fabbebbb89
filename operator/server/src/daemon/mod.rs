//! Process 1 of the server's pod.

mod copier;
mod http;
mod lease;
mod sshd;
mod status;
pub mod supervisor;
mod timers;
mod upgrade;
