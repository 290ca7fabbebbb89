//! `borg-server` serves one Borg repository and never has its passphrase. Each folder uses only the folders that are
//! listed above it.
//!
//! - [`volume`]: the volume's directories, the settings and the clock as one value; the layout and the space
//! - `access`: who is using the repository, and who is waiting for it
//! - [`integrity`]: what is known about damage, as one pure state machine
//! - `history`: the stored record of commits and of that state; rollbacks and the undo window
//! - [`upkeep`]: maintenance (compact, check, verify, repair, unlock, rollback, import, export), started through
//!   `pods/exec` or by a timer, and the writes that the copier asks for
//! - [`session`]: one ssh connection; sshd runs this as the forced command of every key
//! - [`copier`]: the second container of the pod, which keeps the off-site copy
//! - [`daemon`]: process 1 of the pod, which runs sshd and the timers, and answers HTTP requests
//!
//! Backups and restores run in separate pods with the same image. `borg-server job` hands them to [`borg_job`].

mod access;
pub mod copier;
pub mod daemon;
mod history;
pub mod integrity;
mod poll;
pub mod session;
pub mod upkeep;
pub mod volume;
