//! The rules while a repository has its claim, which then holds the record that decides.

use k8s_openapi::api::core::v1::{PersistentVolume, PersistentVolumeClaim};

use super::{
    Context, deadline, delete, delete_server,
    records::{Deadline, Deletion, Protection, Record, Saved},
    volume,
};
use crate::{
    names::Marks,
    plan::{Action, Snapshot, Step},
};

pub(super) fn next_step(snapshot: &Snapshot, context: &Context) -> Option<Step> {
    let claim = snapshot.own_claim()?;
    if let Some(Deletion::Purging { requested }) = Deletion::original(claim) {
        return purge(snapshot, claim, requested);
    }
    let volume = snapshot.bound_volume();
    volume
        .and_then(|volume| volume::protect(snapshot, volume))
        .or_else(|| follow_resource(snapshot, claim, context))
        .or_else(|| save_spec(snapshot, claim))
        .or_else(|| copy_records(claim, volume?))
}

fn purge(snapshot: &Snapshot, claim: &PersistentVolumeClaim, requested: bool) -> Option<Step> {
    let erasable = snapshot.bound_volume().filter(|volume| requested || !Protection::is_copied(*volume));
    // The volume comes before the claim: once the claim is gone, nothing says that it may be erased.
    delete_server(snapshot).or_else(|| volume::unprotect(snapshot, erasable?)).or_else(|| delete(Some(claim)))
}

fn follow_resource(snapshot: &Snapshot, claim: &PersistentVolumeClaim, context: &Context) -> Option<Step> {
    let record = Deletion::original(claim);
    let grace = || {
        let is_copy = snapshot.bound_volume().is_some_and(Protection::is_copied);
        deadline::grace_of(snapshot.declared().as_ref()).filter(|_| !is_copy)
    };
    match (&snapshot.resource, &record) {
        // `delete --keep-data` writes this first, and deletes next.
        (Some(resource), Some(kept @ Deletion::Kept { .. })) if kept.concerns(resource) => None,
        (Some(resource), _) if !resource.is_deleting() => Action::Adopt.edit(claim, Deletion::erase),
        (Some(resource), _) if !record.as_ref().is_some_and(|record| record.concerns(resource)) => {
            deadline::record(claim, &deadline::start(resource.uid_str(), grace(), context.now))
        }
        (_, Some(Deletion::Scheduled(due))) => deadline::record(claim, &deadline::advance(due, grace(), context)?),
        _ => None,
    }
}

fn save_spec(snapshot: &Snapshot, claim: &PersistentVolumeClaim) -> Option<Step> {
    // Saving stamps the claim as an original, which would end the wait.
    if snapshot.awaits_restored_secret() {
        return None;
    }
    let saved = Saved::of(snapshot.resource.as_ref()?).ok()?;
    Action::UpdateRecord.edit(claim, |claim| saved.write(claim))
}

/// Gives the volume what it needs to stand alone, should the claim or the namespace go.
fn copy_records(claim: &PersistentVolumeClaim, volume: &PersistentVolume) -> Option<Step> {
    Action::UpdateRecord.edit(volume, |volume| {
        if let Some(saved) = Saved::any(claim) {
            saved.write(volume);
        }
        match Deletion::original(claim) {
            Some(Deletion::Scheduled(due)) => Deletion::Scheduled(Deadline { suspended: true, ..due }).write(volume),
            Some(record) => record.write(volume),
            None => Deletion::erase(volume),
        }
    })
}
