//! The plugin's side: `undelete`, `purge` and `delete --keep-data`, one write at a time.

use borg_crds::{
    names::{MetadataExt, PROVISIONED, REBIND, START_EMPTY, child_metadata},
    repository::StoredRepository,
};
use k8s_openapi::api::core::v1::{Namespace, PersistentVolume, PersistentVolumeClaim};
use kube::core::ObjectMeta;

use super::{
    deadline,
    records::{Deletion, HomeNamespace, Record, SavedResource},
    recovery::starts_empty,
    release,
};
use crate::{
    plan::{Action, RepositoryObjects, Step},
    workloads::claims::{has_volume, volume_name},
};

/// What a request needs next.
#[derive(Clone, Debug, PartialEq)]
pub enum NextStep {
    Write(Box<Step>),
    /// Kubernetes must first finish deleting the resource or its namespace.
    Wait,
    /// The operator does the rest.
    Done,
}

/// Why a request is refused.
#[derive(Clone, Debug, PartialEq)]
pub enum RequestError {
    NotFound,
    NotDeleted,
    Purging,
    /// There is data, but no readable spec to create the resource from.
    NoSavedSpec,
    /// These PVs are reserved for the repository's name, and the request does not say which one to use.
    WhichVolume(Vec<String>),
    /// The repository already has a PVC, so it cannot use another PV.
    HasClaim,
    /// Something else has the name that a PV was to get.
    NameTaken,
}

/// The options of an `undelete`.
#[derive(Clone, Debug, Default)]
pub struct Undelete {
    pub volume: Option<String>,
    /// Requests an empty PVC in place of a lost one.
    pub start_empty: bool,
    /// Stops waiting for a restore tool to bring back the Secret with the host key.
    pub accept_new_host_key: bool,
    /// The spec as it was first read, for a user who may not read it from the PV after the resource is deleted.
    pub remembered: Option<SavedResource>,
}

impl From<Step> for NextStep {
    fn from(step: Step) -> Self {
        Self::Write(Box::new(step))
    }
}

impl Undelete {
    pub fn next(&self, objects: &RepositoryObjects) -> Result<NextStep, RequestError> {
        let claim = objects.own_claim();
        let volume = self.volume_to_rebind(objects)?;
        let saved = objects.resource.as_ref().and_then(|resource| SavedResource::of(resource).ok());
        let saved = saved.or_else(|| claim.and_then(SavedResource::any)).or_else(|| self.remembered.clone());
        let saved = saved.or_else(|| volume.and_then(SavedResource::any));
        if saved.is_none() && objects.live_resource().is_none() {
            let exists = objects.resource.is_some() || claim.is_some() || volume.is_some();
            return Err(if exists { RequestError::NoSavedSpec } else { RequestError::NotFound });
        }
        let on_claim = claim.map(|claim| self.cancel_on_claim(objects, claim, saved.as_ref())).transpose()?;
        let on_volume = volume.map(|volume| cancel_on_volume(objects, volume, saved.as_ref())).transpose()?;
        let cancellation = on_claim.flatten().or(on_volume.flatten());
        Ok(cancellation.map_or_else(|| self.revive(objects, volume, saved), NextStep::from))
    }

    /// The retained PV that this `undelete` would bind again, among the PVs that the user may read.
    pub fn volume_to_rebind<'a>(
        &self,
        objects: &'a RepositoryObjects,
    ) -> Result<Option<&'a PersistentVolume>, RequestError> {
        match objects.own_claim() {
            Some(claim) if !claim.is_deleting() && self.wants_other_volume(claim) => Err(RequestError::HasClaim),
            _ if self.start_empty => Ok(None),
            Some(_) => Ok(objects.awaited_volume()),
            None => choose_volume(objects, self.volume.as_deref()),
        }
    }

    fn wants_other_volume(&self, claim: &PersistentVolumeClaim) -> bool {
        (self.start_empty && has_volume(claim))
            || (self.volume.is_some() && self.volume.as_deref() != volume_name(claim))
    }

    fn cancel_on_claim(
        &self,
        objects: &RepositoryObjects,
        claim: &PersistentVolumeClaim,
        saved: Option<&SavedResource>,
    ) -> Result<Option<Step>, RequestError> {
        let cancelled = cancellation(objects, Deletion::original(claim))?;
        let saves = objects.live_resource().is_none() || self.accept_new_host_key;
        Ok(Action::Cancel.edit(claim, |claim| {
            cancelled.inspect(|cancelled| cancelled.write(claim));
            if saves && let Some(saved) = saved {
                saved.write(claim);
            }
        }))
    }

    fn revive(
        &self,
        objects: &RepositoryObjects,
        volume: Option<&PersistentVolume>,
        saved: Option<SavedResource>,
    ) -> NextStep {
        let claim = objects.own_claim();
        let volume = volume.map(MetadataExt::name_str).or(self.volume.as_deref()).or_else(|| volume_name(claim?));
        let request = match claim {
            // A PVC that is not bound to its retained PV yet still needs the request, so it does not match here.
            Some(claim) if !claim.is_deleting() && (has_volume(claim) || volume.is_none()) => None,
            _ if self.start_empty => Some((START_EMPTY, "true")),
            _ => Some((REBIND, volume.unwrap_or_default())),
        };
        let ask = |resource: &mut StoredRepository| {
            if let Some((name, value)) = request {
                resource.remove_annotation(if name == REBIND { START_EMPTY } else { REBIND });
                resource.annotate(name, value);
            }
        };
        match (&objects.resource, saved) {
            _ if objects.namespace_is_ending() => NextStep::Wait,
            (Some(resource), _) if resource.is_deleting() => release(resource).map_or(NextStep::Wait, NextStep::from),
            (Some(resource), _) => Action::Rebind.edit(resource, ask).map_or(NextStep::Done, NextStep::from),
            (None, None) => NextStep::Wait,
            (None, Some(saved)) => {
                let mut resource = saved.revive(&objects.id);
                if volume.is_some() || claim.is_none() {
                    resource.annotate(PROVISIONED, volume.unwrap_or_default());
                }
                ask(&mut resource);
                Action::CreateResource.create(resource).into()
            }
        }
    }
}

/// Reserves a retained PV for the name of `target`, which an ordinary `undelete` of that name then brings back.
pub fn hand_over(
    objects: &RepositoryObjects,
    volume: Option<&str>,
    target: &RepositoryObjects,
) -> Result<Step, RequestError> {
    if target.resource.is_some() || target.claim.is_some() || target.retained_volumes().next().is_some() {
        return Err(RequestError::NameTaken);
    }
    let volume = choose_volume(objects, volume)?.ok_or(RequestError::NotFound)?;
    if objects.claim.as_ref().is_some_and(|claim| volume_name(claim) == Some(volume.name_str())) {
        return Err(RequestError::NotDeleted);
    }
    let cancelled = cancellation(target, Deletion::original(volume))?;
    let step = Action::UpdateRecord.edit(volume, |volume| {
        cancelled.inspect(|cancelled| cancelled.write(volume));
        // The repository that has the old name still uses its address and its place in the bucket.
        if let Some(mut saved) = SavedResource::any(volume) {
            (saved.spec.service, saved.spec.offsite) = (None, None);
            saved.write(volume);
        }
        volume.mark_for(&target.id);
        let reference = volume.spec.as_mut().and_then(|spec| spec.claim_ref.as_mut());
        reference.into_iter().for_each(|reference| reference.name = Some(target.id.name.clone()));
    });
    step.ok_or(RequestError::NameTaken)
}

/// Cancels the PV's deadline and assigns the PV to this namespace. Only this step needs permissions on PVs.
fn cancel_on_volume(
    objects: &RepositoryObjects,
    volume: &PersistentVolume,
    saved: Option<&SavedResource>,
) -> Result<Option<Step>, RequestError> {
    let cancelled = cancellation(objects, Deletion::original(volume))?;
    let cancel = Action::Cancel.edit(volume, |volume| {
        cancelled.inspect(|cancelled| cancelled.write(volume));
        if objects.deleted_resource().is_some()
            && let Some(saved) = saved
        {
            saved.write(volume);
        }
        if let Some(namespace) = &objects.namespace {
            HomeNamespace { namespace_uid: namespace.uid_str().to_owned() }.write(volume);
        }
    });
    let annotations = child_metadata(&objects.id).annotations;
    let metadata = ObjectMeta { name: Some(objects.id.namespace.clone()), annotations, ..ObjectMeta::default() };
    let namespace = || Action::CreateNamespace.create(Namespace { metadata, ..Namespace::default() });
    Ok(cancel.or_else(|| objects.namespace.is_none().then(namespace)))
}

/// The record that replaces `record`, or `None` if there is nothing to cancel.
fn cancellation(objects: &RepositoryObjects, record: Option<Deletion>) -> Result<Option<Deletion>, RequestError> {
    let resource_uid = objects.deleted_resource().map(|resource| resource.uid_str().to_owned());
    match (record, resource_uid) {
        (Some(Deletion::Purging { .. }), _) => Err(RequestError::Purging),
        (_, Some(resource_uid)) => Ok(Some(Deletion::Cancelled { resource_uid })),
        (Some(Deletion::Scheduled(due)), None) => Ok(Some(Deletion::Cancelled { resource_uid: due.resource_uid })),
        (_, None) => Ok(None),
    }
}

/// Ends the grace period of the repository, or of the retained PV named by `volume`.
pub fn purge(objects: &RepositoryObjects, volume: Option<&str>) -> Result<NextStep, RequestError> {
    let purging = Deletion::Purging { requested: true };
    let step = match (objects.own_claim(), volume) {
        (_, None) if objects.live_resource().is_some() => return Err(RequestError::NotDeleted),
        (Some(claim), None) => deadline::record(claim, &purging),
        (claim, _) => {
            let volume = choose_volume(objects, volume)?.ok_or(RequestError::NotFound)?;
            let is_claimed = objects.claim.as_ref().is_some_and(|claim| volume_name(claim) == Some(volume.name_str()));
            if is_claimed || (claim.is_none() && objects.live_resource().is_some()) {
                return Err(RequestError::NotDeleted);
            }
            deadline::record(volume, &purging)
        }
    };
    Ok(step.map_or(NextStep::Done, NextStep::from))
}

/// Deletes a resource that an `undelete` has created for `volume` just as a purge of that volume began.
///
/// The two commands write to different objects, so their writes cannot conflict. Each therefore reads again after its
/// write, and the later one finds the resource, which would otherwise stay `Stalled` forever.
pub fn withdraw(objects: &RepositoryObjects, volume: &str) -> Option<Step> {
    let resource = objects.live_resource()?;
    let is_purging = |record| matches!(record, Some(Deletion::Purging { .. }));
    let is_lost = match objects.own_claim() {
        Some(claim) => volume_name(claim) == Some(volume) && is_purging(Deletion::original(claim)),
        None => objects.retained_volume(Some(volume)).is_none_or(|found| is_purging(Deletion::original(found))),
    };
    let awaits_it = resource.annotation(PROVISIONED) == Some(volume) && !starts_empty(resource);
    (is_lost && awaits_it).then(|| Action::DeleteChild.delete(resource.clone()))
}

/// Records whether the data is kept with no deadline. This works before and after the resource is deleted.
pub fn keep_data(objects: &RepositoryObjects, keep: bool) -> Result<Option<Step>, RequestError> {
    let resource_uid = match (&objects.resource, objects.deletion()) {
        (_, Some(Deletion::Purging { .. })) => return Err(RequestError::Purging),
        (Some(resource), _) => resource.uid_str().to_owned(),
        (None, Some(Deletion::Scheduled(due))) => due.resource_uid,
        (None, _) => return Ok(None),
    };
    let kept = Deletion::Kept { resource_uid };
    Ok(match (objects.own_claim(), objects.retained_volume(None)) {
        (Some(claim), _) if keep => deadline::record(claim, &kept),
        (None, Some(volume)) if keep => deadline::record(volume, &kept),
        // This record was left by a `delete --keep-data` that was interrupted before it deleted the resource.
        (Some(claim), _) if objects.live_resource().is_some() && objects.deletion() == Some(kept) => {
            Action::Adopt.edit(claim, Deletion::erase)
        }
        _ => None,
    })
}

fn choose_volume<'a>(
    objects: &'a RepositoryObjects,
    name: Option<&str>,
) -> Result<Option<&'a PersistentVolume>, RequestError> {
    let candidates: Vec<String> = objects.retained_volumes().map(|volume| volume.name_str().to_owned()).collect();
    match objects.retained_volume(name) {
        None if !candidates.is_empty() => Err(RequestError::WhichVolume(candidates)),
        chosen => Ok(chosen),
    }
}
