//! The `Resizing` condition.

use borg_crds::{
    api::repository::{RepositorySpec, reason},
    plan::Action,
    workloads::claims::{capacity, class_cannot_expand, requested_size},
};

use super::{ConditionValue, FailedWrite};
use crate::repository::observe::Observed;

pub(super) fn finding(observed: &Observed, spec: &RepositorySpec, failed_writes: &[FailedWrite]) -> ConditionValue {
    let idle = ConditionValue::new(false, "Idle", "");
    let Some(claim) = observed.objects.own_claim() else { return idle };
    let (Some(wanted), Some(requested)) = (spec.size(), requested_size(claim)) else { return idle };
    let way_back = format!("Set storage back to {requested}.");
    if wanted < requested {
        let message = format!("A volume cannot shrink from {requested} to {wanted}. {way_back}");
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
                format!("The claim cannot grow: {}. {way_back}", failed_write.message),
            )
        } else if has_room {
            let message = format!("The volume's class enforces no size, so only the quota was raised, to {wanted}.");
            ConditionValue::new(false, reason::QUOTA_ONLY, message)
        } else {
            ConditionValue::new(
                false,
                reason::EXPANSION_REFUSED,
                format!("The volume's class cannot expand. {way_back}"),
            )
        };
    }
    match capacity(claim) {
        Some(capacity) if capacity < wanted => {
            let notes = claim.status.iter().flat_map(|status| status.conditions.iter().flatten());
            let notes: String = notes.filter_map(|note| Some(format!(" {}", note.message.as_ref()?))).collect();
            ConditionValue::new(true, "Expanding", format!("The volume is growing from {capacity} to {wanted}.{notes}"))
        }
        _ => idle,
    }
}
