//! Accepts the copier's connection, and starts a process to answer it. Whatever goes wrong there leaves sshd running.

use std::{
    convert::Infallible,
    env, fs, future, io,
    os::{fd::OwnedFd, unix::process::CommandExt},
    process::Command,
    time::Duration,
};

use borg_contract::offsite::LINK_DIR;
use borg_storage::format::disk::unless_missing;
use rustix::process::{Pid, Signal, kill_process_group};
use tokio::{net::UnixListener, time::sleep};
use tracing::warn;

use crate::volume::{Volume, offsite};

/// The process that answers a copier. Dropping this ends it, together with any borg that it has started.
struct Answering<'a>(Pid, &'a Volume);

impl Drop for Answering<'_> {
    fn drop(&mut self) {
        // Its id may belong to a session by now, unless it still holds its lock.
        if offsite::is_copier_connected(self.1) {
            let _ = kill_process_group(self.0, Signal::KILL);
        }
    }
}

pub async fn serve(volume: &Volume) -> Infallible {
    while volume.in_pod(LINK_DIR).exists() {
        let Err(error) = accept(volume).await;
        warn!(%error, "cannot answer the copier");
        sleep(Duration::from_secs(5)).await;
    }
    future::pending().await
}

async fn accept(volume: &Volume) -> io::Result<Infallible> {
    unless_missing(fs::remove_file(offsite::socket(volume)))?;
    let listener = UnixListener::bind(offsite::socket(volume))?;
    let mut answering = None;
    loop {
        let connection = listener.accept().await?.0.into_std()?;
        connection.set_nonblocking(false)?;
        drop(answering.take());
        let mut command = Command::new(env::current_exe()?);
        command.arg("answer-copier").arg("--repository").arg(&volume.repository).process_group(0);
        command.stdin(OwnedFd::from(connection.try_clone()?)).stdout(OwnedFd::from(connection));
        answering = Some(Answering(Pid::from_child(&command.spawn()?), volume));
    }
}
