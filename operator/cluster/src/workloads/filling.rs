//! PVCs that fill themselves from a backup, by naming a BorgBackupSchedule in `spec.dataSourceRef`.

use borg_crds::{
    names::{FILLED_VOLUME, MetadataExt},
    schedule::StoredSchedule,
};
use k8s_openapi::api::core::v1::PersistentVolumeClaim;
use kube::Resource;

use super::claims::volume_name;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Filling {
    /// The PVC has no volume yet.
    Waiting,
    Done,
    /// The PVC has a volume that was not filled. Some provisioners ignore a data source, and bind an empty volume.
    Bypassed,
}

impl Filling {
    /// `None` if the PVC names no schedule.
    pub fn of(claim: &PersistentVolumeClaim) -> Option<Self> {
        named_schedule(claim)?;
        Some(match volume_name(claim) {
            None => Self::Waiting,
            volume if volume == claim.annotation(FILLED_VOLUME) => Self::Done,
            Some(_) => Self::Bypassed,
        })
    }
}

pub fn named_schedule(claim: &PersistentVolumeClaim) -> Option<&str> {
    let source = claim.spec.as_ref()?.data_source_ref.as_ref()?;
    let is_ours =
        source.api_group.as_deref() == Some(&StoredSchedule::group(&())) && source.kind == StoredSchedule::kind(&());
    is_ours.then_some(&source.name)
}

/// Explains [`Filling::Bypassed`]. `schedule` is the name under which `restore` finds the PVC's archives.
pub fn bypass_advice(claim: &PersistentVolumeClaim, schedule: &str) -> String {
    let (name, namespace) = (claim.name_str(), claim.metadata.namespace.as_deref().unwrap_or_default());
    format!(
        "The PVC {name} was bound to a volume that was not filled from a backup, probably because its provisioner \
         ignores spec.dataSourceRef. It is not backed up, so that it cannot displace the real backups. Stop its \
         application, and fill it with `kubectl borg restore {schedule} -n {namespace} --to-claim {name} --exact`. If \
         its content is right as it is, run `kubectl annotate pvc {name} -n {namespace} --overwrite {FILLED_VOLUME}={}`.",
        volume_name(claim).unwrap_or_default()
    )
}
