//! The PVCs that a schedule's selector selects, and their child schedules.

use borg_cluster::workloads::selection;
use borg_crds::{names::MetadataExt, schedule::StoredSchedule};
use k8s_openapi::api::core::v1::PersistentVolumeClaim;

use crate::schedule::observe::Observed;

/// The selected PVCs, by name, or what is wrong with the selector.
pub fn selected(observed: &Observed) -> Result<Vec<&PersistentVolumeClaim>, String> {
    let mut claims =
        observed.spec.claim_selector().map_or(Ok(Vec::new()), |wanted| selection::select(wanted, &observed.claims))?;
    claims.sort_by_key(|claim| claim.name_str());
    Ok(claims)
}

pub fn child_for<'a>(observed: &'a Observed, claim: &PersistentVolumeClaim) -> Option<&'a StoredSchedule> {
    let id = observed.id.child(claim.name_str());
    observed.children.iter().find(|child| child.name_str() == id.name)
}
