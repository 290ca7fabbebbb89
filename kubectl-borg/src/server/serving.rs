//! Waits for a repository's server to take connections.

use std::time::Duration;

use anyhow::{Result, bail};
use borg_crds::{
    api::repository::{StoredRepository, condition, reason},
    client::{self, serving_pod},
    deletion::Stage,
    names::{HOST_KEY, MetadataExt, RepositoryId},
    plan::RepositoryObjects,
    values::keys::Key,
};
use k8s_openapi::api::core::v1::Pod;

use super::tunnel;
use crate::cluster::{
    ApiError, Cluster, Transport,
    waiting::{self, Waiter},
};

pub struct Serving {
    /// The resource alone, or what is left without it.
    pub objects: RepositoryObjects,
    pub host_key: Key,
    pub pod: Pod,
}

pub async fn until_serving(cluster: &Cluster, id: &RepositoryId, timeout: Duration) -> Result<Serving> {
    let mut waiter = Waiter::new(timeout);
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
                bail!("{} has no running server. {}", id.name, waiting::progress(resource))
            }
            Some(resource) => format!("No server is running. {}", waiting::progress(resource)),
            None if pods.is_empty() || Stage::of(&objects) == Stage::Purging => {
                bail!(
                    "{} is deleted and has no server. Run `{}` first.",
                    id.name,
                    cluster.command("undelete", &id.name)
                )
            }
            None => "The server is starting.".to_owned(),
        };
        waiter.pause(&cause).await?;
    }
}

/// Returns the resource once it is ready and its ssh answers.
pub async fn until_ready(cluster: &Cluster, id: &RepositoryId, waiter: &mut Waiter) -> Result<StoredRepository> {
    // An annotation moves no generation, so a verdict from before it can stand for a moment.
    const STALL_IS_FINAL: Duration = Duration::from_secs(5);
    loop {
        let resource = cluster.call(client::resource(&cluster.client, id)).await?;
        let Some(resource) = resource.filter(|resource| !resource.is_deleting()) else {
            bail!("{} was deleted meanwhile. See `kubectl borg list`.", id.name);
        };
        let status = resource.current_status().cloned().unwrap_or_default();
        let reason = status.condition(condition::READY).map(|ready| ready.reason.as_str());
        let mut cause = waiting::progress(&resource).to_owned();
        if status.holds(condition::READY).is_some() {
            match tunnel::probe(cluster, id, Transport::of(cluster)).await {
                Ok(()) => return Ok(resource),
                // The user may not look for themselves.
                Err(error) if matches!(error.downcast_ref(), Some(ApiError::Forbidden(_))) => return Ok(resource),
                Err(error) => cause = format!("ssh does not answer: {error:#}"),
            }
        } else if reason == Some(reason::CLAIM_DELETED) {
            "The server is letting go of the deleted claim.".clone_into(&mut cause);
        } else if status.holds(condition::STALLED).is_some() && waiter.has_lasted(&cause, STALL_IS_FINAL) {
            bail!("{} is stalled. {cause}", id.name);
        } else if reason == Some(reason::CLAIM_UNBOUND) {
            cause.extend(waiting::complaint_about(cluster, &id.name).await);
        }
        waiter.pause(&cause).await?;
    }
}

/// From the status or, while the resource is gone, from the claim.
pub fn host_key(objects: &RepositoryObjects) -> Option<&str> {
    let reported = objects.resource.as_ref().and_then(|resource| resource.status()?.host_key.as_deref());
    reported.or_else(|| objects.own_claim()?.annotation(HOST_KEY))
}

/// That key, for ssh to accept alone.
pub fn pinned_key(objects: &RepositoryObjects) -> Option<Key> {
    Key::from_entry(host_key(objects)?).ok()
}
