//! Connections to the server's pod through the API server: one port-forward each, with no local port.

use std::{pin::Pin, time::Duration};

use anyhow::{Context, Result, anyhow, bail};
use borg_crds::{
    client::{self, serving_pod},
    marks::Marks,
    repository::RepositoryId,
    server::{HTTP_PORT, SSH_PORT, ServerStatus},
};
use k8s_openapi::api::core::v1::Pod;
use kube::{Api, api::Portforwarder};
use tokio::{
    io::{self, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader, DuplexStream},
    time::{Instant, sleep, timeout},
};

use crate::cluster::{ApiError, Cluster};

const BUFFER_BYTES: usize = 64 << 10;
const ANSWER_TIMEOUT: Duration = Duration::from_secs(5);

pub struct Tunnel {
    stream: DuplexStream,
    /// Dropping this early would fail the forwarder when the runtime reports an error.
    complaint: Pin<Box<dyn Future<Output = Option<String>> + Send>>,
    forwarder: Portforwarder,
}

impl Tunnel {
    /// Reaches sshd, waiting up to `patience` for a pod that is restarting.
    pub async fn to_ssh(cluster: &Cluster, id: &RepositoryId, patience: Duration) -> Result<Self> {
        let started = Instant::now();
        loop {
            match Self::open(cluster, id, SSH_PORT).await {
                Err(error) if is_passing(&error) && started.elapsed() < patience => {
                    sleep(Duration::from_millis(250)).await
                }
                outcome => return outcome,
            }
        }
    }

    async fn open(cluster: &Cluster, id: &RepositoryId, port: u16) -> Result<Self> {
        let pods = cluster.call(client::pods(&cluster.client, id)).await?;
        let pod = serving_pod(&pods).with_context(|| {
            format!("{} has no running server. See `{}`.", id.name, cluster.command("status", &id.name))
        })?;
        let api: Api<Pod> = Api::namespaced(cluster.client.clone(), &id.namespace);
        let mut forwarder = cluster.call(api.portforward(pod.name_str(), &[port])).await?;
        let ends = forwarder.take_stream(port).zip(forwarder.take_error(port));
        let (stream, complaint) = ends.context("the port-forward has no stream")?;
        Ok(Self { stream, complaint: Box::pin(complaint), forwarder })
    }

    /// Copies both ways at once until either side ends. One after the other could deadlock.
    pub async fn carry(self, input: impl AsyncRead + Unpin, mut output: impl AsyncWrite + Unpin) -> Result<()> {
        let (from_pod, mut to_pod) = io::split(self.stream);
        let up = async {
            // A failed write means that the pod's side has ended, which the other direction reports.
            let _ = io::copy_buf(&mut BufReader::with_capacity(BUFFER_BYTES, input), &mut to_pod).await;
            let _ = to_pod.shutdown().await;
            // The protocol has no half-close, so this only gives the last bytes time to leave.
            sleep(ANSWER_TIMEOUT).await;
        };
        let down = async { io::copy_buf(&mut BufReader::with_capacity(BUFFER_BYTES, from_pod), &mut output).await };
        let has_pod_ended = tokio::select! { () = up => false, copied = down => copied.is_ok() };
        let complaint = timeout(Duration::from_millis(100), self.complaint).await.ok().flatten();
        self.forwarder.abort();
        match complaint {
            Some(complaint) if has_pod_ended => bail!("the tunnel broke: {complaint}"),
            _ => Ok(()),
        }
    }
}

/// Asks the server itself, which works where the operator cannot reach it and while the resource is gone.
pub async fn server_status(cluster: &Cluster, id: &RepositoryId) -> Result<ServerStatus> {
    let tunnel = Tunnel::open(cluster, id, HTTP_PORT).await?;
    let status = timeout(ANSWER_TIMEOUT, client::server_status(tunnel.stream)).await;
    tunnel.forwarder.abort();
    Ok(status.map_err(|_| anyhow!("the server did not answer in time"))??)
}

/// Fails if the user may not open tunnels. Borg would bury that message under its own, or drop it.
pub async fn expect_permission(cluster: &Cluster, id: &RepositoryId) -> Result<()> {
    match Tunnel::open(cluster, id, HTTP_PORT).await {
        Ok(tunnel) => tunnel.forwarder.abort(),
        Err(error) if is_passing(&error) => {}
        Err(error) => return Err(error),
    }
    Ok(())
}

/// Succeeds if sshd greets, and also if the user may not open a tunnel to find out.
pub async fn probe_ssh(cluster: &Cluster, id: &RepositoryId) -> Result<()> {
    let mut tunnel = match Tunnel::open(cluster, id, SSH_PORT).await {
        Err(error) if matches!(error.downcast_ref(), Some(ApiError::Forbidden(_))) => return Ok(()),
        opened => opened?,
    };
    let mut greeting = [0; 4];
    let has_read = matches!(timeout(ANSWER_TIMEOUT, tunnel.stream.read_exact(&mut greeting)).await, Ok(Ok(_)));
    tunnel.forwarder.abort();
    if !has_read || &greeting != b"SSH-" {
        bail!("the port-forward brings no greeting.");
    }
    Ok(())
}

/// No pod is ready, or the one that was has just gone.
fn is_passing(error: &anyhow::Error) -> bool {
    matches!(error.downcast_ref(), None | Some(ApiError::Refused(_)))
}
