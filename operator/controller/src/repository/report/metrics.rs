//! The gauges about repositories. They are built from the caches at each scrape, so they disappear with the repository.

use borg_cluster::{
    deletion::{ListingEntry, records::Deletion},
    plan::RepositoryObjects,
};
use borg_contract::names::RepositoryId;
use borg_crds::repository::{State, condition};
use jiff::Timestamp;
use prometheus_client::{
    metrics::{family::Family, gauge::Gauge},
    registry::Registry,
};

use crate::{
    context::{Figures, Servers},
    runtime::metrics::Labels,
};

/// A gauge's name, its help text, and its value for a repository. An unknown value has no series.
type Definition = (&'static str, &'static str, fn(&RepositoryObjects, Option<&Figures>) -> Option<i64>);

const GAUGES: [Definition; 23] = [
    ("server_reachable", "Whether the operator can reach the repository's server", |_, server| {
        Some(server.is_some().into())
    }),
    ("server_too_old", "Whether the server's image is too old for anything but serving Borg clients", |_, server| {
        Some(server?.is_too_old.into())
    }),
    ("used_bytes", "The space that the repository uses", |_, server| server?.used_bytes.try_into().ok()),
    ("quota_bytes", "The space that the repository may use", |_, server| server?.quota_bytes.try_into().ok()),
    ("storage_bytes", "The size that spec.storage requests", |objects, _| {
        objects.declared()?.spec.size()?.0.try_into().ok()
    }),
    ("full", "Whether the repository is out of space", |_, server| Some(server?.full.into())),
    ("sessions", "Client sessions and maintenance commands that are running", |_, server| {
        Some(server?.sessions.into())
    }),
    ("last_write_timestamp_seconds", "When a client last wrote to the repository", |_, server| {
        Some(server?.last_write?.as_second())
    }),
    ("stale", "Whether no client has written for longer than spec.staleAfter", |objects, _| {
        truth(objects, condition::STALE)
    }),
    (
        "verified",
        "1 after a check or a verify has passed, and 0 while damage or a lost history is known",
        |objects, server| {
            let last_known = || objects.resource.as_ref()?.status()?.damage().map(|_| false);
            server.map_or_else(last_known, |server| server.verified).map(i64::from)
        },
    ),
    ("last_verified_timestamp_seconds", "When a check or a verify last passed", |_, server| {
        Some(server?.checked_at?.as_second())
    }),
    (
        "verify_due_timestamp_seconds",
        "When the next background verify is due; in the past until it ends",
        |_, server| Some(server?.verify_due?.as_second()),
    ),
    ("undo_window", "1 while the condition UndoWindow is true, and 0 while it is false", |objects, _| {
        truth(objects, condition::UNDO_WINDOW)
    }),
    ("undo_bytes", "The space that the undo window keeps from earlier compactions", |_, server| {
        server?.undo_bytes?.try_into().ok()
    }),
    ("offsite", "1 while the condition Offsite is true, and 0 while it is false", |objects, _| {
        truth(objects, condition::OFFSITE)
    }),
    ("offsite_lag_seconds", "The age of the oldest change that is not in the bucket", |_, server| {
        Some(server?.offsite?.lag_seconds)
    }),
    ("offsite_bytes", "The space that this volume's checkpoints use in the bucket", |_, server| {
        server?.offsite?.stored_bytes.try_into().ok()
    }),
    ("offsite_checkpoints", "This volume's checkpoints in the bucket", |_, server| {
        server?.offsite?.checkpoints.try_into().ok()
    }),
    ("offsite_last_checkpoint_timestamp_seconds", "When the newest checkpoint was made", |_, server| {
        Some(server?.offsite?.last_checkpoint?.as_second())
    }),
    ("retained_volumes", "The repository's PersistentVolumes that have no PVC", |objects, _| {
        objects.retained_volumes().count().try_into().ok()
    }),
    ("retained_bytes", "The size of the retained PVs, which no ResourceQuota counts", |objects, _| {
        objects.retained_size().0.try_into().ok()
    }),
    ("deletion_timestamp_seconds", "When the repository was deleted", |objects, _| match objects.deletion()? {
        Deletion::Scheduled(deadline) => Some(deadline.deleted_at.as_second()),
        _ => None,
    }),
    ("purge_timestamp_seconds", "When the repository will be purged", |objects, _| {
        ListingEntry::all(objects).iter().filter_map(|line| line.purge_at).min().map(Timestamp::as_second)
    }),
];

fn truth(objects: &RepositoryObjects, kind: &str) -> Option<i64> {
    objects.resource.as_ref()?.status()?.truth_of(kind).map(i64::from)
}

pub fn register(registry: &mut Registry, repositories: &[RepositoryObjects], servers: &Servers) {
    let mut family = |name: &str, help: &str| {
        let family: Family<Labels, Gauge> = Family::default();
        registry.register(name, help, family.clone());
        family
    };
    let labels = |id: &RepositoryId| vec![("namespace", id.namespace.clone()), ("name", id.name.clone())];

    let totals = family("repositories", "Repositories by state");
    let states = family("repository_state", "1 for the repository's current state");
    for state in State::ALL {
        totals.get_or_create(&vec![("state", state.to_string())]).set(0);
    }
    for objects in repositories {
        for line in ListingEntry::all(objects) {
            let state = vec![("state", line.state.to_string())];
            totals.get_or_create(&state).inc();
            states.get_or_create(&[labels(&objects.id), state].concat()).set(1);
        }
    }
    for (name, help, value) in GAUGES {
        let gauges = family(&format!("repository_{name}"), help);
        for objects in repositories {
            if let Some(value) = value(objects, servers.get(&objects.id).as_ref()) {
                gauges.get_or_create(&labels(&objects.id)).set(value);
            }
        }
    }
}
