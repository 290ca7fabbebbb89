//! The checks that need only the API server.

use anyhow::{Context, Result, bail};
use borg_cluster::{
    client,
    client::serving_pod,
    deletion::Stage,
    plan::RepositoryObjects,
    workloads::claims::{bound_volume_name, has_volume, storage_class},
};
use borg_contract::reason::Reason;
use borg_crds::{
    names::MetadataExt,
    repository::{StoredRepository, condition},
};
use k8s_openapi::api::storage::v1::StorageClass;
use kube::{Api, Resource, api::ListParams};

use super::CheckResult;
use crate::{
    cluster::{
        ApiError, Cluster, ConnectionFlags, IfPermitted, Presence, Transport,
        installation::{kubernetes, version_of},
        waiting,
    },
    terminal::output::or_none,
};

/// The permissions that `connect` needs in addition to those of its transport.
const PERMISSIONS: [(&str, &str); 3] =
    [("get", "kopf.dev:borgbackuprepositories"), ("get", "persistentvolumeclaims"), ("list", "pods")];
const DEFAULT_CLASS: &str = "storageclass.kubernetes.io/is-default-class";

pub async fn connection(flags: &ConnectionFlags) -> Result<(CheckResult, Cluster)> {
    let cluster = flags.connect().await?;
    let version = kubernetes::ensure_supported(&cluster).await?;
    Ok((CheckResult::Ok(format!("Kubernetes {version}, namespace {}", cluster.namespace)), cluster))
}

/// Uses discovery, which every user may read, so that a missing CRD is not confused with a missing permission.
pub async fn definition(cluster: &Cluster) -> Result<CheckResult> {
    let served = cluster.call(cluster.client.list_api_group_resources(&StoredRepository::api_version(&()))).await?;
    if !served.resources.iter().any(|resource| resource.name == StoredRepository::plural(&())) {
        bail!(ApiError::NoDefinition);
    }
    Ok(CheckResult::Ok("installed".to_owned()))
}

pub async fn permissions(cluster: &Cluster) -> Result<CheckResult> {
    let (namespace, (verbs, transport)) = (&cluster.namespace, Transport::of(cluster).permissions());
    for (verb, resource) in PERMISSIONS.into_iter().chain(verbs.iter().map(|verb| (*verb, transport))) {
        if !cluster.may(verb, resource).await? {
            bail!(
                "you are not allowed to {verb} {resource} in the namespace {namespace}. Ask an administrator to run \
                `kubectl create rolebinding borg-connect -n {namespace} --clusterrole=borg-connect --user=YOU`."
            );
        }
    }
    Ok(CheckResult::Ok("enough to connect".to_owned()))
}

pub async fn operator(cluster: &Cluster) -> Result<CheckResult> {
    let presence = Presence::look(cluster).await?;
    match (presence.trouble(), &presence) {
        (Some(trouble), _) => bail!("{trouble}"),
        (None, Presence::Unknown) => {
            Ok(CheckResult::Unchecked("you are not allowed to read the operator's Deployment".to_owned()))
        }
        (None, _) => Ok(CheckResult::Ok(format!("version {}", or_none(presence.deployment().and_then(version_of))))),
    }
}

pub async fn repository(cluster: &Cluster, name: &str) -> Result<(CheckResult, RepositoryObjects)> {
    let objects = cluster.find(&cluster.repository(name)?).await?;
    let Some(resource) = objects.live_resource() else {
        bail!("the repository {name} is deleted. To recover it, run `{}`.", cluster.command("undelete", name));
    };
    let stalled = resource.current_status().and_then(|status| status.holds(condition::STALLED));
    if let Some(stalled) = stalled.filter(|stalled| {
        [Reason::InvalidSpec, Reason::NameClash, Reason::WriteRefused].contains(&Reason::of(&stalled.reason))
    }) {
        bail!("{}", stalled.message);
    }
    let finding = if objects.is_paused() { "paused, so changes do not take effect" } else { "exists" };
    Ok((CheckResult::Ok(finding.to_owned()), objects))
}

/// Checks the StorageClass that the repository's PVC needs. Without a repository, checks the default StorageClass.
pub async fn class(cluster: &Cluster, objects: Option<&RepositoryObjects>) -> Result<CheckResult> {
    let claim = objects.and_then(RepositoryObjects::own_claim);
    let wanted = claim.and_then(storage_class);
    if objects.is_some() && claim.is_none_or(has_volume) {
        return Ok(CheckResult::Ok(wanted.unwrap_or("none is needed").to_owned()));
    }
    let api: Api<StorageClass> = Api::all(cluster.client.clone());
    let Some(classes) = cluster.call(api.list(&ListParams::default())).await.if_permitted()? else {
        return Ok(CheckResult::Unchecked("you are not allowed to list StorageClasses".to_owned()));
    };
    let is_meant = |class: &&StorageClass| match wanted {
        Some(wanted) => class.name_str() == wanted,
        None => class.annotation(DEFAULT_CLASS) == Some("true"),
    };
    let names = classes.iter().map(MetadataExt::name_str).collect::<Vec<_>>().join(", ");
    match (classes.iter().find(is_meant), wanted, claim) {
        (Some(class), ..) => Ok(CheckResult::Ok(class.name_str().to_owned())),
        (None, Some(wanted), Some(claim)) => bail!(
            "there is no StorageClass \"{wanted}\". Set spec.storageClassName of the BorgBackupRepository to one of: \
             {names}. Then run `kubectl delete pvc {} -n {} --wait=false`. That PVC has no PersistentVolume yet.",
            claim.name_str(),
            cluster.namespace
        ),
        (None, ..) => {
            bail!(
                "the cluster has no default StorageClass. Run \
                `kubectl annotate storageclass CLASS {DEFAULT_CLASS}=true`, or pass --storage-class to \
                `kubectl borg create`. The StorageClasses are: {names}."
            )
        }
    }
}

pub fn claim(objects: &RepositoryObjects) -> Result<CheckResult> {
    let active = if Stage::of(objects) == Stage::Active { objects.own_claim() } else { None };
    let volume =
        active.and_then(bound_volume_name).with_context(|| trouble(objects, &format!("pvc {}", objects.id.name)))?;
    Ok(CheckResult::Ok(format!("bound to {volume}")))
}

pub async fn pod(cluster: &Cluster, objects: &RepositoryObjects) -> Result<CheckResult> {
    let pods = cluster.call(client::pods(&cluster.client, &objects.id)).await?;
    let pod = serving_pod(&pods).with_context(|| trouble(objects, &format!("deployment {}", objects.id.name)))?;
    Ok(CheckResult::Ok(format!("{} is ready", pod.name_str())))
}

/// The operator's explanation, which says what to do if the operator knows, and a command that shows more.
fn trouble(objects: &RepositoryObjects, object: &str) -> String {
    let explanation = objects.resource.as_ref().map(waiting::progress).unwrap_or_default();
    format!("{explanation} See `kubectl describe {object} -n {}`.", objects.id.namespace)
}
