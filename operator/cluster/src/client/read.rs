//! Uncached reads of one repository's objects.

use std::fmt::Debug;

use borg_contract::{names::RepositoryId, offsite::COPIER_CONTAINER};
use borg_crds::{
    names::{MetadataExt, REPOSITORY, pod_selector, reserved_for},
    repository::StoredRepository,
};
use k8s_openapi::{
    NamespaceResourceScope,
    api::core::v1::{PersistentVolume, PersistentVolumeClaim, Pod},
};
use kube::{
    Api, Client, Resource,
    api::ListParams,
    core::{Expression, Selector},
};
use serde::de::DeserializeOwned;

use crate::workloads::claims::volume_name;

/// A kind of object that can be read from a namespace.
pub trait Namespaced:
    Clone + Debug + DeserializeOwned + Resource<DynamicType = (), Scope = NamespaceResourceScope>
{
}

impl<K: Clone + Debug + DeserializeOwned + Resource<DynamicType = (), Scope = NamespaceResourceScope>> Namespaced
    for K
{
}

pub async fn resource(client: &Client, id: &RepositoryId) -> kube::Result<Option<StoredRepository>> {
    named(client, &id.namespace, &id.name).await
}

/// The object, or `None` if the API server reports that this object does not exist. A missing CRD is an error.
pub async fn named<K: Namespaced>(client: &Client, namespace: &str, name: &str) -> kube::Result<Option<K>> {
    match Api::namespaced(client.clone(), namespace).get(name).await {
        Err(kube::Error::Api(status))
            if status.code == 404 && status.details.as_ref().is_some_and(|details| details.name == name) =>
        {
            Ok(None)
        }
        result => result.map(Some),
    }
}

/// The object of kind `K` with the repository's name, even if it belongs to something else.
pub async fn child<K: Namespaced>(client: &Client, id: &RepositoryId) -> kube::Result<Option<K>> {
    Api::namespaced(client.clone(), &id.namespace).get_opt(&id.name).await
}

/// The PVs reserved for the repository: those with its label, and the one that `claim` names.
pub async fn volumes(
    client: &Client,
    id: &RepositoryId,
    claim: Option<&PersistentVolumeClaim>,
) -> kube::Result<Vec<PersistentVolume>> {
    let api: Api<PersistentVolume> = Api::all(client.clone());
    let selector = Selector::from(Expression::Equal(REPOSITORY.to_owned(), id.name.clone()));
    let mut volumes = api.list(&ListParams::default().labels_from(&selector)).await?.items;
    if let Some(name) = claim.and_then(volume_name)
        && !volumes.iter().any(|volume| volume.name_str() == name)
    {
        volumes.extend(api.get_opt(name).await?);
    }
    volumes.retain(|volume| reserved_for(volume).as_ref() == Some(id));
    Ok(volumes)
}

/// The pod that accepts new connections, if there is one.
pub fn serving_pod(pods: &[Pod]) -> Option<&Pod> {
    pods.iter().find(|pod| {
        let mut conditions = pod.status.iter().flat_map(|status| status.conditions.iter().flatten());
        let is_ready = conditions.any(|condition| condition.type_ == "Ready" && condition.status == "True");
        // The server does not need its copier.
        let containers = pod.status.iter().flat_map(|status| status.container_statuses.iter().flatten());
        let unready = containers.filter(|container| !container.ready).map(|container| container.name.as_str());
        !pod.is_deleting() && (is_ready || unready.eq([COPIER_CONTAINER]))
    })
}

/// The server's pods. There can be two while one drains.
pub async fn pods(client: &Client, id: &RepositoryId) -> kube::Result<Vec<Pod>> {
    let selector: Selector = pod_selector(id).into_iter().collect();
    Ok(Api::namespaced(client.clone(), &id.namespace).list(&ListParams::default().labels_from(&selector)).await?.items)
}
