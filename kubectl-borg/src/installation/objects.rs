//! The installed objects in the cluster.

use anyhow::{Result, bail};
use borg_crds::gitops;
use k8s_openapi::api::apps::v1::Deployment;
use kube::api::DeleteParams;

use super::Manifest;
use crate::{
    change::DryRun,
    cluster::{ApiError, Cluster},
};

pub fn expect_unmanaged(operator: &Deployment) -> Result<()> {
    if let Some(tool) = gitops::manager(operator) {
        bail!("{tool} manages the operator, and would undo this. Make the change through {tool}.");
    }
    Ok(())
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
