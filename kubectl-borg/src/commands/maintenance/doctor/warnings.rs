//! Trouble that does not break the way from this machine to the repository, and that the operator cannot fix.

use anyhow::Result;
use borg_cluster::{plan::RepositoryObjects, workloads::placement};
use borg_contract::reason::Reason;
use borg_crds::{
    names::MetadataExt,
    repository::condition,
    schedule::{ARCHIVES_VANISHED, BACKED_UP, StoredSchedule},
};
use k8s_openapi::api::core::v1::Pod;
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
