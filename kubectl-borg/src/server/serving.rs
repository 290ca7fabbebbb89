//! Waits for a repository's server to take connections.

use std::time::Duration;

use anyhow::{Result, bail};
use borg_crds::{
    api::repository::condition,
    client::{self, serving_pod},
    deletion::Stage,
    names::RepositoryId,
    plan::Snapshot,
    values::keys::Key,
};
use k8s_openapi::api::core::v1::Pod;

use crate::{
    cluster::{
        Cluster,
        waiting::{self, Waiter},
    },
    repository::summary,
};

pub struct Serving {
    /// The resource alone, or what is left without it.
    pub snapshot: Snapshot,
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
        let snapshot = match resource? {
            Some(resource) => Snapshot { resource: Some(resource), ..Snapshot::empty(id.clone()) },
            None => cluster.find(id).await?,
        };
        let pods = pods?;
        let host_key = summary::pinned_key(&snapshot);
        if let (Some(host_key), Some(pod)) = (host_key, serving_pod(&pods)) {
            return Ok(Serving { snapshot, host_key, pod: pod.clone() });
        }
        let cause = match &snapshot.resource {
            Some(resource) if resource.current_status().is_some_and(|s| s.holds(condition::STALLED).is_some()) => {
                bail!("{} has no running server. {}", id.name, waiting::progress(resource))
            }
            Some(resource) => format!("No server is running. {}", waiting::progress(resource)),
            None if pods.is_empty() || Stage::of(&snapshot) == Stage::Purging => {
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
