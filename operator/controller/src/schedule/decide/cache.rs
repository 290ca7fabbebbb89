//! The PVC that keeps Borg's cache. It only saves time, so no run depends on it.

use borg_cluster::workloads::{
    claims::{capacity, storage_class},
    placement::is_shared,
};
use borg_contract::values::size::Size;
use borg_crds::names::MetadataExt;
use k8s_openapi::api::core::v1::PersistentVolumeClaim;

use crate::schedule::observe::Observed;

pub(super) const PREPARED: &str = "borg.kopf.dev/prepared";
/// Kubernetes sets this on a PVC whose StorageClass creates volumes on demand.
const PROVISIONER: &str = "volume.kubernetes.io/storage-provisioner";
/// A smaller source is read again in seconds.
const SMALL_SOURCE: Size = Size(1 << 30);
const SMALLEST: u64 = 256 << 20;
const LARGEST: u64 = 8 << 30;
const FOR_A_DUMP: Size = Size(1 << 30);

/// Whether the schedule has a cache, or is about to get one.
pub fn is_expected(observed: &Observed) -> bool {
    observed.spec.own_source().is_some() && (observed.cache.is_some() || size(observed).is_some())
}

pub fn is_prepared(observed: &Observed) -> bool {
    // Comparing the uid detects a restored PVC, whose volume may be new.
    observed.own(observed.cache.as_ref()).is_some_and(|claim| claim.annotation(PREPARED) == Some(claim.uid_str()))
}

/// `None` if the source needs no cache, or has no volume yet.
pub(super) fn size(observed: &Observed) -> Option<Size> {
    let asked = observed.spec.cache.as_ref();
    let source = observed.source.as_ref().and_then(capacity).unwrap_or_default();
    match asked.and_then(|cache| Size::from_quantity(cache.storage.as_ref()?)) {
        Some(size) => Some(size),
        None if asked.is_none() && observed.spec.saves_objects() => None,
        None if observed.spec.claim_name().is_none() => Some(FOR_A_DUMP),
        None if asked.is_none() && source < SMALL_SOURCE => None,
        // Borg needs about 400 bytes for each file, so this is enough for files of 20 KiB on average.
        None => Some(Size((source.0 / 50).clamp(SMALLEST, LARGEST).next_power_of_two())),
    }
}

/// The source's StorageClass is known to work where the source is. It is not used for a shared file system, whose
/// smallest volume can be very large, or where an administrator creates each volume by hand.
pub(super) fn class(observed: &Observed) -> Option<String> {
    let suits = |source: &&PersistentVolumeClaim| source.annotation(PROVISIONER).is_some() && !is_shared(source);
    let asked = observed.spec.cache.as_ref().and_then(|cache| cache.storage_class_name.as_deref());
    asked.or_else(|| storage_class(observed.source.as_ref().filter(suits)?)).map(str::to_owned)
}
