//! What `protect` makes for a namespace, and `recover` makes again.

use std::collections::BTreeMap;

use anyhow::Result;
use borg_cluster::{plan::Write, workloads::limits};
use borg_contract::{names::RepositoryId, values::size::Size};
use borg_crds::{
    names::{MetadataExt, metadata_of},
    repository::{PodSettings, RepositorySpec, StoredRepository},
    schedule::StoredSchedule,
};
use k8s_openapi::api::core::v1::Namespace;
use kube::core::ObjectMeta;

use super::{Cluster, Deadline, IfPermitted, waiting::Waiter};
use crate::terminal::output;

/// The namespace of the repositories.
pub const HOME: &str = "borg-backups";
pub const VOLUMES: &str = "volumes";
pub const OBJECTS: &str = "objects";
const UNDO_WINDOW: &str = "14d";

/// The second name is for a repository whose namespace has a Service, a Secret, a Deployment or a PVC of the first.
pub fn repository_names(namespace: &str) -> [String; 2] {
    // Unlike a namespace, a repository cannot begin with a digit.
    let name =
        if namespace.starts_with(char::is_numeric) { format!("ns-{namespace:.60}") } else { namespace.to_owned() };
    [name.trim_end_matches('-').to_owned(), format!("{name:.55}-backups")]
}

/// The repository that the namespace's schedules name. A tenant can edit those, so this proves no right to it.
pub async fn present_repository(cluster: &Cluster) -> Result<Option<RepositoryId>> {
    for name in [OBJECTS, VOLUMES] {
        if let Some(schedule) = cluster.get::<StoredSchedule>(name).await.if_permitted()?.flatten() {
            return Ok(schedule.repository());
        }
    }
    Ok(None)
}

/// A repository in the namespace of `home` that only `namespace` may use.
pub async fn new_repository(
    home: &Cluster,
    name: &str,
    namespace: &str,
    size: Size,
) -> Result<(ObjectMeta, RepositorySpec)> {
    let ranges = home.limit_ranges().await?;
    let spec = RepositorySpec {
        storage: size.max(limits::smallest_claim(&ranges)).to_string(),
        undo_window: UNDO_WINDOW.parse().ok(),
        allowed_namespaces: Vec::from_iter((namespace != home.namespace).then(|| namespace.to_owned())),
        pod: limits::required_resources(&ranges)
            .map(|resources| PodSettings { resources: Some(resources), ..PodSettings::default() }),
        ..RepositorySpec::default()
    };
    Ok((metadata_of(&home.repository(name)?), spec))
}

pub async fn create_repository(home: &Cluster, resource: StoredRepository) -> Result<()> {
    if let Ok(spec) = resource.spec() {
        home.ensure_storage(spec.size().unwrap_or(Size::MAX), spec.storage_class_name.as_deref()).await?;
    }
    let write = Write::Create(resource.into());
    home.ensure_crd_knows_fields(&write).await?;
    Ok(home.write(&write).await.map(drop)?)
}

pub fn namespace(name: &str, labels: BTreeMap<String, String>) -> Namespace {
    let metadata = ObjectMeta {
        name: Some(name.to_owned()),
        labels: (!labels.is_empty()).then_some(labels),
        ..ObjectMeta::default()
    };
    Namespace { metadata, ..Namespace::default() }
}

/// Waits while the cluster's namespace is being deleted. Returns whether it exists then, as far as the user can tell.
pub async fn until_namespace_settles(cluster: &Cluster, deadline: &Deadline) -> Result<bool> {
    let mut waiter = Waiter::new(deadline.clone());
    loop {
        match cluster.namespace_object().await.if_permitted()? {
            Some(Some(found)) if found.is_deleting() => {
                waiter.pause(&format!("The namespace {} is still being deleted.", cluster.namespace)).await?
            }
            found => return Ok(found != Some(None)),
        }
    }
}

/// Creates the cluster's namespace, unless it exists.
pub async fn provide_namespace(cluster: &Cluster, labels: BTreeMap<String, String>, deadline: &Deadline) -> Result<()> {
    if !until_namespace_settles(cluster, deadline).await? {
        cluster.write(&Write::Create(namespace(&cluster.namespace, labels).into())).await?;
        output::note(&format!("Created the namespace {}.", cluster.namespace));
    }
    Ok(())
}

pub fn namespace_name(text: &str) -> Result<String, &'static str> {
    let is_valid =
        text.len() <= 63 && borg_contract::values::text::is_plain_name(text) && text.trim_matches('-') == text;
    is_valid.then(|| text.to_owned()).ok_or("a namespace's name has at most 63 lower-case letters, digits and hyphens")
}

#[cfg(test)]
mod tests {
    use borg_contract::names::validate_name;

    use super::*;

    #[test]
    fn every_namespace_has_valid_names_for_its_repository() {
        assert_eq!(repository_names("shop"), ["shop", "shop-backups"]);
        for namespace in ["1st".to_owned(), "a".repeat(63), format!("{}-abc", "1".repeat(59))] {
            repository_names(&namespace).iter().for_each(|name| validate_name(name).unwrap());
        }
    }
}
