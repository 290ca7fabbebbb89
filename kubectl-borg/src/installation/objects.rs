//! The installed objects in the cluster.

use anyhow::{Result, bail};
use borg_crds::{client, names::gitops};
use k8s_openapi::api::apps::v1::Deployment;
use kube::api::DeleteParams;

use super::Manifest;
use crate::cluster::{ApiError, Cluster, OPERATOR, USUAL_NAMESPACE, change::DryRun, operator_namespace};

/// Where the operator is or is to go, and its Deployment if it has one.
pub async fn locate(cluster: &Cluster, named: Option<&str>) -> Result<(String, Option<Deployment>)> {
    let home = operator_namespace(cluster).await?;
    if let Some((home, other)) = home.as_deref().zip(named).filter(|(home, other)| home != other) {
        bail!("the operator is installed in {home}, and one serves the whole cluster. Leave out -n {other}.");
    }
    let namespace = home.unwrap_or_else(|| named.unwrap_or(USUAL_NAMESPACE).to_owned());
    let operator: Option<Deployment> = cluster.call(client::named(&cluster.client, &namespace, OPERATOR)).await?;
    if let Some(tool) = operator.as_ref().and_then(gitops::manager) {
        bail!("{tool} manages the operator, and would undo this. Make the change through {tool}.");
    }
    Ok((namespace, operator))
}

/// Returns whether it was there.
pub async fn remove(cluster: &Cluster, manifest: &Manifest, dry_run: DryRun) -> Result<bool, ApiError> {
    let is_there = exists(cluster, manifest).await?;
    if is_there && dry_run != DryRun::Client {
        // The Deployment then lasts as long as its pod.
        let params = if manifest.kind() == "Deployment" { DeleteParams::foreground() } else { DeleteParams::default() };
        let params = DeleteParams { dry_run: dry_run == DryRun::Server, ..params };
        cluster.call(manifest.api(&cluster.client).delete(manifest.name(), &params)).await?;
    }
    Ok(is_there)
}

pub async fn exists(cluster: &Cluster, manifest: &Manifest) -> Result<bool, ApiError> {
    match cluster.call(manifest.api(&cluster.client).get_opt(manifest.name())).await {
        Err(ApiError::NoDefinition) => Ok(false),
        found => Ok(found?.is_some()),
    }
}
