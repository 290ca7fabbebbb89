//! The default transport. It needs only the permission to port-forward.

use anyhow::{Context, Result};
use k8s_openapi::api::core::v1::Pod;
use kube::api::Portforwarder;

use super::Tunnel;
use crate::cluster::Cluster;

pub async fn open(cluster: &Cluster, pod: &str, port: u16) -> Result<Tunnel> {
    let mut forwarder = cluster.call(cluster.api::<Pod>().portforward(pod, &[port])).await?;
    let ends = forwarder.take_stream(port).zip(forwarder.take_error(port));
    let (stream, complaint) = ends.context("the port-forward has no stream")?;
    let forwarder = Forwarder(forwarder);
    let complaint = Box::pin(async move {
        let _forwarder = forwarder;
        complaint.await
    });
    Ok(Tunnel { stream: Box::new(stream), complaint })
}

struct Forwarder(Portforwarder);

impl Drop for Forwarder {
    fn drop(&mut self) {
        self.0.abort();
    }
}
