//! ssh's `ProxyCommand`. Configurations printed by `client-config` call it, so its command line must not change.

use std::{
    env, fs, io,
    os::fd::{AsFd, BorrowedFd, OwnedFd},
    time::Duration,
};

use anyhow::Result;
use clap::Args;
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::unix::pipe,
    signal::unix::{SignalKind, signal},
};
use tokio_util::io::InspectReader;

use crate::{
    cluster::ConnectionFlags,
    server::{tunnel, tunnel::SUGGESTS_PROXY},
};

/// Long enough for a pod to drain and its replacement to start.
const PATIENCE: Duration = Duration::from_secs(90);
const LARGE_UPLOAD_BYTES: u64 = 256 << 20;
const FASTER_WAY: &str = "Large uploads are faster with `kubectl borg connect --transport proxy`. To keep the default \
    without this note, pass `--transport port-forward`.\n";

#[derive(Args)]
pub struct Tunnel {
    name: String,
    /// The pod to try first
    #[arg(long)]
    pod: Option<String>,
}

impl Tunnel {
    pub async fn run(self, connection: &ConnectionFlags) -> Result<()> {
        let cluster = connection.connect().await?;
        let id = cluster.repository(&self.name)?;
        let tunnel = tunnel::Tunnel::to_ssh(&cluster, &id, self.pod.as_deref(), PATIENCE).await?;
        // Tokio's own standard streams copy every byte through another thread.
        let input: Box<dyn AsyncRead + Unpin> = match pipe::Receiver::from_owned_fd(widened(io::stdin().as_fd())?) {
            Ok(pipe) => Box::new(pipe),
            Err(_) => Box::new(tokio::io::stdin()),
        };
        let output: Box<dyn AsyncWrite + Unpin> = match pipe::Sender::from_owned_fd(widened(io::stdout().as_fd())?) {
            Ok(pipe) => Box::new(pipe),
            Err(_) => Box::new(tokio::io::stdout()),
        };
        if env::var_os(SUGGESTS_PROXY).is_none() || cluster.pinned.transport.is_some() {
            return tunnel.carry(input, output).await;
        }
        // ssh ends its ProxyCommand with this signal.
        let (mut hangup, mut uploaded) = (signal(SignalKind::hangup())?, 0);
        let input = InspectReader::new(input, |bytes| uploaded += bytes.len() as u64);
        let outcome = tokio::select! { outcome = tunnel.carry(input, output) => outcome, _ = hangup.recv() => Ok(()) };
        if uploaded >= LARGE_UPLOAD_BYTES {
            // Standard error leads to borg, which has stopped reading it.
            let _ = fs::write("/dev/tty", FASTER_WAY);
        }
        outcome
    }
}

/// Enlarges the pipe, so that ssh and the tunnel wait for each other less often. A failure only costs speed.
fn widened(pipe: BorrowedFd<'_>) -> io::Result<OwnedFd> {
    #[cfg(target_os = "linux")]
    let _ = rustix::pipe::fcntl_setpipe_size(pipe, 1 << 20);
    pipe.try_clone_to_owned()
}
