//! Runs borg commands for the server's own use, and inspects borg's locks.

use std::{
    ffi::OsStr,
    io,
    path::Path,
    process::{Command, Stdio},
};

use anyhow::{Context, Result, ensure};
use borg_job::container::KEEP_FREED_MEMORY;
use borg_storage::format::{
    config::Config,
    locks::{self, Holder},
};
use rustix::process::{Pid, test_kill_process};

use super::Volume;

/// Borg writes this ID into its locks. It can then detect stale locks from this pod, and assumes that locks from other
/// pods are still in use.
pub fn host_id() -> String {
    rustix::system::uname().nodename().to_string_lossy().into_owned()
}

/// Borg's self-test takes a quarter of its start, and is of no use where nothing is encrypted or chunked.
pub fn program(name: impl AsRef<OsStr>) -> Command {
    let mut borg = Command::new(name);
    borg.env("BORG_SELFTEST", "disabled").envs(KEEP_FREED_MEMORY);
    borg
}

pub fn command(volume: &Volume, subcommand: &str) -> Command {
    let mut borg = program("borg");
    borg.arg(subcommand).env("BORG_HOST_ID", host_id()).env("BORG_BASE_DIR", volume.runtime(""));
    borg.env_remove("SSH_ORIGINAL_COMMAND").stdin(Stdio::null()).stdout(Stdio::null());
    borg
}

/// Changes one setting, and returns whether that worked. It uses `borg config`, which takes borg's lock, because the
/// same file holds the repokey.
pub fn configure(volume: &Volume, name: &str, value: &str) -> bool {
    let mut borg = command(volume, "config");
    borg.arg(&volume.repository).args([name, value]).stderr(Stdio::null()).status().is_ok_and(|status| status.success())
}

/// Fails, with borg's own words, unless borg can open the repository in `directory`.
pub fn ensure_borg_opens(volume: &Volume, directory: &Path) -> Result<()> {
    let opened = command(volume, "config").arg(directory).arg("id").output().context("cannot start borg")?;
    let complaint = String::from_utf8_lossy(&opened.stderr);
    // A traceback ends with the error, and then with facts about the platform.
    let cause = complaint.split("\n\nPlatform:").next().and_then(|error| error.trim().lines().next_back());
    ensure!(
        opened.status.success(),
        "borg cannot open this repository, so nothing was imported: {}",
        cause.unwrap_or_default()
    );
    Ok(())
}

/// Sets the segment size to suit the volume, and removes the limits that an imported repository had on its old disk,
/// because the server sets its own. This fails while a client holds the lock, and the next session tries again.
pub fn fit(volume: &Volume, config: &Config, segment_bytes: u64) {
    for (name, value) in [("max_segment_size", segment_bytes), ("additional_free_space", 0), ("storage_quota", 0)] {
        if ![value.to_string(), String::new()].contains(&config.get(name)) {
            configure(volume, name, &value.to_string());
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Lock {
    Free,
    Held,
    /// Left by a dead process of this pod. The next borg command clears it.
    Abandoned,
    /// Held in another host's name, so borg never clears it.
    Foreign,
}

pub fn lock(volume: &Volume) -> io::Result<Lock> {
    let (own, foreign): (Vec<Holder>, Vec<Holder>) =
        locks::holders(&volume.repository)?.into_iter().partition(|holder| holder.host == host_id());
    let is_alive = |holder: &Holder| Pid::from_raw(holder.pid.max(0)).is_some_and(|pid| test_kill_process(pid).is_ok());
    Ok(match (own.is_empty(), foreign.is_empty()) {
        _ if own.iter().any(is_alive) => Lock::Held,
        (_, false) => Lock::Foreign,
        (false, true) => Lock::Abandoned,
        (true, true) => Lock::Free,
    })
}
