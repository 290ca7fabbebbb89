//! Finds and removes the objects of an installation.

use anyhow::{Result, bail};
use borg_cluster::client;
use borg_crds::names::gitops;
use k8s_openapi::api::apps::v1::Deployment;
use kube::api::DeleteParams;

use super::Manifest;
use crate::cluster::{ApiError, Cluster, OPERATOR, USUAL_NAMESPACE, change::DryRun, operator_namespace};

/// Returns the namespace where the operator is or will be installed, and its Deployment if that exists.
pub async fn locate(cluster: &Cluster, named: Option<&str>) -> Result<(String, Option<Deployment>)> {
    let home = operator_namespace(cluster).await?;
    if let Some((home, other)) = home.as_deref().zip(named).filter(|(home, other)| home != other) {
        bail!(
            "the operator is already installed in the namespace {home}, and one operator serves the whole cluster. \
            Leave out `-n {other}`."
        );
    }
    let namespace = home.unwrap_or_else(|| named.unwrap_or(USUAL_NAMESPACE).to_owned());
    let operator: Option<Deployment> = cluster.call(client::named(&cluster.client, &namespace, OPERATOR)).await?;
    if let Some(tool) = operator.as_ref().and_then(gitops::manager) {
        bail!("{tool} manages the operator and would undo this change. Make the change through {tool}.");
    }
    Ok((namespace, operator))
}

/// Returns whether the object existed.
pub async fn remove(cluster: &Cluster, manifest: &Manifest, dry_run: DryRun) -> Result<bool, ApiError> {
    let is_there = exists(cluster, manifest).await?;
    if is_there && dry_run != DryRun::Client {
        // With foreground deletion the Deployment exists until its pod is gone, so callers can wait for it.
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
