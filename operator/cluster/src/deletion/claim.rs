//! The deletion rules while a repository has its PVC. The record on the PVC is then the authoritative one.

use borg_crds::names::MetadataExt;
use k8s_openapi::api::core::v1::{PersistentVolume, PersistentVolumeClaim};

use super::{
    Context, deadline, delete, delete_server,
    records::{Deadline, Deletion, Protection, Record, SavedResource},
    volume,
};
use crate::plan::{Action, RepositoryObjects, Step};

pub(super) fn next_step(objects: &RepositoryObjects, context: &Context) -> Option<Step> {
    let claim = objects.own_claim()?;
    if let Some(Deletion::Purging { requested }) = Deletion::original(claim) {
        return purge(objects, claim, requested);
    }
    let volume = objects.bound_volume();
    volume
        .and_then(|volume| volume::protect(objects, volume))
        .or_else(|| follow_resource(objects, claim, context))
        .or_else(|| save_spec(objects, claim))
        .or_else(|| copy_records(claim, volume?))
}

fn purge(objects: &RepositoryObjects, claim: &PersistentVolumeClaim, requested: bool) -> Option<Step> {
    let erasable = objects.bound_volume().filter(|volume| requested || !Protection::is_copied(*volume));
    // Unprotect the PV before deleting the PVC: afterwards, no record would say that the PV may be erased.
    delete_server(objects).or_else(|| volume::unprotect(objects, erasable?)).or_else(|| delete(Some(claim)))
}

fn follow_resource(objects: &RepositoryObjects, claim: &PersistentVolumeClaim, context: &Context) -> Option<Step> {
    let record = Deletion::original(claim);
    let grace = || {
        let is_copy = objects.bound_volume().is_some_and(Protection::is_copied);
        if is_copy { None } else { deadline::grace_of(objects.declared().as_ref()) }
    };
    match (&objects.resource, &record) {
        // `delete --keep-data` writes this record before it deletes the resource.
        (Some(resource), Some(kept @ Deletion::Kept { .. })) if kept.concerns(resource) => None,
        (Some(resource), _) if !resource.is_deleting() => Action::Adopt.edit(claim, Deletion::erase),
        (Some(resource), _) if !record.as_ref().is_some_and(|record| record.concerns(resource)) => {
            deadline::record(claim, &deadline::start(resource.uid_str(), grace(), context.now))
        }
        (_, Some(Deletion::Scheduled(due))) => deadline::record(claim, &deadline::advance(due, grace(), context)?),
        _ => None,
    }
}

fn save_spec(objects: &RepositoryObjects, claim: &PersistentVolumeClaim) -> Option<Step> {
    // Saving would stamp the PVC as an original, which would end the wait for the restored Secret.
    if objects.awaits_restored_secret() {
        return None;
    }
    let saved = SavedResource::of(objects.resource.as_ref()?).ok()?;
    Action::UpdateRecord.edit(claim, |claim| saved.write(claim))
}

/// Copies the PVC's records to the PV, so that they survive the deletion of the PVC or the namespace.
fn copy_records(claim: &PersistentVolumeClaim, volume: &PersistentVolume) -> Option<Step> {
    Action::UpdateRecord.edit(volume, |volume| {
        if let Some(saved) = SavedResource::any(claim) {
            saved.write(volume);
        }
        match Deletion::original(claim) {
            Some(Deletion::Scheduled(due)) => Deletion::Scheduled(Deadline { suspended: true, ..due }).write(volume),
            Some(record) => record.write(volume),
            None => Deletion::erase(volume),
        }
    })
}
