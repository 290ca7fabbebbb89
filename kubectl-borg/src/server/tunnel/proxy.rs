//! The transport through `pods/proxy`. It bypasses the kubelet and the container runtime, and has no framing.

use std::future;

use anyhow::{Result, bail};
use borg_contract::server::{HTTP_PORT, ServerStatus, UPGRADE_PORT, UPGRADE_PROTOCOL, status_path};
use borg_crds::names::MetadataExt;
use http::{
    Request, StatusCode,
    header::{CONNECTION, UPGRADE},
    request::Builder,
};
use hyper_util::rt::TokioIo;
use k8s_openapi::api::core::v1::Pod;
use kube::client::Body;
use tokio::time::timeout;

use super::{ANSWER_TIMEOUT, Tunnel};
use crate::cluster::{ApiError, Cluster};

/// A permanent error: retrying does not help.
#[derive(Debug, thiserror::Error)]
#[error(
    "the API server cannot reach the server's pod: {0}. Use --transport port-forward, or allow traffic from the \
    API server to the pod's ports 8022 and 8080."
)]
pub struct Unreachable(String);

pub async fn open(cluster: &Cluster, pod: &str) -> Result<Tunnel> {
    let request = get(cluster, pod, UPGRADE_PORT, "/").header(CONNECTION, "Upgrade").header(UPGRADE, UPGRADE_PROTOCOL);
    let sending = cluster.call(cluster.client.send(request.body(Body::empty())?));
    let response =
        timeout(ANSWER_TIMEOUT, sending).await.map_err(|_| Unreachable("the request timed out".to_owned()))??;
    match response.status() {
        StatusCode::SWITCHING_PROTOCOLS => {}
        StatusCode::FORBIDDEN => {
            bail!(ApiError::Forbidden(format!("you cannot get resource \"pods/proxy\" in {}", cluster.namespace)))
        }
        StatusCode::NOT_FOUND => bail!(ApiError::Refused(format!("the pod {pod} does not exist"))),
        status => bail!(Unreachable(format!("the response was {status}"))),
    }
    let stream = Box::new(TokioIo::new(hyper::upgrade::on(response).await?));
    Ok(Tunnel { stream, complaint: Box::pin(future::ready(None)) })
}

pub async fn server_status(cluster: &Cluster, pod: &Pod) -> Result<ServerStatus> {
    let request = get(cluster, pod.name_str(), HTTP_PORT, &status_path(pod.uid_str()));
    Ok(cluster.call(cluster.client.request(request.body(Vec::new())?)).await?)
}

fn get(cluster: &Cluster, pod: &str, port: u16, path: &str) -> Builder {
    Request::get(format!("/api/v1/namespaces/{}/pods/{pod}:{port}/proxy{path}", cluster.namespace))
}
