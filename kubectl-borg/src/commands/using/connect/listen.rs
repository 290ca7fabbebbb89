//! `connect --port`, for clients that run their own ssh.

use std::{net::Ipv4Addr, time::Duration};

use anyhow::{Context, Result, anyhow};
use borg_contract::{
    names::{RepositoryId, USER},
    values::keys::Key,
};
use tokio::net::{TcpListener, TcpStream};

use crate::{cluster::Cluster, server::tunnel::Tunnel, terminal::output};

/// Runs until it is killed. Each connection looks up the pod again, so a pod restart only breaks open connections.
pub async fn run(cluster: &Cluster, id: &RepositoryId, host_key: &Key, port: u16, patience: Duration) -> Result<()> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await;
    let listener = listener.map_err(|error| {
        anyhow!("cannot listen on port {port}: {error}. Choose another port, or pass --port 0 to get a free one.")
    })?;
    let port = listener.local_addr()?.port();
    output::result(&format!("ssh://{USER}@localhost:{port}{}", id.path()))?;
    output::note(&format!(
        "Listening on 127.0.0.1:{port}. Press Ctrl-C to stop. The host key's fingerprint is {}, and its line for \
         known_hosts is:\n[localhost]:{port} {}",
        host_key.fingerprint(),
        host_key.bare()
    ));
    loop {
        let (client, _) = listener.accept().await.context("cannot accept a connection")?;
        let (cluster, id) = (cluster.clone(), id.clone());
        tokio::spawn(async move {
            if let Err(error) = serve(&cluster, &id, client, patience).await {
                output::error(&error);
            }
        });
    }
}

async fn serve(cluster: &Cluster, id: &RepositoryId, mut client: TcpStream, patience: Duration) -> Result<()> {
    client.set_nodelay(true)?;
    let (input, output) = client.split();
    Tunnel::to_ssh(cluster, id, None, patience).await?.carry(input, output).await
}
