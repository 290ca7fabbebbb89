//! The `Resizing` condition.

use borg_crds::{
    api::repository::{RepositorySpec, reason},
    plan::Action,
    workloads::claims::{capacity, class_cannot_expand, requested_size},
};

use super::{Finding, Refusal};
use crate::repository::observe::Observed;

pub(super) fn finding(observed: &Observed, spec: &RepositorySpec, refusals: &[Refusal]) -> Finding {
    let idle = Finding::new(false, "Idle", "");
    let Some(claim) = observed.snapshot.own_claim() else { return idle };
    let (Some(wanted), Some(requested)) = (spec.size(), requested_size(claim)) else { return idle };
    let way_back = format!("Set storage back to {requested}.");
    if wanted < requested {
        let message = format!("A volume cannot shrink from {requested} to {wanted}. {way_back}");
        return Finding::new(false, reason::SHRINK_REFUSED, message);
    }
    if let Some(refusal) = refusals.iter().find(|refusal| refusal.has_own_condition && refusal.action == Action::Resize)
    {
        let has_room = observed.server.as_ref().is_some_and(|server| server.disk_can_hold(wanted));
        return if !class_cannot_expand(&refusal.message) {
            Finding::new(
                false,
                reason::EXPANSION_REFUSED,
                format!("The claim cannot grow: {}. {way_back}", refusal.message),
            )
        } else if has_room {
            let message = format!("The volume's class enforces no size, so only the quota was raised, to {wanted}.");
            Finding::new(false, reason::QUOTA_ONLY, message)
        } else {
            Finding::new(false, reason::EXPANSION_REFUSED, format!("The volume's class cannot expand. {way_back}"))
        };
    }
    match capacity(claim) {
        Some(capacity) if capacity < wanted => {
            let notes = claim.status.iter().flat_map(|status| status.conditions.iter().flatten());
            let notes: String = notes.filter_map(|note| Some(format!(" {}", note.message.as_ref()?))).collect();
            Finding::new(true, "Expanding", format!("The volume is growing from {capacity} to {wanted}.{notes}"))
        }
        _ => idle,
    }
}
