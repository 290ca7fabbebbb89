//! Relates Jobs to their pods.

use borg_crds::names::MetadataExt;
use jiff::Timestamp;
use k8s_openapi::api::{
    batch::v1::{Job, JobCondition},
    core::v1::Pod,
};

/// The Job's pods, newest first.
pub fn pods_of<'a>(job: &Job, pods: &'a [Pod]) -> Vec<&'a Pod> {
    let is_child = |pod: &&Pod| pod.metadata.owner_references.iter().flatten().any(|owner| owner.uid == job.uid_str());
    let mut pods: Vec<&Pod> = pods.iter().filter(is_child).collect();
    pods.sort_by(|a, b| b.metadata.creation_timestamp.cmp(&a.metadata.creation_timestamp));
    pods
}

/// The condition with which the Job has ended.
pub fn ending(job: &Job) -> Option<&JobCondition> {
    job.status.as_ref()?.conditions.iter().flatten().find(|found| found.type_ == "Failed" || found.type_ == "Complete")
}

pub fn finish_time(job: &Job) -> Option<Timestamp> {
    Some(ending(job)?.last_transition_time.as_ref()?.0)
}

pub fn is_pending(pod: &Pod) -> bool {
    pod.status.as_ref().and_then(|status| status.phase.as_deref()).is_none_or(|phase| phase == "Pending")
}
