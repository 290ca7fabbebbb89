//! Reads the progress of a single-replica Deployment, and of a pod.

use borg_contract::job::{CHECK_CONTAINER, CONTAINER, DUMP_CONTAINER, JobReport};
use borg_crds::{names::MetadataExt, schedule::Phase};
use jiff::Timestamp;
use k8s_openapi::api::{
    apps::v1::Deployment,
    batch::v1::Job,
    core::v1::{ContainerStatus, Pod},
};

use super::job::{DUMP_VOLUME, MAX_DUMP_ON_NODE};

/// Whether the Deployment's only pod uses the current template.
pub fn is_rolled_out(deployment: &Deployment) -> bool {
    deployment.status.as_ref().is_some_and(|status| {
        status.observed_generation == deployment.metadata.generation
            && (status.replicas, status.updated_replicas) == (Some(1), Some(1))
    })
}

/// Why the Deployment's pod cannot be created, for example because of a quota.
pub fn pod_refusal(deployment: &Deployment) -> Option<&str> {
    let mut conditions = deployment.status.as_ref()?.conditions.iter().flatten();
    conditions.find(|condition| condition.type_ == "ReplicaFailure" && condition.status == "True")?.message.as_deref()
}

/// Why the scheduler has found no node for `pod`.
pub fn unscheduled(pod: &Pod) -> Option<&str> {
    let mut conditions = pod.status.as_ref()?.conditions.iter().flatten();
    let found = conditions.find(|found| found.type_ == "PodScheduled" && found.status == "False")?;
    Some(found.message.as_deref().unwrap_or_default())
}

/// What a pod is waiting for, or how it failed.
pub fn pod_problem(pod: &Pod) -> Option<String> {
    if let Some(message) = unscheduled(pod) {
        let namespace = pod.metadata.namespace.as_deref().unwrap_or_default();
        let events =
            format!(" If this lasts, `kubectl events -n {namespace} --types Warning` says why the PVC is not bound.");
        let is_about_claim = message.to_lowercase().contains("persistentvolumeclaim");
        let message = message.trim_end_matches('.');
        return Some(format!("The pod cannot be scheduled: {message}.{}", if is_about_claim { &events } else { "" }));
    }
    if let Some(advice) = dump_too_large(pod) {
        return Some(advice);
    }
    let of_container = |name: &str| {
        let container = container_status(pod, name)?;
        let state = container.state.as_ref()?;
        if let Some(ended) = state.terminated.as_ref().filter(|ended| ended.exit_code != 0) {
            if ended.reason.as_deref() == Some("OOMKilled") {
                let advice = match pod.schedule_id() {
                    Some(schedule) if name == CONTAINER => schedule.more_memory_advice(),
                    _ if name == CHECK_CONTAINER => "Raise its memory limit in spec.drill.check.resources.".to_owned(),
                    _ => "Raise its memory limit, in spec.source.dump.resources or spec.pod.resources.".to_owned(),
                };
                return Some(format!("The container {name} was killed because it ran out of memory. {advice}"));
            }
            let last_line = ended.message.as_deref().and_then(|text| text.lines().next_back());
            let reported = if name == CONTAINER { job_report(pod).map(|report| report.message) } else { None };
            let cause = reported.as_deref().or(last_line).or(ended.reason.as_deref()).unwrap_or_default();
            return Some(format!("The container {name} exited with code {}: {cause}", ended.exit_code));
        }
        let waiting = state.waiting.as_ref()?;
        match waiting.reason.as_deref()? {
            "ErrImagePull" | "ImagePullBackOff" => Some(format!("The image {} cannot be pulled.", container.image)),
            _ => waiting.message.clone(),
        }
    };
    let of_containers = [DUMP_CONTAINER, CONTAINER, CHECK_CONTAINER].into_iter().find_map(of_container);
    of_containers.or_else(|| pod.status.as_ref()?.message.clone())
}

/// The advice for a pod that the kubelet has evicted for the disk space of its dump.
pub fn dump_too_large(pod: &Pod) -> Option<String> {
    let status = pod.status.as_ref().filter(|status| status.reason.as_deref() == Some("Evicted"))?;
    container_status(pod, DUMP_CONTAINER)?;
    let cause =
        status.message.as_deref().filter(|text| text.contains(DUMP_VOLUME) || text.contains("ephemeral"))?.trim();
    let set = pod.schedule_id()?.command("set", " --dump-storage SIZE");
    Some(format!(
        "{cause} A dump may use up to {MAX_DUMP_ON_NODE} of the node's disk. To give it a volume of its own, run {set}."
    ))
}

/// How and when our last container ended, if a sidecar that was injected keeps its pod, and so its Job, from ending.
pub fn ended_beside_sidecar(pod: &Pod) -> Option<(Phase, Timestamp)> {
    let status = pod.status.as_ref()?;
    let is_running =
        |container: &ContainerStatus| container.state.as_ref().is_some_and(|state| state.running.is_some());
    let last = container_status(pod, CHECK_CONTAINER).or(container_status(pod, CONTAINER))?;
    let ended = last.state.as_ref()?.terminated.as_ref()?;
    let phase = if ended.exit_code == 0 { Phase::Completed } else { Phase::Failed };
    let is_kept = !pod.is_deleting() && status.container_statuses.iter().flatten().any(is_running);
    is_kept.then_some((phase, ended.finished_at.as_ref()?.0))
}

/// The pod's node, if that has stopped reporting. Kubernetes then marks the pod as not ready, but not its containers.
pub fn silent_node(pod: &Pod) -> Option<&str> {
    let conditions = pod.status.as_ref()?.conditions.as_ref()?;
    let has = |kind: &str, status: &str| conditions.iter().any(|found| found.type_ == kind && found.status == status);
    let spec = pod.spec.as_ref().filter(|spec| spec.readiness_gates.is_none())?;
    if has("Ready", "False") && has("ContainersReady", "True") { spec.node_name.as_deref() } else { None }
}

/// The report that the pod's borg container has ended with.
pub fn job_report(pod: &Pod) -> Option<JobReport> {
    let ended = container_status(pod, CONTAINER)?.state.as_ref()?.terminated.as_ref()?;
    serde_json::from_str(ended.message.as_ref()?).ok()
}

pub fn container_status<'a>(pod: &'a Pod, name: &str) -> Option<&'a ContainerStatus> {
    let status = pod.status.as_ref()?;
    status.init_container_statuses.iter().chain(&status.container_statuses).flatten().find(|found| found.name == name)
}

pub fn phase_of(job: &Job) -> Phase {
    let mut conditions = job.status.iter().flat_map(|status| status.conditions.iter().flatten());
    let ended = conditions.find(|found| found.status == "True" && ["Complete", "Failed"].contains(&&*found.type_));
    ended.map_or(Phase::Running, |ended| if ended.type_ == "Complete" { Phase::Completed } else { Phase::Failed })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_failed_container_is_described_by_its_report_or_its_last_line() {
        let report = JobReport { message: "It is damaged.".to_owned(), ..JobReport::default() };
        for message in [json!(report).to_string(), "Starting\nIt is damaged.".to_owned()] {
            let container = json!({"name": CONTAINER, "state": {"terminated": {"exitCode": 3, "message": message}}});
            let pod = serde_json::from_value(json!({"status": {"containerStatuses": [container]}})).unwrap();
            assert_eq!(pod_problem(&pod).unwrap(), "The container borg exited with code 3: It is damaged.");
        }
    }
}
