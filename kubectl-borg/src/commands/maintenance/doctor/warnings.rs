//! Trouble that does not break the way from this machine to the repository, and that the operator cannot fix.

use anyhow::Result;
use borg_cluster::{plan::RepositoryObjects, workloads::placement};
use borg_contract::reason::Reason;
use borg_crds::{
    names::{MetadataExt, REPOSITORY, SCHEDULE},
    repository::condition,
    schedule::{ARCHIVES_VANISHED, BACKED_UP, StoredSchedule},
};
use k8s_openapi::api::{core::v1::Pod, rbac::v1::RoleBinding};
use kube::api::ListParams;

use crate::cluster::{Cluster, IfPermitted, schedule::settings::reader::rereading_advice};

pub fn of_volume(objects: &RepositoryObjects) -> Option<String> {
    let resizing = objects.resource.as_ref()?.status()?.condition(condition::RESIZING)?;
    Reason::of(&resizing.reason).is_failed_resize().then(|| resizing.message.clone())
}

/// Covers the schedules of this namespace that back up to the repository, if the user may list them.
pub async fn of_schedules(cluster: &Cluster, objects: &RepositoryObjects) -> Result<Vec<String>> {
    let all = ListParams::default();
    let schedules = cluster.call(cluster.api::<StoredSchedule>().list(&all)).await.if_permitted()?;
    let mut schedules = schedules.map(|list| list.items).unwrap_or_default();
    schedules.retain(|schedule| schedule.repository().as_ref() == Some(&objects.id));
    if schedules.is_empty() {
        return Ok(Vec::new());
    }
    let pods = cluster.call(cluster.api::<Pod>().list(&all)).await?.items;
    let findings = schedules.iter().flat_map(|schedule| {
        let failing = [condition::READY, BACKED_UP].into_iter().filter_map(|kind| schedule.status()?.condition(kind));
        let vanished = schedule.status().and_then(|status| status.holds(ARCHIVES_VANISHED));
        let failing =
            failing.filter(|found| found.status == "False").chain(vanished).map(|found| found.message.clone());
        let rereading = schedule
            .spec()
            .ok()
            .and_then(|spec| rereading_advice(&schedule.id(), spec, placement::user_of(spec.claim_name()?, &pods)?));
        failing.chain(rereading).map(|finding| format!("{}: {finding}", schedule.name_str()))
    });
    Ok(findings.collect())
}

/// RBAC cannot limit `borg-connect` to the pods of servers.
pub async fn of_neighbours(cluster: &Cluster) -> Result<Option<String>> {
    let all = ListParams::default();
    let pods = cluster.call(cluster.api::<Pod>().list(&all)).await?.items;
    let Some(other) = pods.iter().find(|pod| pod.label(REPOSITORY).or(pod.label(SCHEDULE)).is_none()) else {
        return Ok(None);
    };
    let bindings = cluster.call(cluster.api::<RoleBinding>().list(&all)).await.if_permitted()?;
    let is_bound =
        bindings.is_none_or(|bindings| bindings.iter().any(|binding| binding.role_ref.name == "borg-connect"));
    Ok(is_bound.then(|| {
        format!(
            "Whoever has the role borg-connect in the namespace {} can reach every port of every pod there, such as {}. \
             Keep the repositories that others connect to in a namespace of their own.",
            cluster.namespace,
            other.name_str()
        )
    }))
}
