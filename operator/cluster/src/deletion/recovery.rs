//! How a live BorgBackupRepository gets existing data: by adopting a PVC, or by binding its retained PV again.

use borg_contract::{names::RepositoryId, values::size::Size};
use borg_crds::{
    names::{CREATED_BY, MetadataExt, PROVISIONED, REBIND, START_EMPTY, child_metadata},
    repository::StoredRepository,
};
use k8s_openapi::api::core::v1::{PersistentVolume, PersistentVolumeClaim};

use super::{
    delete,
    records::{Deletion, Record},
};
use crate::{
    plan::{Action, RepositoryObjects, Step},
    workloads::claims::{bound_volume_name, new_claim, storage_of, volume_name},
};

/// Only the kopf-based operator that set this finalizer would remove it, so it is removed here.
const KOPF_FINALIZER: &str = "kopf.zalando.org/KopfFinalizerMarker";

pub(super) fn next_step(objects: &RepositoryObjects) -> Option<Step> {
    if objects.namespace_is_ending() {
        return None;
    }
    let resource = objects.live_resource()?;
    match (objects.own_claim(), &objects.claim) {
        (Some(claim), _) if matches!(Deletion::original(claim), Some(Deletion::Purging { .. })) => None,
        (Some(claim), _) if claim.is_deleting() => release_deleted_claim(objects, resource, claim),
        (Some(claim), _) => bind(objects, resource, claim).or_else(|| note_volume(resource, claim)),
        (None, Some(foreign)) => take_over(objects, resource, foreign),
        (None, None) => {
            let volume = requested_volume(objects, resource)?;
            Some(Action::Rebind.create(claim_for(&objects.id, volume, resource.spec().ok()?.size()?)))
        }
    }
}

pub(super) fn starts_empty(resource: &StoredRepository) -> bool {
    resource.annotation(START_EMPTY) == Some("true")
}

/// The PV that `undelete` has requested, if this namespace is allowed to have it.
pub(super) fn requested_volume<'a>(
    objects: &'a RepositoryObjects,
    resource: &StoredRepository,
) -> Option<&'a PersistentVolume> {
    let name = resource.annotation(REBIND)?;
    objects.retained_volume((!name.is_empty()).then_some(name)).filter(|volume| {
        let is_purging = matches!(Deletion::original(*volume), Some(Deletion::Purging { .. }));
        objects.is_home_of(volume) && !is_purging && !volume.is_paused() && !volume.is_deleting()
    })
}

/// A deleted PVC stays Terminating while a pod uses it. The server is stopped only on request, and never if that would
/// erase a PV that the user has not given up.
fn release_deleted_claim(
    objects: &RepositoryObjects,
    resource: &StoredRepository,
    claim: &PersistentVolumeClaim,
) -> Option<Step> {
    let survives = objects.bound_volume().is_some() || volume_name(claim).is_none();
    let is_asked = starts_empty(resource) || (survives && resource.annotation(REBIND).is_some());
    if is_asked { delete(objects.own(&objects.deployment)) } else { None }
}

fn claim_for(id: &RepositoryId, volume: &PersistentVolume, size: Size) -> PersistentVolumeClaim {
    let offer = volume.spec.clone().unwrap_or_default();
    let size = storage_of(offer.capacity.as_ref()).map_or(size, |capacity| capacity.min(size));
    // An absent StorageClass would select the default one, so an empty name is used instead.
    let mut claim = new_claim(child_metadata(id), size, Some(offer.storage_class_name.unwrap_or_default()));
    let spec = claim.spec.get_or_insert_default();
    spec.access_modes = offer.access_modes;
    spec.volume_attributes_class_name = offer.volume_attributes_class_name;
    spec.volume_name.clone_from(&volume.metadata.name);
    claim
}

/// Points the PV at the new PVC by uid. Without a uid, any later PVC with that name could bind it.
fn bind(objects: &RepositoryObjects, resource: &StoredRepository, claim: &PersistentVolumeClaim) -> Option<Step> {
    let volume = requested_volume(objects, resource).filter(|volume| volume_name(claim) == Some(volume.name_str()))?;
    Action::Rebind.edit(volume, |volume| {
        Deletion::erase(volume);
        if let Some(reference) = volume.spec.as_mut().and_then(|spec| spec.claim_ref.as_mut()) {
            reference.uid.clone_from(&claim.metadata.uid);
            reference.resource_version = None;
        }
    })
}

/// Records the PV's name on the resource, and removes the annotations that requested a PV.
fn note_volume(resource: &StoredRepository, claim: &PersistentVolumeClaim) -> Option<Step> {
    let volume = bound_volume_name(claim)?;
    Action::UpdateRecord.edit(resource, |resource| {
        resource.annotate(PROVISIONED, volume);
        resource.remove_annotation(REBIND);
        resource.remove_annotation(START_EMPTY);
        resource.remove_finalizer(KOPF_FINALIZER);
    })
}

fn take_over(objects: &RepositoryObjects, resource: &StoredRepository, claim: &PersistentVolumeClaim) -> Option<Step> {
    let is_asked = resource.spec().is_ok_and(|spec| spec.takes_existing_claim());
    if !is_asked || claim.is_deleting() || claim.annotation(CREATED_BY).is_some() {
        return None;
    }
    Action::TakeOver.edit(claim, |claim| {
        Deletion::erase(claim);
        claim.mark_for(&objects.id);
    })
}
