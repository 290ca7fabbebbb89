//! The deletion rules for PVs: how a PV is protected, and what happens to it after its PVC is deleted.

use borg_crds::names::{MetadataExt, PROVISIONED};
use k8s_openapi::api::core::v1::PersistentVolume;

use super::{
    Activity, Context, deadline, delete_server,
    records::{Deadline, Deletion, HomeNamespace, Protection, Record, SavedResource},
};
use crate::{
    plan::{Action, RepositoryObjects, Step},
    workloads::claims::volume_name,
};

const RETAIN: &str = "Retain";

/// Sets the reclaim policy of the repository's PV to `Retain`, so that the PV survives the deletion of its PVC.
pub(super) fn protect(objects: &RepositoryObjects, volume: &PersistentVolume) -> Option<Step> {
    Action::ProtectVolume.edit(volume, |volume| {
        let policy = volume.spec.get_or_insert_default().persistent_volume_reclaim_policy.replace(RETAIN.to_owned());
        // A restored copy keeps the original's stamp permanently, because it may point at the original's disk.
        if Protection::any(volume).is_none() {
            Protection { reclaim_policy: policy.unwrap_or_else(|| RETAIN.to_owned()) }.write(volume);
        }
        if let Some(namespace) = &objects.namespace {
            HomeNamespace { namespace_uid: namespace.uid_str().to_owned() }.write(volume);
        }
        volume.mark_for(&objects.id);
    })
}

/// Restores the PV's original reclaim policy. Unless that is `Retain`, Kubernetes erases the PV once it is released.
pub(super) fn unprotect(objects: &RepositoryObjects, volume: &PersistentVolume) -> Option<Step> {
    if !volume.belongs_to(&objects.id) {
        return None;
    }
    Action::UnprotectVolume.edit(volume, |volume| {
        let policy = Protection::any(volume).map_or_else(|| RETAIN.to_owned(), |original| original.reclaim_policy);
        let spec = volume.spec.get_or_insert_default();
        spec.persistent_volume_reclaim_policy = Some(policy);
        if let Some(claim) = &mut spec.claim_ref {
            // A restored PV has no uid in its claimRef, and would wait for a PVC instead of being released.
            claim.uid.get_or_insert_with(|| "purged".to_owned());
        }
        volume.unmark(&objects.id);
        for record in
            [Protection::ANNOTATION, HomeNamespace::ANNOTATION, SavedResource::ANNOTATION, Deletion::ANNOTATION]
        {
            volume.remove_annotation(record);
        }
    })
}

/// The next step for a retained PV.
pub(super) fn next_step(objects: &RepositoryObjects, volume: &PersistentVolume, context: &Context) -> Option<Step> {
    if volume.is_paused() {
        return None;
    }
    let record = Deletion::original(volume);
    let grace = |saved: Option<SavedResource>| {
        if Protection::is_copied(volume) { None } else { deadline::grace_of(saved.as_ref()) }
    };
    // Only a resource in the PV's own namespace may set the PV's grace period.
    let deleted_owner = objects.deleted_resource().filter(|resource| {
        objects.own_claim().is_none()
            && objects.is_home_of(volume)
            && resource.annotation(PROVISIONED) == Some(volume.name_str())
    });
    match (&record, deleted_owner) {
        (Some(Deletion::Purging { .. }), _) => {
            let is_abandoned = objects.claim.is_none() && objects.live_resource().is_none();
            let leftover = if is_abandoned && objects.is_home_of(volume) { delete_server(objects) } else { None };
            leftover.or_else(|| unprotect(objects, volume))
        }
        (_, Some(resource)) if !record.as_ref().is_some_and(|record| record.concerns(resource)) => {
            let saved = SavedResource::of(resource).ok().or_else(|| SavedResource::any(volume));
            let started = deadline::start(resource.uid_str(), grace(saved.clone()), context.now);
            let step = deadline::record(volume, &started)?;
            saved.and_then(|saved| Action::UpdateRecord.edit(volume, |volume| saved.write(volume))).or(Some(step))
        }
        (Some(Deletion::Scheduled(due)), _) if is_wanted(objects, volume) => {
            deadline::record(volume, &Deletion::Scheduled(Deadline { suspended: true, ..due.clone() }))
        }
        (Some(Deletion::Scheduled(due)), _) => {
            let unserved = Context { activity: Activity::NoServer, ..context.clone() };
            let next = deadline::advance(due, grace(SavedResource::any(volume)), &unserved)?;
            // Any other phase means that somebody is binding the PV by hand.
            let is_released = volume.status.as_ref().and_then(|status| status.phase.as_deref()) == Some("Released");
            (is_released || !matches!(next, Deletion::Purging { .. })).then(|| deadline::record(volume, &next))?
        }
        _ => None,
    }
}

/// Whether a PVC names this PV, or a live resource is waiting for a PV.
fn is_wanted(objects: &RepositoryObjects, volume: &PersistentVolume) -> bool {
    let is_claimed = objects.claim.as_ref().is_some_and(|claim| volume_name(claim) == Some(volume.name_str()));
    is_claimed || (objects.live_resource().is_some() && objects.own_claim().is_none())
}
