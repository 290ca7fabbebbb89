//! Publishes events for the writes and status changes that a user may want to look up later.

use borg_cluster::plan::{Action, RepositoryObjects, Step};
use borg_contract::reason::Reason;
use borg_crds::repository::{RepositoryStatus, StoredRepository, condition};
use kube::{
    Resource,
    runtime::events::{Event, EventType},
};

use crate::runtime::events::{Events, event};

/// The event is attached to the BorgBackupRepository if possible, otherwise to its PVC or PV.
pub async fn announce_step(events: &Events, objects: &RepositoryObjects, step: &Step) {
    let Some(event) = for_step(step) else { return };
    let resource = objects.resource.as_ref().map(|resource| resource.object_ref(&()));
    let claim = || objects.own_claim().map(|claim| claim.object_ref(&()));
    let subject = if objects.namespace_is_ending() { None } else { resource.or_else(claim) };
    if let Some(subject) = subject.or_else(|| objects.volumes.first().map(|volume| volume.object_ref(&()))) {
        events.publish(&event, &subject).await;
    }
}

pub async fn announce_changes(events: &Events, resource: &StoredRepository, status: &RepositoryStatus) {
    for event in for_changes(&resource.status().cloned().unwrap_or_default(), status) {
        events.publish(&event, &resource.object_ref(&())).await;
    }
}

fn for_step(step: &Step) -> Option<Event> {
    let kind = step.write.object().api_resource().kind;
    let (type_, reason, note) = match step.action {
        Action::CreateChild => (EventType::Normal, "Created", format!("Created the {kind}.")),
        Action::TakeOver => (EventType::Normal, "TookOver", format!("Adopted the existing {kind}.")),
        Action::Rebind => {
            (EventType::Normal, "Rebinding", "Binding the retained PersistentVolume to a PVC again.".to_owned())
        }
        Action::Adopt => {
            (EventType::Normal, "Undeleted", "The repository was undeleted and is in use again.".to_owned())
        }
        Action::Schedule(time) => (
            EventType::Warning,
            "PurgeScheduled",
            format!("The repository was deleted. Its data will be purged at {time}."),
        ),
        Action::Postpone(time) => (
            EventType::Warning,
            "PurgePostponed",
            format!("The operator missed the purge time, so it postponed the purge to {time}."),
        ),
        Action::Keep => {
            (EventType::Normal, "DataKept", "The data is kept until you run `kubectl borg purge`.".to_owned())
        }
        Action::BeginPurge => (
            EventType::Warning,
            "Purging",
            "The grace period is over, so the repository's data is being purged.".to_owned(),
        ),
        _ => return None,
    };
    // The recorder merges events with the same reason and action even if their notes differ, so the action names the
    // kind.
    Some(event(type_, reason, &note, &format!("{:?} {kind}", step.action)))
}

fn for_changes(before: &RepositoryStatus, after: &RepositoryStatus) -> Vec<Event> {
    let mut events = Vec::new();
    for now in &after.conditions {
        let earlier = before.condition(&now.type_);
        if earlier.is_some_and(|earlier| (&earlier.status, &earlier.message) == (&now.status, &now.message)) {
            continue;
        }
        let was_updating = earlier.is_some_and(|earlier| earlier.status == "Unknown");
        let type_ = match (now.type_.as_str(), now.status.as_str(), Reason::of(&now.reason)) {
            (condition::READY, "True", _) if !was_updating => EventType::Normal,
            (condition::VERIFIED, "True", _) if before.damage().is_some() => EventType::Normal,
            (condition::RESIZING, "True", _) | (condition::RESIZING, _, Reason::QuotaOnly) => EventType::Normal,
            (condition::RECONCILING, "True", Reason::Starting | Reason::Updating | Reason::ClaimUnbound) => continue,
            (condition::RECONCILING, _, Reason::Restoring) => EventType::Normal,
            (condition::OFFSITE, _, Reason::RestartPending) => continue,
            (condition::OFFSITE, "True", _) if earlier.is_none_or(|earlier| earlier.status != "True") => {
                EventType::Normal
            }
            (condition::OFFSITE, "False", _) | (condition::OFFSITE, _, Reason::StartedEmpty) => EventType::Warning,
            (condition::STALLED | condition::RECONCILING | condition::FULL | condition::STALE, "True", _)
            | (condition::EXPOSED, _, Reason::WriteRefused | Reason::NameClash)
            | (condition::KEYS_VALID | condition::VERIFIED | condition::UNDO_WINDOW, "False", _)
            | (condition::RESIZING, _, Reason::ShrinkRefused | Reason::ExpansionRefused) => EventType::Warning,
            _ => continue,
        };
        let generation = after.observed_generation.unwrap_or_default();
        events.push(event(type_, &now.reason, &now.message, &format!("Reconcile generation {generation}")));
    }
    if before.host_key.is_some() && after.host_key.is_some() && before.host_key != after.host_key {
        let note = "The ssh host key was missing from the repository's Secret, so the operator generated a new one. \
                    Clients that pin the host key need the new one from status.hostKey.";
        events.push(event(EventType::Warning, "HostKeyChanged", note, "Reconcile"));
    }
    events
}
