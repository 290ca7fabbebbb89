//! The labels, annotations and size of the repository's PVC.

use borg_cluster::{
    plan::{Action, RepositoryObjects, Step},
    workloads::claims::{capacity, has_volume, request_size, requested_size},
};
use borg_crds::{
    names::{HOST_KEY, MetadataExt},
    repository::RepositorySpec,
};

pub fn marks(objects: &RepositoryObjects) -> Option<Step> {
    Action::UpdateChild.edit(objects.own_claim()?, |claim| {
        claim.mark_for(&objects.id);
        if let Some(host_key) = crate::access::host_key(objects) {
            claim.annotate(HOST_KEY, host_key);
        }
    })
}

pub fn resize(objects: &RepositoryObjects, spec: &RepositorySpec) -> Option<Step> {
    let claim = objects.own_claim().filter(|claim| has_volume(claim))?;
    let (wanted, requested) = (spec.size()?, requested_size(claim)?);
    // A request that the provisioner has not met can still be lowered, but Kubernetes wants it to stay above the capacity.
    let takes_back = wanted < requested && capacity(claim).is_some_and(|capacity| capacity < wanted);
    if wanted <= requested && !takes_back {
        return None;
    }
    Action::Resize.edit(claim, |claim| request_size(claim, wanted))
}
