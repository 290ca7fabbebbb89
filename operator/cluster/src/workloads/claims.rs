//! Builds PVCs, and reads their size, StorageClass and binding.

use std::collections::BTreeMap;

use borg_contract::values::size::Size;
use borg_crds::names::MetadataExt;
use k8s_openapi::{
    api::core::v1::{PersistentVolume, PersistentVolumeClaim, PersistentVolumeClaimSpec},
    apimachinery::pkg::api::resource::Quantity,
};
use kube::core::ObjectMeta;

/// Builds a `ReadWriteOnce` PVC.
pub fn new_claim(metadata: ObjectMeta, size: Size, class: Option<String>) -> PersistentVolumeClaim {
    let access_modes = Some(vec!["ReadWriteOnce".to_owned()]);
    let spec = PersistentVolumeClaimSpec { access_modes, storage_class_name: class, ..Default::default() };
    let mut claim = PersistentVolumeClaim { metadata, spec: Some(spec), status: None };
    request_size(&mut claim, size);
    claim
}

/// The name of the PV that `claim` is bound to or asks for.
pub fn volume_name(claim: &PersistentVolumeClaim) -> Option<&str> {
    claim.spec.as_ref()?.volume_name.as_deref()
}

pub fn is_bound(volume: &PersistentVolume, claim: &PersistentVolumeClaim) -> bool {
    let claim_uid = volume.spec.as_ref().and_then(|spec| spec.claim_ref.as_ref()?.uid.as_deref());
    volume_name(claim) == Some(volume.name_str()) && claim_uid == Some(claim.uid_str())
}

pub fn has_volume(claim: &PersistentVolumeClaim) -> bool {
    claim.status.as_ref().and_then(|status| status.phase.as_deref()) == Some("Bound")
}

/// The name of the PV that `claim` is bound to, and not of one that it only asks for.
pub fn bound_volume_name(claim: &PersistentVolumeClaim) -> Option<&str> {
    if has_volume(claim) { volume_name(claim) } else { None }
}

pub fn storage_class(claim: &PersistentVolumeClaim) -> Option<&str> {
    claim.spec.as_ref()?.storage_class_name.as_deref()
}

pub fn requested_size(claim: &PersistentVolumeClaim) -> Option<Size> {
    storage_of(claim.spec.as_ref()?.resources.as_ref()?.requests.as_ref())
}

pub fn request_size(claim: &mut PersistentVolumeClaim, size: Size) {
    let resources = claim.spec.get_or_insert_default().resources.get_or_insert_default();
    resources.requests.get_or_insert_default().insert("storage".to_owned(), quantity(size));
}

/// Whether a PVC resize was refused because of the StorageClass, rather than a quota or a missing permission.
pub fn class_cannot_expand(refusal: &str) -> bool {
    refusal.contains("must support resize")
}

pub fn capacity(claim: &PersistentVolumeClaim) -> Option<Size> {
    storage_of(claim.status.as_ref()?.capacity.as_ref())
}

/// The lowest size that a PVC can request. While an expansion is pending, that is just above its capacity.
pub fn lowest_request(claim: &PersistentVolumeClaim) -> Option<Size> {
    let just_above = capacity(claim).map(|capacity| Size((capacity.0 | ((1 << 20) - 1)).saturating_add(1)));
    requested_size(claim).map(|requested| just_above.map_or(requested, |lowest| lowest.min(requested)))
}

pub fn storage_of(resources: Option<&BTreeMap<String, Quantity>>) -> Option<Size> {
    Size::from_quantity(&resources?.get("storage")?.0)
}

pub fn quantity(size: Size) -> Quantity {
    Quantity(size.to_string())
}
