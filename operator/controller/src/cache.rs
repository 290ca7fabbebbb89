//! Watches the resources and whatever bears the operator's label, and nothing else.

use std::{fmt::Debug, sync::Arc, time::Duration};

use borg_crds::{
    marks::{Marks, REPOSITORY},
    repository::{DEFINITION_NAME, RepositoryId, StoredRepository},
    snapshot::Snapshot,
};
use futures::{FutureExt, StreamExt};
use k8s_openapi::{
    api::{
        apps::v1::Deployment,
        core::v1::{PersistentVolume, PersistentVolumeClaim, Pod, Secret, Service},
    },
    apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition,
};
use kube::{
    Api, Client, Resource,
    core::PartialObjectMeta,
    runtime::{
        WatchStreamExt,
        reflector::{self, ObjectRef, Store},
        watcher::{self, Config, Event},
    },
};
use serde::de::DeserializeOwned;
use tracing::warn;

use crate::queue::Queue;

/// Short and flat: a CRD that is installed again should be noticed soon, and there are only eight watches.
const WATCH_RETRY: Duration = Duration::from_secs(2);

pub type Definition = PartialObjectMeta<CustomResourceDefinition>;

pub struct Caches {
    resources: Store<StoredRepository>,
    claims: Store<PersistentVolumeClaim>,
    /// `None` without volume protection.
    volumes: Option<Store<PersistentVolume>>,
    secrets: Store<Secret>,
    services: Store<Service>,
    deployments: Store<Deployment>,
    pods: Store<Pod>,
}

impl Caches {
    pub fn start(client: &Client, volume_protection: bool, queue: &Queue) -> Self {
        let ours = || Config::default().labels(REPOSITORY);
        let resources = watch(client, queue, Config::default(), named_after);

        // No event on a held resource tells that its CRD is being deleted.
        let all = resources.clone();
        let definition = Config::default().fields(&format!("metadata.name={DEFINITION_NAME}"));
        watch(client, queue, definition, move |_: &Definition| {
            all.state().iter().flat_map(|resource| named_after(&**resource)).collect()
        });

        let of_volume = |volume: &PersistentVolume| Vec::from_iter(RepositoryId::of_volume(volume));
        Self {
            resources,
            claims: watch(client, queue, ours(), named_after),
            volumes: volume_protection.then(|| watch(client, queue, ours(), of_volume)),
            secrets: watch(client, queue, ours(), named_after),
            services: watch(client, queue, ours(), |service| {
                Vec::from_iter(labelled_for(service).into_iter().chain(RepositoryId::of(service)))
            }),
            deployments: watch(client, queue, ours(), named_after),
            pods: watch(client, queue, ours(), |pod| Vec::from_iter(labelled_for(pod))),
        }
    }

    pub fn are_ready(&self) -> bool {
        is_ready(&self.resources)
            && is_ready(&self.claims)
            && self.volumes.as_ref().is_none_or(is_ready)
            && is_ready(&self.secrets)
            && is_ready(&self.services)
            && is_ready(&self.deployments)
            && is_ready(&self.pods)
    }

    pub fn snapshot(&self, id: &RepositoryId) -> Snapshot {
        let is_reserved = |volume: &PersistentVolume| RepositoryId::of_volume(volume).as_ref() == Some(id);
        Snapshot {
            id: id.clone(),
            namespace: None,
            resource: get(&self.resources, id),
            claim: get(&self.claims, id),
            volumes: self.volumes.iter().flat_map(|volumes| matching(volumes, is_reserved)).collect(),
            secret: get(&self.secrets, id),
            service: get(&self.services, id),
            external_service: get(&self.services, &RepositoryId::new(&id.namespace, &id.external_service())),
            deployment: get(&self.deployments, id),
        }
    }

    pub fn pods(&self, id: &RepositoryId) -> Vec<Pod> {
        matching(&self.pods, |pod| labelled_for(pod).as_ref() == Some(id))
    }

    /// Every repository, with its resource, claim and volumes only.
    pub fn repositories(&self) -> Vec<Snapshot> {
        let volumes = self.volumes.iter().flat_map(|volumes| matching(volumes, |_| true));
        Snapshot::group(matching(&self.resources, |_| true), matching(&self.claims, |_| true), volumes)
    }
}

/// Fills a store, and queues the repositories that `concerned` names for each change to it.
fn watch<K>(
    client: &Client,
    queue: &Queue,
    config: Config,
    concerned: impl Fn(&K) -> Vec<RepositoryId> + Send + 'static,
) -> Store<K>
where
    K: Clone + Debug + DeserializeOwned + Resource<DynamicType = ()> + Send + Sync + 'static,
{
    let (store, writer) = reflector::store();
    let mut events = watcher::watcher(Api::<K>::all(client.clone()), config)
        .modify(|object| object.meta_mut().managed_fields = None)
        .reflect(writer)
        .boxed();
    let (queue, listed) = (queue.clone(), store.clone());
    tokio::spawn(async move {
        while let Some(event) = events.next().await {
            let changed: Vec<RepositoryId> = match event {
                Ok(Event::Apply(object) | Event::Delete(object)) => concerned(&object),
                Ok(Event::InitDone) => listed.state().iter().flat_map(|object| concerned(object)).collect(),
                Ok(Event::Init | Event::InitApply(_)) => continue,
                Err(error) => {
                    warn!(kind = %K::kind(&()), %error, "cannot watch");
                    tokio::time::sleep(WATCH_RETRY).await;
                    continue;
                }
            };
            changed.into_iter().for_each(|id| queue.add(id, Duration::ZERO));
        }
    });
    store
}

fn named_after<K: Resource>(object: &K) -> Vec<RepositoryId> {
    Vec::from_iter(RepositoryId::of(object))
}

fn labelled_for(object: &impl Resource) -> Option<RepositoryId> {
    Some(RepositoryId::new(object.meta().namespace.as_ref()?, object.label(REPOSITORY)?))
}

fn is_ready<K: Clone + Resource<DynamicType = ()>>(store: &Store<K>) -> bool {
    matches!(store.wait_until_ready().now_or_never(), Some(Ok(())))
}

fn get<K: Clone + Resource<DynamicType = ()>>(store: &Store<K>, id: &RepositoryId) -> Option<K> {
    store.get(&ObjectRef::new(&id.name).within(&id.namespace)).map(Arc::unwrap_or_clone)
}

fn matching<K: Clone + Resource<DynamicType = ()>>(store: &Store<K>, is_wanted: impl Fn(&K) -> bool) -> Vec<K> {
    store.state().into_iter().filter(|object| is_wanted(object)).map(Arc::unwrap_or_clone).collect()
}
