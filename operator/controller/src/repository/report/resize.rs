//! The `Resizing` condition.

use std::time::Duration;

use borg_cluster::{
    plan::Action,
    workloads::claims::{capacity, class_cannot_expand, lowest_request, requested_size},
};
use borg_contract::{
    names::RepositoryId,
    reason::Reason,
    values::{period::after, size::Size},
};
use borg_crds::repository::{RepositorySpec, condition};

use super::{ConditionValue, FailedWrite};
use crate::repository::observe::Observed;

/// A driver that can expand volumes marks the PVC within moments. Some StorageClasses allow expansion without one.
const USUAL_RESPONSE: Duration = Duration::from_secs(10);
const LATEST_RESPONSE: Duration = Duration::from_mins(2);

pub(super) fn finding(observed: &Observed, spec: &RepositorySpec, failed_writes: &[FailedWrite]) -> ConditionValue {
    let idle = ConditionValue::new(false, "Idle", "");
    let Some(claim) = observed.objects.own_claim() else { return idle };
    let (Some(wanted), Some(requested)) = (spec.size(), requested_size(claim)) else { return idle };
    let RepositoryId { name, namespace } = &observed.objects.id;
    let way_back = format!("To set spec.storage back, run `kubectl borg resize {name} {requested} -n {namespace}`.");
    if wanted < requested {
        let refusal = failed_writes.iter().find(|failed_write| failed_write.action == Action::Resize);
        let message = match (refusal, capacity(claim).filter(|capacity| *capacity < requested)) {
            (Some(refusal), _) => format!(
                "The request of the PVC {name} cannot be lowered from {requested} to {wanted}: {}. {way_back}",
                refusal.message
            ),
            (None, Some(capacity)) => format!(
                "The request of the PVC {name} must stay above its capacity of {capacity}. To lower it as far as \
                 possible, run `kubectl borg resize {name} {} -n {namespace}`.",
                lowest_request(claim).unwrap_or(requested)
            ),
            (None, None) => format!("The PVC {name} cannot shrink from {requested} to {wanted}. {way_back}"),
        };
        return ConditionValue::new(false, Reason::ShrinkRefused, message);
    }
    let has_room = observed.server.as_ref().is_some_and(|server| server.disk_can_hold(wanted));
    let quota_only = || {
        let message =
            format!("The StorageClass does not enforce the size of a volume, so only the quota was set to {wanted}.");
        ConditionValue::new(false, Reason::QuotaOnly, message)
    };
    if let Some(failed_write) = failed_writes
        .iter()
        .find(|failed_write| failed_write.has_own_condition && failed_write.action == Action::Resize)
    {
        return if !class_cannot_expand(&failed_write.message) {
            ConditionValue::new(
                false,
                Reason::ExpansionRefused,
                format!("The PVC {name} cannot grow: {}. {way_back}", failed_write.message),
            )
        } else if has_room {
            quota_only()
        } else {
            ConditionValue::new(
                false,
                Reason::ExpansionRefused,
                format!("The StorageClass of the PVC {name} cannot expand volumes. {way_back}"),
            )
        };
    }
    let Some(capacity) = capacity(claim).filter(|capacity| *capacity < wanted) else { return idle };
    let status = claim.status.clone().unwrap_or_default();
    let is_taken_up = status.conditions.is_some() || status.allocated_resource_statuses.is_some();
    let is_infeasible =
        status.allocated_resource_statuses.iter().flatten().any(|(_, state)| state.ends_with("Infeasible"));
    let notes = status.conditions.iter().flatten();
    let notes: String = notes.filter_map(|note| Some(format!(" {}", note.message.as_ref()?))).collect();
    let previous = observed.objects.resource.as_ref().and_then(|resource| resource.status());
    let since = previous.and_then(|status| status.holds(condition::RESIZING)).map(|found| found.last_transition_time.0);
    let has_lasted = |time: Duration| since.is_some_and(|since| after(since, time) <= observed.now);
    let was_quota_only = previous
        .and_then(|status| status.condition(condition::RESIZING))
        .is_some_and(|found| found.reason == Reason::QuotaOnly);
    if has_room && !is_taken_up && (was_quota_only || has_lasted(USUAL_RESPONSE)) {
        quota_only()
    } else if is_infeasible || (!is_taken_up && has_lasted(LATEST_RESPONSE)) {
        let disk =
            observed.server.as_ref().map(|server| Size(server.disk_bytes)).filter(|disk| disk.0 / 2 > capacity.0);
        let room = disk.map(|disk| format!(" The disk under it has room for any size up to {}.", disk.approximate()));
        let notes = notes + &room.unwrap_or_default();
        let message = format!(
            "The StorageClass of the PVC {name} allows expansion, but its storage driver does not grow the volume from \
             {capacity} to {wanted}.{notes} See `kubectl describe pvc {name} -n {namespace}`. To lower the request \
             as far as possible, run `kubectl borg resize {name} {} -n {namespace}`.",
            lowest_request(claim).unwrap_or(requested)
        );
        ConditionValue::new(true, Reason::ExpansionStuck, message)
    } else {
        ConditionValue::new(true, "Expanding", format!("The PVC {name} is growing from {capacity} to {wanted}.{notes}"))
    }
}
