//! Creates saved objects, and afterwards gives them their owners and their field managers back.

use std::collections::BTreeMap;

use anyhow::{Result, anyhow};
use borg_cluster::workloads::description::restored_mark;
use borg_contract::{
    job::{
        description::Continuation,
        objects::{GroupKind, list_at, text_at},
        reading::ArchiveEntry,
    },
    names::ScheduleId,
};
use borg_crds::names::{REHEARSAL, RESTORED};
use futures::{StreamExt, stream};
use k8s_openapi::DeepMerge;
use kube::{
    Api,
    api::{ApiResource, DynamicObject, ListParams, Patch, PatchParams, PostParams},
    core::ObjectMeta,
};
use serde_json::{Value, json};

use super::{
    manifest::{Purpose, without_node_ports},
    report::{Item, State},
    saved::Saved,
};
use crate::cluster::{ApiError, Cluster, MANAGER, objects::kinds::Kinds};

/// The field manager of an object that is created and not finished, by which the next attempt knows it.
const CREATOR: &str = "borg-recover";
const REQUESTS_AT_ONCE: usize = 8;

pub struct ObjectStep {
    pub item: Item,
    pub saved: Saved,
    pub manifest: Value,
    /// `None` if the cluster does not serve the kind.
    api: Option<Api<DynamicObject>>,
}

/// What a namespace has of some kinds, by kind and name.
type Present = BTreeMap<(GroupKind, String), ObjectMeta>;

pub async fn plan(target: &Cluster, all: Vec<Saved>, purpose: Purpose, all_kinds: bool) -> Result<Vec<ObjectStep>> {
    let (allowed, mut resources, mut steps) =
        (Kinds::permitted(target, "create", all_kinds).await?, BTreeMap::new(), Vec::new());
    for saved in all {
        let (mut item, key) =
            (Item::new(&saved.kind, &saved.name), (saved.api_version().to_owned(), saved.kind.kind.clone()));
        if !resources.contains_key(&key) {
            resources.insert(key.clone(), discover(target, &saved).await);
        }
        let resource = resources.get(&key).cloned().unwrap_or(Err(String::new()));
        match (saved.reason_to_leave_out(purpose), &resource) {
            (Some(reason), _) => item.set(State::LeftOut, reason),
            (_, Err(cause)) => item.set(State::NotBack, cause),
            _ if saved.kind.pair() == ("kopf.dev", "BorgBackupRepository") => item.set(State::NotBack, "a repository comes back with `kubectl borg undelete` or `kubectl borg create --from`."),
            (_, Ok(resource)) if !allowed.has(&resource.group, &resource.plural) => item.set(State::NotBack, match all_kinds {
                true => "you may not create this kind.",
                false => "it is not known that every editor of the namespace may create this kind. If you trust them, pass --all-kinds.",
            }),
            _ => {}
        }
        let api = match resource {
            Ok(resource) if item.state != State::LeftOut => {
                Some(Api::namespaced_with(target.client.clone(), &target.namespace, &resource))
            }
            _ => None,
        };
        steps.push(ObjectStep { item, manifest: saved.manifest(&target.namespace, purpose), saved, api });
    }
    let present = present(target, &steps).await?;
    steps.iter_mut().filter(|step| present.contains_key(&step.key())).for_each(|step| step.item.set(State::Exists, ""));
    Ok(steps)
}

/// The resource of a namespaced kind, or why there is none.
async fn discover(target: &Cluster, saved: &Saved) -> Result<ApiResource, String> {
    let (version, GroupKind { group, kind }) = (saved.api_version(), saved.kind.clone());
    let listed = match group.is_empty() {
        true => target.call(target.client.list_core_api_resources(version)).await,
        false => target.call(target.client.list_api_group_resources(version)).await,
    };
    let resources = match listed {
        Err(ApiError::NoDefinition) => Vec::new(),
        listed => listed.map_err(|error| error.to_string())?.resources,
    };
    match resources.into_iter().find(|found| found.kind == kind && !found.name.contains('/')) {
        Some(found) if found.namespaced => {
            let api_version = version.to_owned();
            Ok(ApiResource {
                version: version.rsplit('/').next().unwrap_or_default().to_owned(),
                api_version,
                group,
                kind,
                plural: found.name,
            })
        }
        Some(_) => Err("it is not a namespaced kind, and those are never created.".to_owned()),
        None => Err(format!(
            "the cluster does not serve this kind as {version}. Install its CRD, and run this command again."
        )),
    }
}

/// A kind that cannot be listed counts as absent, and creating its objects then tells the cause.
async fn present(target: &Cluster, steps: &[ObjectStep]) -> Result<Present> {
    let mut present = Present::new();
    for (kind, api) in BTreeMap::from_iter(steps.iter().filter_map(|step| Some((&step.saved.kind, step.api.as_ref()?))))
    {
        let listed = match target.call(api.list_metadata(&ListParams::default())).await {
            Err(error @ ApiError::Unreachable { .. }) => return Err(error.into()),
            listed => listed.into_iter().flatten().map(|found| found.metadata),
        };
        let staying = listed.filter(|metadata| metadata.deletion_timestamp.is_none());
        present.extend(staying.map(|metadata| ((kind.clone(), metadata.name.clone().unwrap_or_default()), metadata)));
    }
    Ok(present)
}

pub async fn create<'a>(target: &Cluster, steps: impl Iterator<Item = &'a mut ObjectStep>) {
    let create = async |step: &mut ObjectStep| {
        if let Err(error) = step.create(target).await {
            step.fail(&error);
        }
    };
    stream::iter(steps).for_each_concurrent(REQUESTS_AT_ONCE, &create).await;
}

/// `restored` are the PVCs that were filled just now. `archive` is given once everything is back. Until then, a schedule
/// of objects stays suspended, so that no archive of half a namespace becomes the newest.
pub async fn finish(
    target: &Cluster,
    steps: &mut [ObjectStep],
    restored: &[&str],
    purpose: Purpose,
    archive: Option<&ArchiveEntry>,
) -> Result<()> {
    let present = present(target, steps).await?;
    let awaited = Vec::from_iter(steps.iter().filter(|step| step.item.state == State::NotBack).map(ObjectStep::key));
    let finish = async |step: &mut ObjectStep| {
        let Some(live) = present.get(&step.key()) else { return };
        let is_new = is_unfinished(live);
        let has_mark = |name: &str| live.annotations.as_ref().is_some_and(|all| all.contains_key(name));
        let lacks_owners =
            live.owner_references.is_none() && !list_at(&step.saved.json, "/metadata/ownerReferences").is_empty();
        let is_restored = step.saved.is_claim()
            && (restored.contains(&step.saved.name.as_str()) || (has_mark(RESTORED) && lacks_owners));
        let saves_objects = step.saved.schedule().is_some_and(|spec| spec.saves_objects());
        let awaits_owner =
            list_at(&step.saved.json, "/metadata/ownerReferences").iter().any(|owner| awaited.contains(&key_of(owner)));
        let patch = match purpose {
            Purpose::Rehearsal { starts: true } if has_mark(REHEARSAL) && step.saved.has_replicas() => {
                step.item.set(State::Back, "started");
                json!({"metadata": {"annotations": {REHEARSAL: null}}, "spec": {"replicas": step.saved.json.pointer("/spec/replicas")}})
            }
            Purpose::Rehearsal { .. } => return,
            _ if saves_objects => match archive {
                Some(archive) => resumption(
                    &step.saved,
                    live,
                    archive,
                    is_new.then(|| original_metadata(&step.saved, live, &present)),
                ),
                None if is_new => return "suspended until everything is back".clone_into(&mut step.item.message),
                None => return,
            },
            _ if awaits_owner || !(is_new || is_restored) => return,
            _ => json!({"metadata": original_metadata(&step.saved, live, &present)}),
        };
        if let Err(error) = step.patch(target, patch).await {
            step.fail(&error.context("it is there, but did not get its owners and field managers"));
        }
    };
    stream::iter(steps).for_each_concurrent(REQUESTS_AT_ONCE, &finish).await;
    Ok(())
}

/// The patch after which a schedule's runs take the namespace for the one in `archive`. `metadata` is given for a new one.
fn resumption(saved: &Saved, live: &ObjectMeta, archive: &ArchiveEntry, metadata: Option<Value>) -> Value {
    let mut patch = match metadata {
        Some(metadata) => json!({"metadata": metadata, "spec": {"suspend": saved.json.pointer("/spec/suspend")}}),
        None => json!({}),
    };
    if let Some(lineage) = archive.description.as_ref().and_then(|description| description.objects.as_ref()?.lineage())
    {
        let series = ScheduleId::new(live.namespace.as_deref().unwrap_or_default(), &saved.name).series();
        let mark = restored_mark(
            live.uid.as_deref().unwrap_or_default(),
            Continuation { series, lineage: lineage.to_owned(), supersedes: None },
        );
        patch.merge_from(json!({"metadata": {"annotations": {RESTORED: mark}}}));
    }
    patch
}

fn is_unfinished(live: &ObjectMeta) -> bool {
    live.managed_fields.iter().flatten().any(|entry| entry.manager.as_deref() == Some(CREATOR))
}

fn key_of(owner: &Value) -> (GroupKind, String) {
    (GroupKind::of(owner), text_at(owner, "/name").to_owned())
}

/// An owner that is not there is dropped, because Kubernetes would delete the object for it.
fn original_metadata(saved: &Saved, live: &ObjectMeta, present: &Present) -> Value {
    let renewed = |owner: &Value| {
        let mut owner = owner.clone();
        *owner.get_mut("uid")? = json!(present.get(&key_of(&owner))?.uid);
        Some(owner)
    };
    let owners = Vec::from_iter(list_at(&saved.json, "/metadata/ownerReferences").iter().filter_map(renewed));
    let owners = live.owner_references.as_ref().map_or(json!(owners), |adopted| json!(adopted));
    let earlier =
        list_at(&saved.json, "/metadata/managedFields").iter().filter(|entry| text_at(entry, "/manager") != CREATOR);
    let since = live
        .managed_fields
        .iter()
        .flatten()
        .filter(|entry| entry.manager.as_deref() != Some(CREATOR))
        .map(|entry| json!(entry));
    // Of two entries of one manager and operation, the API server keeps the later. Only an empty entry clears the list.
    let managers = Vec::from_iter(since.chain(earlier.cloned()));
    json!({"uid": live.uid, "ownerReferences": owners, "managedFields": if managers.is_empty() { json!([{}]) } else { json!(managers) }})
}

impl ObjectStep {
    fn key(&self) -> (GroupKind, String) {
        (self.saved.kind.clone(), self.saved.name.clone())
    }

    fn api(&self) -> Result<&Api<DynamicObject>> {
        self.api.as_ref().ok_or_else(|| anyhow!("the cluster does not serve this kind."))
    }

    fn fail(&mut self, error: &anyhow::Error) {
        self.item.set(State::NotBack, self.saved.safe_to_show(&format!("{error:#}")));
    }

    async fn create(&mut self, target: &Cluster) -> Result<()> {
        if self.item.state == State::Planned {
            let mut outcome = self.send(target).await;
            if self.saved.kind.pair() == ("", "Service")
                && outcome.as_ref().is_err_and(|error| error.to_string().to_lowercase().contains("nodeport"))
            {
                without_node_ports(&mut self.manifest);
                "with other node ports, because its own are not available".clone_into(&mut self.item.message);
                outcome = self.send(target).await;
            }
            self.item.state = if outcome? { State::Back } else { State::Exists };
        }
        if self.item.state == State::Exists
            && self.key() == (GroupKind::new("", "ServiceAccount"), "default".to_owned())
        {
            self.fill_in_default_account(target).await?;
        }
        Ok(())
    }

    /// Whether this is a Secret that something else has made, with other values than it had.
    pub async fn has_other_values(&self, target: &Cluster) -> Result<bool> {
        let is_made_again =
            ["kubernetes.io/service-account-token", "helm.sh/release.v1"].contains(&text_at(&self.saved.json, "/type"));
        if self.item.state != State::Exists || self.saved.kind.pair() != ("", "Secret") || is_made_again {
            return Ok(false);
        }
        let live = target.call(self.api()?.get_opt(&self.saved.name)).await?;
        Ok(live
            .is_some_and(|live| !is_unfinished(&live.metadata) && live.data.get("data") != self.manifest.get("data")))
    }

    /// Returns false if something else has created the object meanwhile.
    async fn send(&self, target: &Cluster) -> Result<bool> {
        let object: DynamicObject =
            serde_json::from_value(self.manifest.clone()).map_err(|_| anyhow!("its metadata is malformed."))?;
        let (api, params) = (self.api()?, PostParams { field_manager: Some(CREATOR.to_owned()), dry_run: false });
        let attempt = async {
            match api.create(&params, &object).await {
                Err(kube::Error::Api(status))
                    if status.is_already_exists() && !status.message.contains("being deleted") =>
                {
                    Ok(false)
                }
                outcome => outcome.map(|_| true),
            }
        };
        Ok(target.call(attempt).await?)
    }

    /// Kubernetes gives every namespace this account, without the pull secrets and the annotations that it had.
    async fn fill_in_default_account(&self, target: &Cluster) -> Result<()> {
        let live = json!(target.call(self.api()?.get(&self.saved.name)).await?);
        let missing = |pointer: &str| live.pointer(pointer).or(self.manifest.pointer(pointer));
        let wanted = json!({"metadata": {"annotations": missing("/metadata/annotations"), "labels": missing("/metadata/labels")},
            "imagePullSecrets": missing("/imagePullSecrets"), "automountServiceAccountToken": missing("/automountServiceAccountToken")});
        self.patch(target, wanted).await
    }

    async fn patch(&self, target: &Cluster, patch: Value) -> Result<()> {
        let params = PatchParams { field_manager: Some(MANAGER.to_owned()), ..PatchParams::default() };
        Ok(target.call(self.api()?.patch(&self.saved.name, &params, &Patch::Merge(patch))).await.map(drop)?)
    }
}
