//! Watches the resources and whatever bears the operator's label, and nothing else.

use std::{any::Any, fmt::Debug, sync::Arc, time::Duration};

use borg_crds::{
    api::{
        repository::{DEFINITION_NAME, StoredRepository},
        schedule::StoredSchedule,
    },
    contract::passphrase_copy::PassphraseCopy,
    names::{Marks, PASSPHRASE_COPY, REPOSITORY, RepositoryId, SCHEDULE, ScheduleId},
    plan::Snapshot,
};
use futures::{FutureExt, StreamExt};
use k8s_openapi::{
    api::{
        apps::v1::Deployment,
        batch::v1::{CronJob, Job},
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

use crate::runtime::queue::{Queue, Subject};

/// Short and flat: a CRD that is installed again should be noticed soon, and there are few watches.
const WATCH_RETRY: Duration = Duration::from_secs(2);

/// A page of a first listing is in memory twice, as text and parsed.
const PAGE_SIZE: u32 = 100;

pub type Definition = PartialObjectMeta<CustomResourceDefinition>;

pub struct Caches {
    resources: Store<StoredRepository>,
    schedules: Store<StoredSchedule>,
    claims: Store<PersistentVolumeClaim>,
    /// `None` without volume protection.
    volumes: Option<Store<PersistentVolume>>,
    secrets: Store<Secret>,
    services: Store<Service>,
    deployments: Store<Deployment>,
    pods: Store<Pod>,
    /// Their metadata alone: the operator never reads a copy back.
    passphrase_copies: Store<PartialObjectMeta<Secret>>,
}

impl Caches {
    pub fn start(client: &Client, volume_protection: bool, queue: &Queue) -> Self {
        let ours = || Config::default().labels(REPOSITORY);
        let schedules = watch(client, queue, Config::default(), |schedule: &StoredSchedule| {
            [Subject::Schedule(schedule.id())]
                .into_iter()
                .chain(schedule.repository().map(Subject::Repository))
                .collect()
        });
        let all = schedules.clone();
        let resources = watch(client, queue, Config::default(), move |resource| {
            let id = RepositoryId::of(resource);
            let users = all.state().into_iter().filter(|schedule| schedule.repository() == id);
            users.map(|schedule| Subject::Schedule(schedule.id())).chain(named_after(resource)).collect()
        });

        // No event on a held resource tells that its CRD is being deleted.
        let all = resources.clone();
        let definition = Config::default().fields(&format!("metadata.name={DEFINITION_NAME}"));
        watch(client, queue, definition, move |_: &Definition| {
            all.state().iter().flat_map(|resource| named_after(&**resource)).collect()
        });
        wake_schedules_by::<CronJob>(client, queue);
        wake_schedules_by::<Job>(client, queue);
        wake_schedules_by::<Pod>(client, queue);
        wake_schedules_by::<Secret>(client, queue);
        wake_schedules_by::<PersistentVolumeClaim>(client, queue);

        let of_volume = |volume: &PersistentVolume| repositories(RepositoryId::of_volume(volume));
        let of_service =
            |service: &Service| repositories(labelled_for(service).into_iter().chain(RepositoryId::of(service)));
        let own_namespace = format!("metadata.namespace={}", client.default_namespace());
        let of_copy =
            |copy: &PartialObjectMeta<Secret>| repositories(PassphraseCopy::of(copy).map(|copy| copy.repository()));
        Self {
            passphrase_copies: watch(
                client,
                queue,
                Config::default().labels(PASSPHRASE_COPY).fields(&own_namespace),
                of_copy,
            ),
            resources,
            schedules,
            claims: watch(client, queue, ours(), named_after),
            volumes: volume_protection.then(|| watch(client, queue, ours(), of_volume)),
            secrets: watch(client, queue, ours(), named_after),
            services: watch(client, queue, ours(), of_service),
            deployments: watch(client, queue, ours(), named_after),
            pods: watch(client, queue, ours(), |pod| repositories(labelled_for(pod))),
        }
    }

    pub fn are_ready(&self) -> bool {
        is_ready(&self.resources)
            && is_ready(&self.schedules)
            && is_ready(&self.claims)
            && self.volumes.as_ref().is_none_or(is_ready)
            && is_ready(&self.secrets)
            && is_ready(&self.services)
            && is_ready(&self.deployments)
            && is_ready(&self.pods)
            && is_ready(&self.passphrase_copies)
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
        matching(&self.pods, |pod| {
            pod.metadata.namespace.as_ref() == Some(&id.namespace) && pod.label(REPOSITORY) == Some(&id.name)
        })
    }

    pub fn schedules_to(&self, id: &RepositoryId) -> Vec<StoredSchedule> {
        matching(&self.schedules, |schedule| schedule.repository().as_ref() == Some(id))
    }

    /// The copies of passphrases for the repository, without their data.
    pub fn passphrase_copies(&self, id: &RepositoryId) -> Vec<Secret> {
        let is_for_it = |copy: &PartialObjectMeta<Secret>| {
            copy.label(PASSPHRASE_COPY) == Some(&id.name)
                && PassphraseCopy::of(copy).is_some_and(|copy| copy.repository() == *id)
        };
        let copies = matching(&self.passphrase_copies, is_for_it).into_iter();
        copies.map(|copy| Secret { metadata: copy.metadata, ..Secret::default() }).collect()
    }

    pub fn schedules(&self) -> Vec<StoredSchedule> {
        matching(&self.schedules, |_| true)
    }

    /// Every repository, with its resource, claim and volumes only.
    pub fn repositories(&self) -> Vec<Snapshot> {
        let volumes = self.volumes.iter().flat_map(|volumes| matching(volumes, |_| true));
        Snapshot::group(matching(&self.resources, |_| true), matching(&self.claims, |_| true), volumes)
    }
}

/// Fills a store, and queues the subjects that `concerned` names for each change to it.
fn watch<K>(
    client: &Client,
    queue: &Queue,
    config: Config,
    concerned: impl Fn(&K) -> Vec<Subject> + Send + 'static,
) -> Store<K>
where
    K: Clone + Debug + DeserializeOwned + Resource<DynamicType = ()> + Send + Sync + 'static,
{
    let (store, writer) = reflector::store();
    let mut events = watcher::watcher(Api::<K>::all(client.clone()), config.page_size(PAGE_SIZE))
        .modify(slim)
        .reflect(writer)
        .boxed();
    let (queue, listed) = (queue.clone(), store.clone());
    tokio::spawn(async move {
        while let Some(event) = events.next().await {
            let changed: Vec<Subject> = match event {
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

/// Drops the largest parts, which no decision on cached objects reads.
fn slim<K: Resource + 'static>(object: &mut K) {
    object.meta_mut().managed_fields = None;
    let object: &mut dyn Any = object;
    if let Some(pod) = object.downcast_mut::<Pod>() {
        pod.spec = None;
    } else if let Some(deployment) = object.downcast_mut::<Deployment>() {
        deployment.spec = None;
    }
}

fn named_after<K: Resource>(object: &K) -> Vec<Subject> {
    repositories(RepositoryId::of(object))
}

fn repositories(ids: impl IntoIterator<Item = RepositoryId>) -> Vec<Subject> {
    ids.into_iter().map(Subject::Repository).collect()
}

/// A schedule's pass reads live, so of its children only the metadata is kept.
fn wake_schedules_by<K: Clone + Debug + Resource<DynamicType = ()> + Send + Sync + 'static>(
    client: &Client,
    queue: &Queue,
) {
    watch(client, queue, Config::default().labels(SCHEDULE), |child: &PartialObjectMeta<K>| {
        Vec::from_iter(ScheduleId::labelled_on(child).map(Subject::Schedule))
    });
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
