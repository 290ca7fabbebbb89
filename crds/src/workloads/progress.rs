//! Reads the progress of a Deployment of one pod, and of a pod.

use k8s_openapi::api::{apps::v1::Deployment, core::v1::Pod};

/// Whether its only pod has the present template.
pub fn is_rolled_out(deployment: &Deployment) -> bool {
    deployment.status.as_ref().is_some_and(|status| {
        status.observed_generation == deployment.metadata.generation
            && (status.replicas, status.updated_replicas) == (Some(1), Some(1))
    })
}

/// Why its pod cannot be created, as under a quota.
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
