//! Builds a repository's status from what the reconcile observed.

pub mod events;
mod exposure;
mod integrity;
pub mod metrics;
mod offsite;
mod resize;
mod server;
mod staleness;
mod verdict;

use std::time::Duration;

use borg_cluster::{
    client::serving_pod,
    deletion::{ListingEntry, Stage},
    workloads::claims::capacity,
};
use borg_contract::{
    names::RepositoryId,
    server::ServerStatus,
    values::{
        size::Size,
        text::{printable, truncate},
    },
};
use borg_crds::{
    names::MetadataExt,
    repository::{RepositorySpec, RepositoryStatus, State, StoredRepository, VolumeProtection, condition},
};

use super::{decide, observe::Observed};
use crate::{
    access,
    runtime::{conditions::ConditionValue, failed_write::FailedWrite, readiness::Health},
};

/// How often an active repository is polled for the figures that only its server knows. This needs no API request.
const IN_USE: Duration = Duration::from_secs(15);
const AT_REST: Duration = Duration::from_secs(60);
/// Polls for changes that no watch reports: objects that belong to something else, and clients of a repository that is
/// about to be purged.
const UNWATCHED: Duration = Duration::from_secs(5);
const WHILE_COPYING: Duration = Duration::from_secs(2);
const WHILE_SERVER_LAGS: Duration = Duration::from_millis(200);

pub fn status(
    observed: &Observed,
    resource: &StoredRepository,
    failed_writes: &[FailedWrite],
    protects_volumes: bool,
) -> RepositoryStatus {
    let objects = &observed.objects;
    let (stage, server) = (Stage::of(objects), observed.server.as_ref());
    let previous = resource.status().cloned().unwrap_or_default();
    let spec = resource.spec().ok();
    let verdict = verdict::of(observed, resource, failed_writes);

    let [ready, reconciling, stalled] = verdict.conditions();
    let findings = [
        (condition::READY, Some(ready)),
        (condition::RECONCILING, Some(reconciling)),
        (condition::STALLED, Some(stalled)),
        (condition::KEYS_VALID, spec.map(|spec| keys(&objects.id, spec))),
        (condition::RESIZING, spec.map(|spec| resize::finding(observed, spec, failed_writes))),
        (condition::FULL, Some(fullness(observed))),
        (condition::STALE, spec.map(|spec| staleness::finding(observed, spec))),
        (condition::VERIFIED, Some(integrity::finding(observed, &previous))),
        (condition::UNDO_WINDOW, spec.and_then(|spec| integrity::undo_window(observed, spec, &previous))),
        (condition::EXPOSED, spec.and_then(|spec| exposure::finding(observed, spec, failed_writes))),
        (condition::OFFSITE, spec.and_then(|spec| offsite::finding(observed, spec, &previous))),
    ];
    let conditions = findings
        .into_iter()
        .filter_map(|(kind, finding)| {
            Some(finding?.dated(kind, &previous.conditions, resource.metadata.generation, observed.now))
        })
        .collect();
    let state = match verdict.health {
        Health::Ready => State::Ready,
        Health::Stalled => State::Stalled,
        _ => State::Pending,
    };
    // Without this figure, nobody takes a volume that is about to be restored for an empty repository.
    let used_bytes = server.filter(|server| !server.awaits_restore()).map(|server| steady_usage(server, &previous));
    RepositoryStatus {
        observed_generation: resource.metadata.generation,
        conditions,
        state: objects.is_paused().then_some(State::Paused).or(stage.state()).or(Some(state)),
        url: Some(objects.id.url()),
        external: spec.and_then(|spec| exposure::endpoint(observed, spec)),
        host_key: crate::access::host_key(objects),
        server_version: server.map(|server| truncate(&printable(&server.version), 64)),
        keys_digest: server.map(|server| truncate(&printable(&server.keys_digest), 64)),
        schedules: if decide::server_lags(observed) {
            previous.schedules.clone()
        } else {
            access::keys(objects, &observed.schedules)
        },
        repository_id: server.and_then(|server| Some(truncate(&printable(server.repository_id.as_ref()?), 64))),
        capacity: objects.own_claim().and_then(capacity).map(|size| size.to_string()),
        used_bytes,
        used: server.zip(used_bytes).map(|(server, bytes)| server.describe_usage(bytes.unsigned_abs())),
        undo_bytes: server
            .and_then(|server| server.care.gate().ok()?.safeguards.undo_bytes.try_into().ok())
            .filter(|bytes| *bytes > 0),
        last_write: server.and_then(|server| server.last_write),
        last_rollback: server.and_then(|server| server.last_rollback).or(previous.last_rollback),
        offsite: offsite::figures(observed),
        outdated_image: offsite::outdated_image(observed, &previous),
        purge_at: stage.purge_at(),
        volume_protection: Some(match objects.bound_volume() {
            _ if !protects_volumes => VolumeProtection::Off,
            Some(volume) if volume.belongs_to(&objects.id) => VolumeProtection::On,
            _ => VolumeProtection::Pending,
        }),
    }
}

/// The delay until the next reconcile, unless a watch event comes first.
pub fn next_look(observed: &Observed) -> Duration {
    let objects = &observed.objects;
    let deadline = ListingEntry::all(objects).into_iter().filter_map(|line| line.purge_at).min();
    let until_deadline = deadline.map(|time| Duration::try_from(time.duration_since(observed.now)));
    let is_blocked = matches!(Stage::of(objects), Stage::Blocked(_) | Stage::Purging);
    // The first request can come before a new pod's network is ready for it.
    let is_newly_silent = observed.server.is_none()
        && serving_pod(&observed.pods)
            .and_then(|pod| pod.metadata.creation_timestamp.as_ref())
            .is_some_and(|created| observed.now.duration_since(created.0).unsigned_abs() < AT_REST);
    match until_deadline {
        _ if objects.is_paused() => AT_REST,
        _ if decide::server_lags(observed) => WHILE_SERVER_LAGS,
        _ if offsite::is_changing(observed) => WHILE_COPYING,
        Some(Ok(left)) if left < 10 * AT_REST => left.min(UNWATCHED),
        Some(Err(_)) => UNWATCHED,
        _ if is_blocked || is_newly_silent || !decide::clashes(objects).is_empty() => UNWATCHED,
        _ if Stage::of(objects) == Stage::Active => IN_USE,
        _ => AT_REST,
    }
}

fn keys(RepositoryId { name, namespace }: &RepositoryId, spec: &RepositorySpec) -> ConditionValue {
    let keys = spec.keys();
    match (keys.rejected.as_slice(), keys.valid.len()) {
        ([], 0) => {
            let message = format!(
                "No ssh key is authorized. To add one, run `kubectl borg add-key {name} KEY_FILE -n {namespace}`."
            );
            ConditionValue::new(true, "NoKeys", message)
        }
        ([], count) => ConditionValue::new(true, "Valid", format!("Authorized ssh keys: {count}.")),
        (rejected, _) => {
            let causes: Vec<String> = rejected.iter().map(ToString::to_string).collect();
            ConditionValue::new(
                false,
                "KeyRejected",
                format!("Some keys in spec.authorizedKeys are ignored: {}", causes.join(" ")),
            )
        }
    }
}

fn fullness(observed: &Observed) -> ConditionValue {
    match observed.server.as_ref().map(ServerStatus::lack_of_space) {
        None => ConditionValue::server_not_reached(),
        Some(Some(lack)) => {
            ConditionValue::new(true, lack.reason, lack.render(&|verb| observed.objects.id.command(verb)))
        }
        Some(None) => ConditionValue::new(false, "HasSpace", ""),
    }
}

/// Ignores changes under 1% of the size. A running backup would otherwise rewrite the status at every reconcile.
fn steady_usage(server: &ServerStatus, previous: &RepositoryStatus) -> i64 {
    let used = i64::try_from(server.used_bytes).unwrap_or(i64::MAX);
    let step = server.settings.storage_bytes.unwrap_or(Size::MIN.0) / 100;
    let is_close = |earlier: &i64| earlier.abs_diff(used) < step && previous.last_write == server.last_write;
    previous.used_bytes.filter(is_close).unwrap_or(used)
}

#[cfg(test)]
mod tests;
