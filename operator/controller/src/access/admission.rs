//! Decides which schedules may use a repository.

use std::collections::HashMap;

use borg_cluster::plan::RepositoryObjects;
use borg_contract::values::keys::{Access, Key};
use borg_crds::{
    names::{MetadataExt, PUBLIC_KEY},
    repository::ScheduleKey,
    schedule::StoredSchedule,
};

/// The schedules' keys share a Secret with the users' keys. If that Secret were full, no key could be revoked.
pub const MAX_SCHEDULES: usize = 1000;
/// Keeps a single tenant from using up `MAX_SCHEDULES`.
pub const MAX_FROM_ONE_NAMESPACE: usize = 250;

/// The access that schedules in `namespace` get, or `None` if the repository does not allow that namespace.
pub fn access(repository: &RepositoryObjects, namespace: &str) -> Option<Access> {
    if repository.id.namespace == namespace {
        return Some(Access::Full);
    }
    repository
        .declared()?
        .spec
        .allowed_namespaces
        .iter()
        .any(|allowed| allowed == namespace)
        .then_some(Access::AppendOnly)
}

/// Trusting the public key annotation is safe: whoever can forge it can also read the schedule's private key.
pub fn keys(repository: &RepositoryObjects, schedules: &[StoredSchedule]) -> Vec<ScheduleKey> {
    let key = |(schedule, access): (&StoredSchedule, Access)| {
        let key = Key::from_entry(schedule.annotation(PUBLIC_KEY)?).ok()?.bare();
        // The operator generates only ed25519 keys. A forged key of another type could be thirty times as long.
        key.starts_with("ssh-ed25519 ").then(|| ScheduleKey { schedule: schedule.id().to_string(), key, access })
    };
    let mut keys: Vec<ScheduleKey> = admitted(repository, schedules).into_iter().filter_map(key).collect();
    keys.sort_by(|a, b| a.schedule.cmp(&b.schedule));
    keys
}

/// The schedules that fit within the limits. Those in the repository's own namespace come first. After that, older
/// schedules come before newer ones.
pub fn admitted<'a>(
    repository: &RepositoryObjects,
    schedules: &'a [StoredSchedule],
) -> Vec<(&'a StoredSchedule, Access)> {
    let mut live: Vec<&StoredSchedule> = schedules.iter().filter(|schedule| !schedule.is_deleting()).collect();
    live.sort_by_cached_key(|schedule| {
        let id = schedule.id();
        (id.namespace != repository.id.namespace, schedule.metadata.creation_timestamp.clone(), id.namespace, id.name)
    });
    let mut namespaces: HashMap<String, (Option<Access>, usize)> = HashMap::new();
    let admit = |schedule: &'a StoredSchedule| {
        let (access, count) =
            namespaces.entry(schedule.id().namespace).or_insert_with_key(|name| (access(repository, name), 0));
        *count += 1;
        access
            .filter(|access| *access == Access::Full || *count <= MAX_FROM_ONE_NAMESPACE)
            .map(|access| (schedule, access))
    };
    live.into_iter().filter_map(admit).take(MAX_SCHEDULES).collect()
}

/// Whether the destination's status lists the schedule's key.
pub fn is_reported(schedule: &StoredSchedule, destination: &RepositoryObjects) -> bool {
    let mut keys =
        destination.resource.iter().filter_map(|resource| resource.status()).flat_map(|status| &status.schedules);
    keys.any(|known| Some(known.key.as_str()) == schedule.annotation(PUBLIC_KEY))
}
