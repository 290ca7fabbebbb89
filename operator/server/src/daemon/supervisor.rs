//! Process 1: owns the volume, keeps sshd and the timers running, and lets sessions finish before it exits.

use std::{
    fs,
    fs::{File, TryLockError},
    io::ErrorKind,
    time::Duration,
};

use anyhow::{Context, Result, bail};
use borg_contract::server::UPGRADE_PORT;
use borg_storage::format::{disk::unless_missing, locks};
use rustix::process::{Pid, Signal, WaitOptions, getpid, kill_process, set_child_subreaper, wait};
use tokio::{
    signal::unix::{self, SignalKind},
    sync::watch,
    time::{interval, sleep},
};
use tracing::{info, warn};

use super::{
    copier,
    http::{self, Phase},
    lease::Lease,
    sshd::{self, Sshd},
    timers, upgrade,
};
use crate::{
    access::{queue, sessions},
    history,
    volume::{Volume, layout, leftovers::REPAIR_DIRECTORY},
};

/// How often the server checks the Secret for a new host key and for revoked client keys.
const SECRET_CHECK: Duration = Duration::from_secs(2);

#[tokio::main(flavor = "current_thread")]
pub async fn run(volume: &Volume) -> Result<()> {
    tracing_subscriber::fmt().json().with_writer(std::io::stderr).init();
    let (phase, phases) = watch::channel(Phase::Starting);
    tokio::select! {
        failure = http::serve(volume.clone(), phases) => failure.context("cannot serve HTTP requests"),
        outcome = supervise(volume, &phase) => outcome,
    }
}

async fn supervise(volume: &Volume, phase: &watch::Sender<Phase>) -> Result<()> {
    let mut termination = unix::signal(SignalKind::terminate())?;
    let mut child_exits = unix::signal(SignalKind::child())?;
    // Sessions become our children when sshd exits, also in a pod where we are not process 1.
    set_child_subreaper(Some(getpid()))?;

    let (_lock, lease) = tokio::select! {
        owned = own_volume(volume) => owned?,
        _ = termination.recv() => return Ok(()),
    };
    prepare(volume)?;
    let mut host_key = volume.host_key()?;
    let program = Sshd::configure(volume)?;
    let upgrades = http::listen(UPGRADE_PORT).await.context("cannot listen for `--transport proxy` connections")?;
    let sshd = program.listen()?;
    while !sshd::pid_file(volume).exists() {
        ensure_running(sshd)?;
        sleep(Duration::from_millis(10)).await;
    }
    info!(repository = %volume.repository.display(), "serving");

    let mut upgrading = Box::pin(upgrade::serve(&upgrades, &program));
    let mut answering = Box::pin(copier::serve(volume));
    let mut timing = Box::pin(timers::run(volume));
    let mut checks = interval(SECRET_CHECK);
    loop {
        phase.send_replace(Phase::Serving { host_key: host_key.clone() });
        tokio::select! {
            _ = termination.recv() => break,
            never = &mut upgrading => match never {},
            never = &mut answering => match never {},
            never = &mut timing => match never {},
            _ = child_exits.recv() => ensure_running(sshd)?,
            _ = checks.tick() => {
                end_revoked_sessions(volume);
                if let Some(changed) = volume.host_key().ok().filter(|key| *key != host_key) {
                    info!("the host key has changed");
                    kill_process(sshd, Signal::HUP)?;
                    host_key = changed;
                }
            }
        }
    }

    drop(timing);
    drop(answering);
    drop(upgrading);
    drop(upgrades);
    phase.send_replace(Phase::Draining);
    // Without it, a chore that is waiting would only begin, and be finished by the next server.
    let _ = fs::write(sessions::draining_marker(volume), "");
    info!("shutting down; waiting for running sessions to finish");
    kill_process(sshd, Signal::TERM)?;
    // Maintenance tasks start through `pods/exec` and are not child processes, so check the registered sessions too.
    while reap().is_some() || !sessions::running(volume)?.is_empty() {
        end_revoked_sessions(volume);
        sleep(Duration::from_millis(100)).await;
    }
    lease.map(Lease::release).transpose().context("cannot release the lease on the volume")?;
    Ok(())
}

fn end_revoked_sessions(volume: &Volume) {
    if let Err(error) = sessions::end_revoked(volume) {
        warn!(%error, "cannot check for sessions whose key was revoked");
    }
}

/// Waits until no other server uses the volume. A replacement pod can start while the old pod drains, even with the
/// Recreate strategy.
async fn own_volume(volume: &Volume) -> Result<(File, Option<Lease>)> {
    let lock = lock_volume(volume).await?;
    match Lease::acquire(volume.root(), &lock).await {
        // Only the first lease needs any space, and users need the server to free some.
        Err(error) if matches!(error.kind(), ErrorKind::StorageFull | ErrorKind::QuotaExceeded) => {
            warn!(%error, "cannot create the lease, so only flock keeps another server off the volume");
            Ok((lock, None))
        }
        lease => Ok((lock, Some(lease.context("cannot take the lease on the volume")?))),
    }
}

async fn lock_volume(volume: &Volume) -> Result<File> {
    let path = volume.lock_file();
    layout::check_access(volume.root())?;
    layout::check_access(&path)?;
    let file = File::options().append(true).create(true).open(&path);
    let file = file.with_context(|| format!("cannot open {}", path.display()))?;
    let mut has_waited = false;
    loop {
        match file.try_lock() {
            Ok(()) => return Ok(file),
            Err(TryLockError::WouldBlock) if has_waited => {}
            Err(TryLockError::WouldBlock) => info!("waiting for another server pod to release the volume"),
            Err(TryLockError::Error(error)) => {
                bail!("the volume cannot be locked ({error}). Use a StorageClass that supports flock.")
            }
        }
        has_waited = true;
        sleep(Duration::from_millis(200)).await;
    }
}

/// Call this only while holding the volume's lock and its lease, because it clears locks that another server could be using.
fn prepare(volume: &Volume) -> Result<()> {
    layout::link_existing_repository(volume.root(), &volume.repository)?;
    layout::check_access(&volume.repository)?;
    layout::check_access(&volume.repository.join("config"))?;
    if locks::clear(&volume.repository).context("cannot clear borg's locks")? {
        warn!("cleared the locks that an earlier server pod left in the repository");
    }
    unless_missing(fs::remove_dir_all(volume.runtime("")))?;
    for directory in [sessions::directory(volume), queue::directory(volume)] {
        fs::create_dir_all(directory).context("cannot create the runtime directory")?;
    }
    // The server must start on a full or damaged volume too, because users need it to fix the problem.
    let _ = fs::remove_dir_all(volume.own(REPAIR_DIRECTORY));
    if let Err(error) = history::observe(volume, &[]) {
        warn!(error = format!("{error:#}"), "cannot update the history");
    }
    Ok(())
}

fn ensure_running(sshd: Pid) -> Result<()> {
    if reap().is_none_or(|ended| ended.contains(&sshd)) {
        bail!("sshd has exited. The pod's log shows the reason.");
    }
    Ok(())
}

/// Reaps the child processes that have exited. `None` means that no child process is left.
fn reap() -> Option<Vec<Pid>> {
    let mut ended = Vec::new();
    while let Some((pid, _)) = wait(WaitOptions::NOHANG).ok()? {
        ended.push(pid);
    }
    Some(ended)
}
