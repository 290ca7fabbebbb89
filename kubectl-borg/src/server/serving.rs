//! Waits until a repository's server accepts connections.

use std::time::Duration;

use anyhow::{Result, bail};
use borg_cluster::{client, client::serving_pod, deletion::Stage, plan::RepositoryObjects};
use borg_contract::{names::RepositoryId, reason::Reason, values::keys::Key};
use borg_crds::{
    names::MetadataExt,
    repository::{StoredRepository, condition},
};
use k8s_openapi::api::core::v1::Pod;

use super::tunnel;
use crate::cluster::{
    ApiError, Cluster, Transport,
    repository::host_key,
    waiting::{self, Waiter},
};

pub struct Serving {
    /// Only the BorgBackupRepository or, if that was deleted, the objects that remain.
    pub objects: RepositoryObjects,
    pub host_key: Key,
    pub pod: Pod,
}

pub async fn until_serving(cluster: &Cluster, id: &RepositoryId, timeout: Duration) -> Result<Serving> {
    let mut waiter = Waiter::new(timeout);
    waiter.advise(format!("Check the repository with: {}", cluster.command("status", &id.name)));
    loop {
        let (resource, pods) = tokio::join!(
            cluster.call(client::resource(&cluster.client, id)),
            cluster.call(client::pods(&cluster.client, id))
        );
        let objects = match resource? {
            Some(resource) => RepositoryObjects { resource: Some(resource), ..RepositoryObjects::empty(id.clone()) },
            None => cluster.find(id).await?,
        };
        let pods = pods?;
        let host_key = pinned_key(&objects);
        if let (Some(host_key), Some(pod)) = (host_key, serving_pod(&pods)) {
            return Ok(Serving { objects, host_key, pod: pod.clone() });
        }
        let cause = match &objects.resource {
            Some(resource) if resource.current_status().is_some_and(|s| s.holds(condition::STALLED).is_some()) => {
                bail!("the repository {} has no running server. {}", id.name, waiting::progress(resource))
            }
            Some(resource) => format!("The server of {} is not ready. {}", id.name, waiting::progress(resource)),
            None if pods.is_empty() || Stage::of(&objects) == Stage::Purging => {
                bail!(
                    "the repository {} is deleted and has no server. Run `{}` first.",
                    id.name,
                    cluster.command("undelete", &id.name)
                )
            }
            None => format!("The server of {} is not ready yet.", id.name),
        };
        waiter.pause(&cause).await?;
    }
}

/// Returns the BorgBackupRepository once it is Ready and its sshd answers. Call this after saving a change.
pub async fn until_ready(cluster: &Cluster, id: &RepositoryId, waiter: &mut Waiter) -> Result<StoredRepository> {
    // Changing an annotation does not raise the generation, so an outdated Stalled condition can briefly look current.
    // On a busy cluster, the operator can take more than five seconds to replace it.
    const STALL_IS_FINAL: Duration = Duration::from_secs(15);
    waiter.follow_with(&cluster.command("status", &id.name));
    loop {
        let resource = cluster.call(client::resource(&cluster.client, id)).await?;
        let Some(resource) = resource.filter(|resource| !resource.is_deleting()) else {
            bail!(
                "the repository {} was deleted while this command was waiting for it. See `kubectl borg list -n {}`.",
                id.name,
                id.namespace
            );
        };
        let status = resource.current_status().cloned().unwrap_or_default();
        let reason = status.condition(condition::READY).map(|ready| Reason::of(&ready.reason));
        let mut cause = waiting::progress(&resource).to_owned();
        if status.holds(condition::READY).is_some() {
            match tunnel::probe(cluster, id, Transport::of(cluster)).await {
                Ok(()) => return Ok(resource),
                // The user is not allowed to open a tunnel, so rely on the Ready condition.
                Err(error) if matches!(error.downcast_ref(), Some(ApiError::Forbidden(_))) => return Ok(resource),
                Err(error) => {
                    cause = format!("The repository is Ready, but its ssh server does not answer yet: {error:#}")
                }
            }
        } else if reason == Some(Reason::ClaimDeleted) {
            cause = format!("The server's pod has not released the deleted PersistentVolumeClaim {} yet.", id.name);
        } else if status.holds(condition::STALLED).is_some() && waiter.has_lasted(&cause, STALL_IS_FINAL) {
            bail!("the repository {} is stalled. {cause}", id.name);
        } else if reason == Some(Reason::ClaimUnbound) {
            cause.extend(waiting::complaint_about(cluster, &id.name).await);
        }
        waiter.pause(&cause).await?;
    }
}

/// The parsed [`host_key`]. ssh is told to accept no other key.
pub fn pinned_key(objects: &RepositoryObjects) -> Option<Key> {
    Key::from_entry(host_key(objects)?).ok()
}
