//! Which schedules a repository lets in.

use borg_crds::{
    keys::{Access, Key},
    marks::{Marks, PUBLIC_KEY},
    repository::ScheduleKey,
    schedule::StoredSchedule,
    snapshot::Snapshot,
};

/// `None` if the repository does not let that namespace in.
pub fn access(repository: &Snapshot, namespace: &str) -> Option<Access> {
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

/// Whoever can forge a schedule's public key can also read its private one, so the annotation needs no more trust.
pub fn keys(repository: &Snapshot, schedules: &[StoredSchedule]) -> Vec<ScheduleKey> {
    let key = |schedule: &StoredSchedule| {
        let (id, key) = (schedule.id(), Key::from_entry(schedule.annotation(PUBLIC_KEY)?).ok()?);
        Some(ScheduleKey { schedule: id.to_string(), key: key.bare(), access: access(repository, &id.namespace)? })
    };
    let mut keys: Vec<ScheduleKey> =
        schedules.iter().filter(|schedule| !schedule.is_deleting()).filter_map(key).collect();
    keys.sort_by(|a, b| a.schedule.cmp(&b.schedule));
    keys
}
