//! Keeps a copy of the watched objects, and queues a reconcile for each change.

use std::{any::Any, fmt::Debug, sync::Arc, time::Duration};

use futures::{FutureExt, StreamExt};
use k8s_openapi::api::{
    apps::v1::Deployment,
    core::v1::{Container, Pod, PodSpec},
};
use kube::{
    Api, Client, Resource,
    runtime::{
        WatchStreamExt,
        reflector::{self, ObjectRef, Store},
        watcher::{self, Config, Event},
    },
};
use serde::de::DeserializeOwned;
use tracing::warn;

use super::queue::Queue;

/// Short and without backoff, so that a reinstalled CRD is noticed soon. There are few watches, so retries are cheap.
const WATCH_RETRY: Duration = Duration::from_secs(2);

/// Small, because each page of the initial list is in memory twice: as text and as parsed objects.
const PAGE_SIZE: u32 = 100;

/// Keeps a store up to date. When an object changes, queues the subjects that `concerned` returns for it.
pub fn watch<K, S: Clone + Send + 'static>(
    client: &Client,
    queue: &Queue<S>,
    config: Config,
    concerned: impl Fn(&K) -> Vec<S> + Send + 'static,
) -> Store<K>
where
    K: Clone + Debug + DeserializeOwned + Resource<DynamicType = ()> + Send + Sync + 'static,
{
    watch_changes(client, queue, config, move |_, object| concerned(object))
}

/// Like [`watch`]. For an object that was edited, `concerned` also gets what it was before.
pub fn watch_changes<K, S: Clone + Send + 'static>(
    client: &Client,
    queue: &Queue<S>,
    config: Config,
    concerned: impl Fn(Option<&K>, &K) -> Vec<S> + Send + 'static,
) -> Store<K>
where
    K: Clone + Debug + DeserializeOwned + Resource<DynamicType = ()> + Send + Sync + 'static,
{
    let (store, mut writer) = reflector::store();
    let mut events = watcher::watcher(Api::<K>::all(client.clone()), config.page_size(PAGE_SIZE)).modify(slim).boxed();
    let (queue, listed) = (queue.clone(), store.clone());
    tokio::spawn(async move {
        while let Some(event) = events.next().await {
            let event = match event {
                Ok(event) => event,
                Err(error) => {
                    recover::<K>(&error).await;
                    continue;
                }
            };
            let before = match &event {
                Event::Apply(object) => listed.get(&ObjectRef::from_obj(object)),
                _ => None,
            };
            writer.apply_watcher_event(&event);
            let changed: Vec<S> = match event {
                Event::Apply(object) | Event::Delete(object) => concerned(before.as_deref(), &object),
                Event::InitDone => listed.state().iter().flat_map(|object| concerned(None, object)).collect(),
                Event::Init | Event::InitApply(_) => continue,
            };
            changed.into_iter().for_each(|id| queue.add(id, Duration::ZERO));
        }
    });
    store
}

/// Like [`watch`], for a kind with so many objects that `concerned` has to keep whatever is needed of them.
pub fn watch_without_store<K, S: Clone + Send + 'static>(
    client: &Client,
    queue: &Queue<S>,
    concerned: impl Fn(Event<K>) -> Vec<S> + Send + 'static,
) where
    K: Clone + Debug + DeserializeOwned + Resource<DynamicType = ()> + Send + Sync + 'static,
{
    let events = watcher::watcher(Api::<K>::all(client.clone()), Config::default().page_size(PAGE_SIZE));
    let (mut events, queue) = (events.boxed(), queue.clone());
    tokio::spawn(async move {
        while let Some(event) = events.next().await {
            match event {
                Ok(event) => concerned(event).into_iter().for_each(|id| queue.add(id, Duration::ZERO)),
                Err(error) => recover::<K>(&error).await,
            }
        }
    });
}

async fn recover<K: Resource<DynamicType = ()>>(error: &watcher::Error) {
    warn!(kind = %K::kind(&()), %error, "cannot watch");
    tokio::time::sleep(WATCH_RETRY).await;
}

/// Saves memory by dropping the largest fields. No decision reads them from a cached object.
fn slim<K: Resource + 'static>(object: &mut K) {
    object.meta_mut().managed_fields = None;
    let object: &mut dyn Any = object;
    if let Some(pod) = object.downcast_mut::<Pod>() {
        let image_only = |Container { name, image, .. }| Container { name, image, ..Container::default() };
        let placement = |spec: PodSpec| PodSpec {
            containers: spec.containers.into_iter().map(image_only).collect(),
            node_name: spec.node_name,
            readiness_gates: spec.readiness_gates,
            ..PodSpec::default()
        };
        pod.spec = pod.spec.take().map(placement);
    } else if let Some(deployment) = object.downcast_mut::<Deployment>() {
        deployment.spec = None;
    }
}

pub fn is_ready<K: Clone + Resource<DynamicType = ()>>(store: &Store<K>) -> bool {
    matches!(store.wait_until_ready().now_or_never(), Some(Ok(())))
}

pub fn get<K: Clone + Resource<DynamicType = ()>>(store: &Store<K>, namespace: &str, name: &str) -> Option<K> {
    store.get(&ObjectRef::new(name).within(namespace)).map(Arc::unwrap_or_clone)
}

pub fn matching<K: Clone + Resource<DynamicType = ()>>(store: &Store<K>, is_wanted: impl Fn(&K) -> bool) -> Vec<K> {
    store.state().into_iter().filter(|object| is_wanted(object)).map(Arc::unwrap_or_clone).collect()
}
