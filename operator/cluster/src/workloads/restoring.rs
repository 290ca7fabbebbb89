//! PVCs that a restore has begun to write to. No run may take half of a restore for the application's data.

use borg_crds::names::{MetadataExt, RESTORING};
use k8s_openapi::api::core::v1::PersistentVolumeClaim;

/// Why the PVC is not backed up, if that is so.
pub fn unfinished(claim: &PersistentVolumeClaim) -> Option<String> {
    let (name, namespace) = (claim.name_str(), claim.metadata.namespace.as_deref().unwrap_or_default());
    claim.annotation(RESTORING).map(|_| {
        format!(
            "A restore into the PVC {name} has not been seen to finish, so no run reads it. If that restore has failed or \
             was interrupted, repeat it. To back the PVC up as it is, run `kubectl annotate pvc {name} -n {namespace} \
             {RESTORING}-`."
        )
    })
}
