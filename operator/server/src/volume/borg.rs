//! Borg as the server itself runs it, and its locks.

use std::{
    io,
    path::Path,
    process::{Command, Stdio},
};

use borg_job::container::runtime_dir;
use borg_storage::format::{
    config::Config,
    locks::{self, Holder},
};
use rustix::process::{Pid, test_kill_process};

/// With this in its locks, borg recognises this pod's own dead ones, and takes those of other pods for live.
pub fn host_id() -> String {
    rustix::system::uname().nodename().to_string_lossy().into_owned()
}

pub fn command(subcommand: &str) -> Command {
    let mut borg = Command::new("borg");
    borg.arg(subcommand).env("BORG_HOST_ID", host_id()).env("BORG_BASE_DIR", runtime_dir());
    borg.env_remove("SSH_ORIGINAL_COMMAND").stdin(Stdio::null()).stdout(Stdio::null());
    borg
}

/// Borg makes the change, under its own lock, because the same file holds the repokey. Returns whether it could.
pub fn configure(repository: &Path, name: &str, value: &str) -> bool {
    let mut borg = command("config");
    borg.arg(repository).args([name, value]).stderr(Stdio::null()).status().is_ok_and(|status| status.success())
}

/// Sizes the segments to the volume, and lifts the limits that an imported repository had on its old disk: the
/// server's own take their place. While a client holds the lock this fails, and the next session tries again.
pub fn fit(repository: &Path, config: &Config, segment_bytes: u64) {
    for (name, value) in [("max_segment_size", segment_bytes), ("additional_free_space", 0), ("storage_quota", 0)] {
        if ![value.to_string(), String::new()].contains(&config.get(name)) {
            configure(repository, name, &value.to_string());
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Lock {
    Free,
    Held,
    /// Left by a process of this pod. The next borg clears it.
    Abandoned,
    /// In another host's name, so that no borg ever clears it.
    Foreign,
}

pub fn lock(repository: &Path) -> io::Result<Lock> {
    let (own, foreign): (Vec<Holder>, Vec<Holder>) =
        locks::holders(repository)?.into_iter().partition(|holder| holder.host == host_id());
    let is_alive = |holder: &Holder| Pid::from_raw(holder.pid.max(0)).is_some_and(|pid| test_kill_process(pid).is_ok());
    Ok(match (own.is_empty(), foreign.is_empty()) {
        _ if own.iter().any(is_alive) => Lock::Held,
        (_, false) => Lock::Foreign,
        (false, true) => Lock::Abandoned,
        (true, true) => Lock::Free,
    })
}
