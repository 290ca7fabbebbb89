//! Refuses settings that cannot work in this cluster, before they are saved.

use anyhow::{Context, Result, anyhow, bail};
use borg_cluster::{
    client,
    workloads::{claims::storage_class, selection},
};
use borg_contract::{
    job::{CLAIM_IN_PING, NO_CLAIM_TO_PING},
    names::RepositoryId,
    values::{passphrase, size::Size, text::is_dotted_name},
};
use borg_crds::{
    names::MetadataExt,
    repository::StoredRepository,
    schedule::{DumpVolume, ScheduleSpec, UrlSecretKey},
};
use k8s_openapi::api::{
    core::v1::{PersistentVolumeClaim, Secret, ServiceAccount},
    storage::v1::StorageClass,
};
use kube::{Api, api::ListParams};

use crate::{
    cluster::{Cluster, IfPermitted, objects::account},
    terminal::output,
};

/// Checks that the schedule may use the repository, and returns the repository. If the user may not read the
/// repository, this returns `None`, and the operator reports any problem later.
pub async fn usable_destination(cluster: &Cluster, id: &RepositoryId) -> Result<Option<StoredRepository>> {
    let Some(found) = cluster.call(client::resource(&cluster.client, id)).await.if_permitted()? else {
        return Ok(None);
    };
    let (name, namespace, own) = (&id.name, &id.namespace, &cluster.namespace);
    let resource = found
        .with_context(|| format!("there is no BorgBackupRepository {id}. See `kubectl borg list -n {namespace}`."))?;
    if resource.is_deleting() {
        bail!("the repository {id} is deleted. Run `kubectl borg undelete {name} -n {namespace}` first.");
    }
    let allowed = resource.spec().map(|spec| spec.allowed_namespaces.clone()).unwrap_or_default();
    if namespace != own && !allowed.contains(own) {
        bail!(
            "the repository {id} does not allow schedules from the namespace {own}. Its owner can allow them with \
             `kubectl borg set {name} -n {namespace} --allow-namespace {own}`."
        );
    }
    Ok(Some(resource))
}

/// Checks what differs between `before` and `spec`. Skips each check that the user lacks the permission for.
pub async fn ensure_usable(cluster: &Cluster, before: &ScheduleSpec, spec: &ScheduleSpec) -> Result<()> {
    let namespace = &cluster.namespace;
    for volume in volumes(spec).filter(|volume| volumes(before).all(|known| known != *volume)) {
        let size = Size::from_quantity(&volume.storage).unwrap_or_default();
        cluster.ensure_storage(size, volume.storage_class_name.as_deref()).await?;
    }
    if let Some(name) = spec.service_account_name.as_ref()
        && spec.service_account_name != before.service_account_name
        && !account::is_used_by(spec)
        && (!is_dotted_name(name) || matches!(cluster.get::<ServiceAccount>(name).await.if_permitted()?, Some(None)))
    {
        bail!(
            "the namespace {namespace} has no ServiceAccount {name}. See `kubectl get serviceaccounts -n {namespace}`."
        );
    }
    let has_claim = |spec: &ScheduleSpec| spec.claim_name().is_some() || spec.claim_selector().is_some();
    if let Some(ping) = spec.ping.as_ref()
        && (spec.ping != before.ping || has_claim(spec) != has_claim(before))
    {
        ensure_ping_url(cluster, &ping.url_secret_ref, has_claim(spec)).await?;
    }
    let is_same_source = (spec.claim_name(), spec.claim_selector(), spec.is_cloned())
        == (before.claim_name(), before.claim_selector(), before.is_cloned());
    if is_same_source || (spec.claim_selector().is_none() && !spec.is_cloned()) {
        return Ok(());
    }
    let claims = cluster.call(cluster.api::<PersistentVolumeClaim>().list(&ListParams::default())).await?.items;
    let sources = sources_among(&claims, spec, namespace)?;
    if spec.is_cloned() {
        warn_about_retained_clones(cluster, &sources).await?;
    }
    Ok(())
}

async fn ensure_ping_url(cluster: &Cluster, reference: &UrlSecretKey, has_claim: bool) -> Result<()> {
    let (namespace, name, key) = (&cluster.namespace, &reference.name, reference.key());
    let Some(secret) = cluster.get::<Secret>(name).await.if_permitted()? else { return Ok(()) };
    let Some(url) = secret.and_then(|secret| secret.data?.remove(key)) else {
        bail!(
            "there is no Secret {name} with the key {key}. Put the URL into a file, and run `kubectl create secret generic {name} -n \
             {namespace} --from-file={key}=FILE`."
        );
    };
    if !has_claim && passphrase::read(&url.0).is_ok_and(|url| url.contains(CLAIM_IN_PING)) {
        bail!("cannot ping with the Secret {name}: {NO_CLAIM_TO_PING}");
    }
    Ok(())
}

fn volumes(spec: &ScheduleSpec) -> impl Iterator<Item = &DumpVolume> {
    spec.source.iter().flat_map(|source| &source.dump_volume).chain(spec.drill.iter().flat_map(|drill| &drill.volume))
}

pub fn sources_among<'a>(
    claims: &'a [PersistentVolumeClaim],
    spec: &ScheduleSpec,
    namespace: &str,
) -> Result<Vec<&'a PersistentVolumeClaim>> {
    let Some(selector) = spec.claim_selector() else {
        return Ok(claims.iter().filter(|claim| spec.claim_name() == Some(claim.name_str())).collect());
    };
    let selected = selection::select(selector, claims).map_err(|cause| anyhow!("the selector is invalid: {cause}."))?;
    let (labels, limit) = (selection::describe(selector), ScheduleSpec::MAX_SELECTED_CLAIMS);
    match selected.len() {
        0 => bail!(
            "the selector \"{labels}\" matches no PVC in the namespace {namespace}. See `kubectl get pvc -n {namespace} \
             --show-labels`."
        ),
        count if count > limit => bail!(
            "the selector \"{labels}\" matches {count} PVCs, and a schedule backs up at most {limit}. Divide them among \
             several schedules and repositories."
        ),
        _ => Ok(selected),
    }
}

async fn warn_about_retained_clones(cluster: &Cluster, sources: &[&PersistentVolumeClaim]) -> Result<()> {
    let api: Api<StorageClass> = Api::all(cluster.client.clone());
    let classes = cluster.call(api.list(&ListParams::default())).await.if_permitted()?.into_iter().flatten();
    let is_used = |class: &StorageClass| sources.iter().any(|claim| storage_class(claim) == Some(class.name_str()));
    for class in classes.filter(|class| class.reclaim_policy.as_deref() == Some("Retain") && is_used(class)) {
        output::warning(&format!(
            "the StorageClass {} has the reclaim policy Retain, so each run leaves the PersistentVolume of its clone \
             behind. An administrator must delete those, or you can use --method live.",
            class.name_str()
        ));
    }
    Ok(())
}
