//! Decides the writes for a repository, as pure functions. There is one module for each object that it owns.

mod claim;
mod deployment;
mod external;
pub mod offsite;
mod passphrase_copies;
mod refresh;
mod secret;
mod service;

use borg_cluster::{
    deletion,
    deletion::{
        Obstacle, Stage,
        records::{Record, SavedResource},
    },
    plan::{Action, RepositoryObjects, Step},
    workloads::claims::new_claim,
};
use borg_crds::{
    names::{CREATED_BY, MetadataExt, child_metadata},
    repository::{RepositorySpec, StoredRepository},
};
pub use deployment::restart_waits;
use kube::Resource;
pub use refresh::server_lags;

use super::observe::Observed;

/// The steps that protect the data come first. A refused write blocks only itself, except that a refused step of the
/// deletion lifecycle also blocks the later steps of that lifecycle.
pub fn steps(observed: &Observed) -> Vec<Step> {
    // Handle the passphrase copies first: the purge erases the records that say whether a copy may be deleted.
    let copies = passphrase_copies::step(&observed.objects, observed.server.as_ref(), &observed.passphrase_copies);
    let lifecycle = deletion::next_step(&observed.objects, &observed.context());
    copies.into_iter().chain(lifecycle).chain(children(observed)).collect()
}

/// The writes that the child objects need. They are independent, so a refused write does not block the others.
pub fn children(observed: &Observed) -> Vec<Step> {
    let objects = &observed.objects;
    if objects.is_paused() || objects.namespace_is_ending() {
        return Vec::new();
    }
    let stage = Stage::of(objects);
    let Some(SavedResource { spec, .. }) = objects.declared() else { return Vec::new() };
    let is_declared = objects.resource.as_ref().is_some_and(|resource| SavedResource::of(resource).is_ok());
    let has_claim = objects.own_claim().is_some_and(|claim| !claim.is_deleting());

    let steps = match stage {
        Stage::New if is_declared && clashes(objects).is_empty() => {
            let claim =
                spec.size().map(|size| new_claim(child_metadata(&objects.id), size, spec.storage_class_name.clone()));
            vec![claim.map(|claim| Action::CreateChild.create(claim))]
        }
        _ if objects.awaits_restored_secret() => Vec::new(),
        Stage::Active | Stage::Deleted { .. } | Stage::Undeleting if is_declared && has_claim => vec![
            secret::step(observed, &spec, &stage),
            service::step(objects, &spec),
            external::step(objects, &spec),
            deployment::step(observed, &spec),
            claim::marks(objects),
            claim::resize(objects, &spec),
            refresh::step(observed),
            offsite::forget_choice(observed),
        ],
        // Anyone who can edit the PVC can forge its saved spec, so that spec never starts a pod. Keys are still
        // revoked.
        Stage::Deleted { .. } | Stage::Orphaned | Stage::Blocked(Obstacle::ClaimDeleted)
            if objects.own(&objects.secret).is_some()
                && objects.own_claim().is_some_and(|c| !SavedResource::is_copied(c)) =>
        {
            vec![secret::step(observed, &spec, &stage), claim::marks(objects), refresh::step(observed)]
        }
        _ => Vec::new(),
    };
    steps.into_iter().flatten().collect()
}

/// The kinds of child object whose name is taken by an object that belongs to something else.
pub fn clashes(objects: &RepositoryObjects) -> Vec<&'static str> {
    [
        ("PersistentVolumeClaim", ChildSlot::of(objects, &objects.claim).is_taken()),
        ("Secret", ChildSlot::of(objects, &objects.secret).is_taken()),
        ("Service", ChildSlot::of(objects, &objects.service).is_taken()),
        ("Deployment", ChildSlot::of(objects, &objects.deployment).is_taken()),
    ]
    .into_iter()
    .filter_map(|(kind, is_taken)| is_taken.then_some(kind))
    .collect()
}

/// What exists under the name that a child object needs.
enum ChildSlot<'a, K> {
    Free,
    Ours(&'a K),
    /// An earlier operator created the object for this resource, and the spec asks to adopt it.
    Inherited(&'a K),
    Taken,
}

impl<'a, K: Resource> ChildSlot<'a, K> {
    fn of(objects: &RepositoryObjects, child: &'a Option<K>) -> Self {
        let Some(child) = child else { return Self::Free };
        let spec = objects.live_resource().and_then(|resource| resource.spec().ok());
        let mut owners = child.meta().owner_references.iter().flatten();
        let is_inherited = spec.is_some_and(RepositorySpec::takes_existing_claim)
            && child.annotation(CREATED_BY).is_none()
            && owners.any(|owner| owner.kind == StoredRepository::kind(&()) && owner.name == objects.id.name);
        match child {
            child if child.belongs_to(&objects.id) => Self::Ours(child),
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
