//! The ServiceAccount that reads a namespace's objects. Any tenant can run a pod with it, so it may only list.

use anyhow::{Context, Result};
use borg_cluster::client::Namespaced;
use borg_crds::schedule::ScheduleSpec;
use k8s_openapi::api::{
    core::v1::ServiceAccount,
    rbac::v1::{Role, RoleBinding, RoleRef, Subject},
};
use kube::api::PostParams;
use serde::Serialize;
use serde_json::json;

use super::kinds::Kinds;
use crate::cluster::{Cluster, MANAGER};

/// Its Role and its RoleBinding have the same name.
pub const NAME: &str = "borg-objects";
/// With a wildcard, `get` would also open `pods/exec`.
const VERB: &str = "list";

pub fn is_used_by(spec: &ScheduleSpec) -> bool {
    spec.saves_objects() && spec.service_account_name.as_deref() == Some(NAME)
}

/// The Role keeps the kinds that it has, so that no later command narrows what is saved.
pub async fn manifests(cluster: &Cluster, all_kinds: bool) -> Result<(ServiceAccount, Role, RoleBinding)> {
    let mut rules = Kinds::permitted(cluster, VERB, all_kinds).await?.rules(VERB);
    rules.extend(cluster.get::<Role>(NAME).await?.and_then(|role| role.rules).unwrap_or_default());
    let (metadata, name) = (cluster.own_metadata(NAME), NAME.to_owned());
    let subject = Subject {
        kind: "ServiceAccount".to_owned(),
        name: name.clone(),
        namespace: metadata.namespace.clone(),
        api_group: None,
    };
    let role_ref = RoleRef { api_group: "rbac.authorization.k8s.io".to_owned(), kind: "Role".to_owned(), name };
    Ok((
        ServiceAccount {
            metadata: metadata.clone(),
            automount_service_account_token: Some(false),
            ..ServiceAccount::default()
        },
        Role { metadata: metadata.clone(), rules: Some(Kinds::of(&rules, VERB).rules(VERB)) },
        RoleBinding { metadata, role_ref, subjects: Some(vec![subject]) },
    ))
}

pub async fn provide(cluster: &Cluster, all_kinds: bool) -> Result<()> {
    let providing = async {
        let (account, role, binding) = manifests(cluster, all_kinds).await?;
        unless_there(cluster, &account).await?;
        if unless_there(cluster, &role).await?.is_some_and(|found| found.rules != role.rules) {
            cluster.patch::<Role>(NAME, json!({"rules": role.rules})).await?;
        }
        unless_there(cluster, &binding).await.map(drop)
    };
    providing.await.with_context(|| {
        format!("cannot give the ServiceAccount {NAME} its Role, which takes the ClusterRole admin in the namespace")
    })
}

/// Creates `object`, or returns the one that exists.
async fn unless_there<K: Namespaced + Serialize>(cluster: &Cluster, object: &K) -> Result<Option<K>> {
    let found = cluster.get(NAME).await?;
    if found.is_none() {
        let params = PostParams { field_manager: Some(MANAGER.to_owned()), dry_run: false };
        cluster.call(cluster.api::<K>().create(&params, object)).await?;
    }
    Ok(found)
}
