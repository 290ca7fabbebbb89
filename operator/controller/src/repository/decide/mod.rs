//! Decides the writes for a repository, as pure functions. There is one module for each object that it owns.

mod claim;
mod deployment;
mod external;
mod passphrase_copies;
mod refresh;
mod secret;
mod service;

use borg_crds::{
    api::repository::{RepositorySpec, StoredRepository},
    deletion::{
        self, Obstacle, Stage,
        records::{Record, Saved},
    },
    names::{CREATED_BY, Marks, child_metadata},
    plan::{Action, Snapshot, Step},
    workloads::claims::new_claim,
};
use kube::Resource;

use super::observe::Observed;

pub use deployment::restart_waits;
pub use refresh::server_lags;

/// The data comes first. A write that was refused holds up only itself, or with the lifecycle, what follows from it.
pub fn steps(observed: &Observed) -> Vec<Step> {
    // The purge erases the records that say whether a copy of the passphrase may go, so that is settled before.
    let copies = passphrase_copies::step(&observed.snapshot, observed.server.as_ref(), &observed.passphrase_copies);
    let lifecycle = deletion::next_step(&observed.snapshot, &observed.context());
    copies.into_iter().chain(lifecycle).chain(children(observed)).collect()
}

/// The writes that the children need now. Each stands on its own, so one that is refused holds up no other.
pub fn children(observed: &Observed) -> Vec<Step> {
    let snapshot = &observed.snapshot;
    if snapshot.is_paused() || snapshot.namespace_is_ending() {
        return Vec::new();
    }
    let stage = Stage::of(snapshot);
    let Some(Saved { spec, .. }) = snapshot.declared() else { return Vec::new() };
    let is_declared = snapshot.resource.as_ref().is_some_and(|resource| Saved::of(resource).is_ok());
    let has_claim = snapshot.own_claim().is_some_and(|claim| !claim.is_deleting());

    let steps = match stage {
        Stage::New if is_declared && clashes(snapshot).is_empty() => {
            let claim =
                spec.size().map(|size| new_claim(child_metadata(&snapshot.id), size, spec.storage_class_name.clone()));
            vec![claim.map(|claim| Action::CreateChild.create(claim))]
        }
        _ if snapshot.awaits_restored_secret() => Vec::new(),
        Stage::Active | Stage::Deleted { .. } | Stage::Undeleting if is_declared && has_claim => vec![
            secret::step(observed, &spec, &stage),
            service::step(snapshot),
            external::step(snapshot, &spec),
            deployment::step(observed, &spec),
            claim::marks(snapshot),
            claim::resize(snapshot, &spec),
            refresh::step(observed),
        ],
        // Whoever may edit a claim can forge its saved spec, so that never decides what runs. Keys are still revoked.
        Stage::Deleted { .. } | Stage::Orphaned | Stage::Blocked(Obstacle::ClaimDeleted)
            if snapshot.own(&snapshot.secret).is_some()
                && snapshot.own_claim().is_some_and(|c| !Saved::is_copied(c)) =>
        {
            vec![secret::step(observed, &spec, &stage), claim::marks(snapshot), refresh::step(observed)]
        }
        _ => Vec::new(),
    };
    steps.into_iter().flatten().collect()
}

/// The kinds of the children whose name a stranger has.
pub fn clashes(snapshot: &Snapshot) -> Vec<&'static str> {
    [
        ("PersistentVolumeClaim", Slot::of(snapshot, &snapshot.claim).is_taken()),
        ("Secret", Slot::of(snapshot, &snapshot.secret).is_taken()),
        ("Service", Slot::of(snapshot, &snapshot.service).is_taken()),
        ("Deployment", Slot::of(snapshot, &snapshot.deployment).is_taken()),
    ]
    .into_iter()
    .filter_map(|(kind, is_taken)| is_taken.then_some(kind))
    .collect()
}

/// What stands under a child's name.
enum Slot<'a, K> {
    Free,
    Ours(&'a K),
    /// An earlier operator made it for this resource, which asks to take it over.
    Inherited(&'a K),
    Taken,
}

impl<'a, K: Resource> Slot<'a, K> {
    fn of(snapshot: &Snapshot, child: &'a Option<K>) -> Self {
        let Some(child) = child else { return Self::Free };
        let spec = snapshot.live_resource().and_then(|resource| resource.spec().ok());
        let mut owners = child.meta().owner_references.iter().flatten();
        let is_inherited = spec.is_some_and(RepositorySpec::takes_existing_claim)
            && child.annotation(CREATED_BY).is_none()
            && owners.any(|owner| owner.kind == StoredRepository::kind(&()) && owner.name == snapshot.id.name);
        match child {
            child if child.belongs_to(&snapshot.id) => Self::Ours(child),
            child if is_inherited => Self::Inherited(child),
            _ => Self::Taken,
        }
    }

    fn is_taken(&self) -> bool {
        matches!(self, Self::Taken)
    }
}

#[cfg(test)]
mod tests;
