//! The `Resizing` condition.

use borg_crds::{
    api::repository::{RepositorySpec, reason},
    names::RepositoryId,
    plan::Action,
    workloads::claims::{capacity, class_cannot_expand, requested_size},
};

use super::{ConditionValue, FailedWrite};
use crate::repository::observe::Observed;

pub(super) fn finding(observed: &Observed, spec: &RepositorySpec, failed_writes: &[FailedWrite]) -> ConditionValue {
    let idle = ConditionValue::new(false, "Idle", "");
    let Some(claim) = observed.objects.own_claim() else { return idle };
    let (Some(wanted), Some(requested)) = (spec.size(), requested_size(claim)) else { return idle };
    let RepositoryId { name, namespace } = &observed.objects.id;
    let way_back = format!("To set spec.storage back, run `kubectl borg resize {name} {requested} -n {namespace}`.");
    if wanted < requested {
        let message = format!("The PVC {name} cannot shrink from {requested} to {wanted}. {way_back}");
        return ConditionValue::new(false, reason::SHRINK_REFUSED, message);
    }
    if let Some(failed_write) = failed_writes
        .iter()
        .find(|failed_write| failed_write.has_own_condition && failed_write.action == Action::Resize)
    {
        let has_room = observed.server.as_ref().is_some_and(|server| server.disk_can_hold(wanted));
        return if !class_cannot_expand(&failed_write.message) {
            ConditionValue::new(
                false,
                reason::EXPANSION_REFUSED,
                format!("The PVC {name} cannot grow: {}. {way_back}", failed_write.message),
            )
        } else if has_room {
            let message = format!(
                "The StorageClass does not enforce the size of a volume, so only the quota was raised, to {wanted}."
            );
            ConditionValue::new(false, reason::QUOTA_ONLY, message)
        } else {
            ConditionValue::new(
                false,
                reason::EXPANSION_REFUSED,
                format!("The StorageClass of the PVC {name} cannot expand volumes. {way_back}"),
            )
        };
    }
    match capacity(claim) {
        Some(capacity) if capacity < wanted => {
            let notes = claim.status.iter().flat_map(|status| status.conditions.iter().flatten());
            let notes: String = notes.filter_map(|note| Some(format!(" {}", note.message.as_ref()?))).collect();
            ConditionValue::new(
                true,
                "Expanding",
                format!("The PVC {name} is growing from {capacity} to {wanted}.{notes}"),
            )
        }
        _ => idle,
    }
}
