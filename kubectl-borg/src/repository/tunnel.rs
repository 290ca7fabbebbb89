//! ssh's `ProxyCommand`. Configurations printed by `client-config` call it, so its command line must not change.

use std::{
    io,
    os::fd::{AsFd, BorrowedFd, OwnedFd},
    time::Duration,
};

use anyhow::Result;
use clap::Args;
use tokio::net::unix::pipe;

use crate::{cluster::ConnectionFlags, server::tunnel};

/// Long enough for a pod to drain and its replacement to start.
const PATIENCE: Duration = Duration::from_secs(90);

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
        match (
            pipe::Receiver::from_owned_fd(widened(io::stdin().as_fd())?),
            pipe::Sender::from_owned_fd(widened(io::stdout().as_fd())?),
        ) {
            (Ok(input), Ok(output)) => tunnel.carry(input, output).await,
            (Ok(input), Err(_)) => tunnel.carry(input, tokio::io::stdout()).await,
            (Err(_), Ok(output)) => tunnel.carry(tokio::io::stdin(), output).await,
            (Err(_), Err(_)) => tunnel.carry(tokio::io::stdin(), tokio::io::stdout()).await,
        }
    }
}

/// Enlarges the pipe, so that ssh and the tunnel wait for each other less often. A failure only costs speed.
fn widened(pipe: BorrowedFd<'_>) -> io::Result<OwnedFd> {
    #[cfg(target_os = "linux")]
    let _ = rustix::pipe::fcntl_setpipe_size(pipe, 1 << 20);
    pipe.try_clone_to_owned()
}
