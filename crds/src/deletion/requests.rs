//! The plugin's side: `undelete`, `purge` and `delete --keep-data`, one write at a time.

use k8s_openapi::api::core::v1::{Namespace, PersistentVolume, PersistentVolumeClaim};
use kube::core::ObjectMeta;

use super::{
    deadline,
    records::{Deletion, Home, Record, Saved},
    recovery::starts_empty,
    release,
};
use crate::{
    api::repository::StoredRepository,
    names::{Marks, PROVISIONED, REBIND, START_EMPTY, child_metadata},
    plan::{Action, Snapshot, Step},
    workloads::claims::{has_volume, volume_name},
};

/// What a request needs next.
#[derive(Clone, Debug, PartialEq)]
pub enum Next {
    Write(Box<Step>),
    /// Kubernetes must finish deleting the resource or its namespace.
    Wait,
    /// The rest is the operator's.
    Done,
}

/// Why a request cannot be met.
#[derive(Clone, Debug, PartialEq)]
pub enum Refusal {
    NotFound,
    NotDeleted,
    Purging,
    /// There is data, but no readable spec to create the resource from.
    NoSavedSpec,
    /// These volumes bear the name, and the request does not say which is meant.
    WhichVolume(Vec<String>),
    /// The repository has its claim, so no other volume can take that place.
    HasClaim,
}

/// The choices of an `undelete`.
#[derive(Clone, Debug, Default)]
pub struct Undelete {
    pub volume: Option<String>,
    /// Asks for an empty volume in place of a lost claim.
    pub start_empty: bool,
    /// Gives up waiting for a restore to bring the Secret.
    pub accept_new_host_key: bool,
    /// The spec as first seen, for a user who may not read it from the volume once the resource has gone.
    pub remembered: Option<Saved>,
}

impl From<Step> for Next {
    fn from(step: Step) -> Self {
        Self::Write(Box::new(step))
    }
}

impl Undelete {
    pub fn next(&self, snapshot: &Snapshot) -> Result<Next, Refusal> {
        let claim = snapshot.own_claim();
        let volume = self.volume_to_rebind(snapshot)?;
        let saved = snapshot.resource.as_ref().and_then(|resource| Saved::of(resource).ok());
        let saved = saved.or_else(|| claim.and_then(Saved::any)).or_else(|| self.remembered.clone());
        let saved = saved.or_else(|| volume.and_then(Saved::any));
        if saved.is_none() && snapshot.live_resource().is_none() {
            let exists = snapshot.resource.is_some() || claim.is_some() || volume.is_some();
            return Err(if exists { Refusal::NoSavedSpec } else { Refusal::NotFound });
        }
        let cancellation = match (claim, volume) {
            (Some(claim), _) => self.cancel_on_claim(snapshot, claim, saved.as_ref())?,
            (None, Some(volume)) => cancel_on_volume(snapshot, volume, saved.as_ref())?,
            (None, None) => None,
        };
        Ok(cancellation.map_or_else(|| self.revive(snapshot, volume, saved), Next::from))
    }

    /// The retained volume that this `undelete` would bind again, as far as the user can see volumes.
    pub fn volume_to_rebind<'a>(&self, snapshot: &'a Snapshot) -> Result<Option<&'a PersistentVolume>, Refusal> {
        match snapshot.own_claim() {
            Some(claim) if !claim.is_deleting() && self.wants_other_volume(claim) => Err(Refusal::HasClaim),
            Some(_) => Ok(None),
            None if self.start_empty => Ok(None),
            None => choose_volume(snapshot, self.volume.as_deref()),
        }
    }

    fn wants_other_volume(&self, claim: &PersistentVolumeClaim) -> bool {
        (self.start_empty && has_volume(claim))
            || (self.volume.is_some() && self.volume.as_deref() != volume_name(claim))
    }

    fn cancel_on_claim(
        &self,
        snapshot: &Snapshot,
        claim: &PersistentVolumeClaim,
        saved: Option<&Saved>,
    ) -> Result<Option<Step>, Refusal> {
        let cancelled = cancellation(snapshot, Deletion::original(claim))?;
        let saves = snapshot.live_resource().is_none() || self.accept_new_host_key;
        Ok(Action::Cancel.edit(claim, |claim| {
            cancelled.inspect(|cancelled| cancelled.write(claim));
            saved.filter(|_| saves).inspect(|saved| saved.write(claim));
        }))
    }

    fn revive(&self, snapshot: &Snapshot, volume: Option<&PersistentVolume>, saved: Option<Saved>) -> Next {
        let claim = snapshot.own_claim();
        let volume = volume.map(Marks::name_str).or(self.volume.as_deref()).or_else(|| volume_name(claim?));
        let request = match claim {
            // A claim that is being bound again has the request still to be met.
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
        match (&snapshot.resource, saved) {
            _ if snapshot.namespace_is_ending() => Next::Wait,
            (Some(resource), _) if resource.is_deleting() => release(resource).map_or(Next::Wait, Next::from),
            (Some(resource), _) => Action::Rebind.edit(resource, ask).map_or(Next::Done, Next::from),
            (None, None) => Next::Wait,
            (None, Some(saved)) => {
                let mut resource = saved.revive(&snapshot.id);
                if volume.is_some() || claim.is_none() {
                    resource.annotate(PROVISIONED, volume.unwrap_or_default());
                }
                ask(&mut resource);
                Action::CreateResource.create(resource).into()
            }
        }
    }
}

/// Stops the volume's clock, and makes the namespace its home: the one step that takes rights on volumes.
fn cancel_on_volume(
    snapshot: &Snapshot,
    volume: &PersistentVolume,
    saved: Option<&Saved>,
) -> Result<Option<Step>, Refusal> {
    let cancelled = cancellation(snapshot, Deletion::original(volume))?;
    let cancel = Action::Cancel.edit(volume, |volume| {
        cancelled.inspect(|cancelled| cancelled.write(volume));
        saved.filter(|_| snapshot.deleted_resource().is_some()).inspect(|saved| saved.write(volume));
        if let Some(namespace) = &snapshot.namespace {
            Home { namespace_uid: namespace.uid_str().to_owned() }.write(volume);
        }
    });
    let annotations = child_metadata(&snapshot.id).annotations;
    let metadata = ObjectMeta { name: Some(snapshot.id.namespace.clone()), annotations, ..ObjectMeta::default() };
    let namespace = || Action::CreateNamespace.create(Namespace { metadata, ..Namespace::default() });
    Ok(cancel.or_else(|| snapshot.namespace.is_none().then(namespace)))
}

/// The record that takes the place of `record`, unless there is nothing to cancel.
fn cancellation(snapshot: &Snapshot, record: Option<Deletion>) -> Result<Option<Deletion>, Refusal> {
    let resource_uid = snapshot.deleted_resource().map(|resource| resource.uid_str().to_owned());
    match (record, resource_uid) {
        (Some(Deletion::Purging { .. }), _) => Err(Refusal::Purging),
        (_, Some(resource_uid)) => Ok(Some(Deletion::Cancelled { resource_uid })),
        (Some(Deletion::Scheduled(due)), None) => Ok(Some(Deletion::Cancelled { resource_uid: due.resource_uid })),
        (_, None) => Ok(None),
    }
}

/// Ends the grace period of the repository, or of the retained volume that is named.
pub fn purge(snapshot: &Snapshot, volume: Option<&str>) -> Result<Next, Refusal> {
    let purging = Deletion::Purging { requested: true };
    let step = match (snapshot.own_claim(), volume) {
        (_, None) if snapshot.live_resource().is_some() => return Err(Refusal::NotDeleted),
        (Some(claim), None) => deadline::record(claim, &purging),
        (claim, _) => {
            let volume = choose_volume(snapshot, volume)?.ok_or(Refusal::NotFound)?;
            let is_claimed = snapshot.claim.as_ref().is_some_and(|claim| volume_name(claim) == Some(volume.name_str()));
            if is_claimed || (claim.is_none() && snapshot.live_resource().is_some()) {
                return Err(Refusal::NotDeleted);
            }
            deadline::record(volume, &purging)
        }
    };
    Ok(step.map_or(Next::Done, Next::from))
}

/// Deletes a resource that an `undelete` has created for `volume` just as a purge of that volume began.
///
/// The two write to different objects, so neither write can fail for the other. Each looks again after its own, and
/// whichever came second finds the resource, which could only ever be `Stalled`.
pub fn withdraw(snapshot: &Snapshot, volume: &str) -> Option<Step> {
    let resource = snapshot.live_resource()?;
    let is_purging = |record| matches!(record, Some(Deletion::Purging { .. }));
    let is_lost = match snapshot.own_claim() {
        Some(claim) => volume_name(claim) == Some(volume) && is_purging(Deletion::original(claim)),
        None => snapshot.retained_volume(Some(volume)).is_none_or(|found| is_purging(Deletion::original(found))),
    };
    let awaits_it = resource.annotation(PROVISIONED) == Some(volume) && !starts_empty(resource);
    (is_lost && awaits_it).then(|| Action::DeleteChild.delete(resource.clone()))
}

/// Says, before a resource is deleted or after, whether its data is kept with no deadline.
pub fn keep_data(snapshot: &Snapshot, keep: bool) -> Result<Option<Step>, Refusal> {
    let resource_uid = match (&snapshot.resource, snapshot.deletion()) {
        (_, Some(Deletion::Purging { .. })) => return Err(Refusal::Purging),
        (Some(resource), _) => resource.uid_str().to_owned(),
        (None, Some(Deletion::Scheduled(due))) => due.resource_uid,
        (None, _) => return Ok(None),
    };
    let kept = Deletion::Kept { resource_uid };
    Ok(match (snapshot.own_claim(), snapshot.retained_volume(None)) {
        (Some(claim), _) if keep => deadline::record(claim, &kept),
        (None, Some(volume)) if keep => deadline::record(volume, &kept),
        // Left by a `delete --keep-data` that was stopped before it deleted.
        (Some(claim), _) if snapshot.live_resource().is_some() && snapshot.deletion() == Some(kept) => {
            Action::Adopt.edit(claim, Deletion::erase)
        }
        _ => None,
    })
}

fn choose_volume<'a>(snapshot: &'a Snapshot, name: Option<&str>) -> Result<Option<&'a PersistentVolume>, Refusal> {
    let candidates: Vec<String> = snapshot.retained_volumes().map(|volume| volume.name_str().to_owned()).collect();
    match snapshot.retained_volume(name) {
        None if !candidates.is_empty() => Err(Refusal::WhichVolume(candidates)),
        chosen => Ok(chosen),
    }
}
