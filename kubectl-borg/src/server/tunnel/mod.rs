//! Connections to the server's pod through the API server, with no local port.

mod port_forward;
mod proxy;

use std::{pin::Pin, time::Duration};

use anyhow::{Context, Result, anyhow, bail};
use borg_cluster::{client, client::serving_pod};
use borg_contract::{
    names::RepositoryId,
    server::{HTTP_PORT, SSH_PORT, ServerStatus},
};
use borg_crds::names::MetadataExt;
use k8s_openapi::api::core::v1::Pod;
use tokio::{
    io::{self, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader},
    time::{Instant, sleep, timeout},
};

use crate::cluster::{ApiError, Cluster, Transport};

/// `connect` sets this variable if it runs on a terminal. It has become the user's command by the time of an upload.
pub const SUGGESTS_PROXY: &str = "KUBECTL_BORG_SUGGESTS_PROXY";
const BUFFER_BYTES: usize = 256 << 10;
const ANSWER_TIMEOUT: Duration = Duration::from_secs(5);

trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}

impl<S: AsyncRead + AsyncWrite + Send + Unpin> Stream for S {}

pub struct Tunnel {
    stream: Box<dyn Stream>,
    /// Resolves to the container runtime's error message, if any. Dropping this future closes the tunnel.
    complaint: Pin<Box<dyn Future<Output = Option<String>> + Send>>,
}

impl Tunnel {
    /// Connects to sshd, waiting up to `patience` for a restarting pod. Trying `likely_pod` first saves a request.
    pub async fn to_ssh(
        cluster: &Cluster,
        id: &RepositoryId,
        likely_pod: Option<&str>,
        patience: Duration,
    ) -> Result<Self> {
        let (started, transport) = (Instant::now(), Transport::of(cluster));
        if let Some(pod) = likely_pod
            && let Ok(tunnel) = Self::greeted(cluster, pod, transport).await
        {
            return Ok(tunnel);
        }
        loop {
            match async { Self::greeted(cluster, find_pod(cluster, id).await?.name_str(), transport).await }.await {
                Err(error) if is_transient(&error) && started.elapsed() < patience => {
                    sleep(Duration::from_millis(250)).await
                }
                outcome => return outcome,
            }
        }
    }

    /// Waits for sshd's greeting, because a port-forward opens even if the pod has stopped listening.
    async fn greeted(cluster: &Cluster, pod: &str, transport: Transport) -> Result<Self> {
        let Self { mut stream, complaint } = match transport {
            Transport::PortForward => port_forward::open(cluster, pod, SSH_PORT).await?,
            Transport::Proxy => proxy::open(cluster, pod).await?,
        };
        let mut greeting = [0; 4];
        let has_read = matches!(timeout(ANSWER_TIMEOUT, stream.read_exact(&mut greeting)).await, Ok(Ok(_)));
        if !has_read || &greeting != b"SSH-" {
            bail!("sshd did not answer through the {transport} connection.");
        }
        let (from_pod, to_pod) = io::split(stream);
        Ok(Self { stream: Box::new(io::join(b"SSH-".chain(from_pod), to_pod)), complaint })
    }

    /// Copies in both directions at once until either side closes. Copying them in turn could deadlock.
    pub async fn carry(self, input: impl AsyncRead + Unpin, mut output: impl AsyncWrite + Unpin) -> Result<()> {
        let (from_pod, mut to_pod) = io::split(self.stream);
        let up = async {
            // A failed write means that the pod's side has ended, which the other direction reports.
            let _ = io::copy_buf(&mut BufReader::with_capacity(BUFFER_BYTES, input), &mut to_pod).await;
            let _ = to_pod.shutdown().await;
            // Neither transport has a half-close, so this only gives the last bytes time to leave.
            sleep(ANSWER_TIMEOUT).await;
        };
        let down = async { io::copy_buf(&mut BufReader::with_capacity(BUFFER_BYTES, from_pod), &mut output).await };
        let has_pod_ended = tokio::select! { () = up => false, copied = down => copied.is_ok() };
        match timeout(Duration::from_millis(100), self.complaint).await.ok().flatten() {
            Some(complaint) if has_pod_ended => bail!("the tunnel broke: {complaint}"),
            _ => Ok(()),
        }
    }
}

async fn find_pod(cluster: &Cluster, id: &RepositoryId) -> Result<Pod> {
    let pods = cluster.call(client::pods(&cluster.client, id)).await?;
    let pod = serving_pod(&pods).cloned();
    pod.with_context(|| {
        format!("the repository {} has no running server. See `{}`.", id.name, cluster.command("status", &id.name))
    })
}

/// Asks the server directly. This works even if the operator cannot reach it or the BorgBackupRepository is deleted.
pub async fn server_status(cluster: &Cluster, id: &RepositoryId) -> Result<ServerStatus> {
    status_of_pod(cluster, &find_pod(cluster, id).await?).await
}

pub async fn status_of_pod(cluster: &Cluster, pod: &Pod) -> Result<ServerStatus> {
    let asking = async {
        if Transport::of(cluster) == Transport::Proxy {
            return proxy::server_status(cluster, pod).await;
        }
        let Tunnel { stream, complaint: _alive } = port_forward::open(cluster, pod.name_str(), HTTP_PORT).await?;
        Ok(client::server_status(stream, pod).await?)
    };
    timeout(ANSWER_TIMEOUT, asking).await.map_err(|_| anyhow!("the server did not answer a status request in time."))?
}

/// Fails unless sshd answers through `transport`.
pub async fn probe(cluster: &Cluster, id: &RepositoryId, transport: Transport) -> Result<()> {
    Tunnel::greeted(cluster, find_pod(cluster, id).await?.name_str(), transport).await.map(drop)
}

/// Fails early on a tunnel error that retrying cannot fix. Borg would bury that error under its own, or drop it.
pub async fn ensure_reachable(cluster: &Cluster, id: &RepositoryId) -> Result<()> {
    probe(cluster, id, Transport::of(cluster))
        .await
        .or_else(|error| if is_transient(&error) { Ok(()) } else { Err(error) })
}

/// Whether retrying may help: no pod is ready yet, or the ready pod has just been deleted.
fn is_transient(error: &anyhow::Error) -> bool {
    !error.is::<proxy::Unreachable>() && matches!(error.downcast_ref(), None | Some(ApiError::Refused(_)))
}
