//! Handles drills whose pod does not start. Such a Job would block every later drill until its deadline.

use borg_cluster::{plan::Step, workloads::progress::phase_of};
use borg_contract::values::period::after;
use borg_crds::{
    names::{GENERATION, MetadataExt},
    schedule::Phase,
};
use k8s_openapi::api::batch::v1::Job;

use super::{jobs, owned::delete, stuck::STUCK_AFTER};
use crate::{runtime::jobs::is_pending, schedule::observe::Observed};

/// A drill that is held up, and the cause. Its pod is also Pending while borg restores, which has no such cause.
pub fn stuck(observed: &Observed) -> Option<(&Job, String)> {
    let is_late = |job: &&Job| {
        let is_old =
            job.metadata.creation_timestamp.as_ref().is_some_and(|time| after(time.0, STUCK_AFTER) <= observed.now);
        is_old && !job.is_deleting() && phase_of(job) == Phase::Running
    };
    observed.drills().filter(is_late).find_map(|job| match observed.pods_of(job).first() {
        Some(pod) if is_pending(pod) => Some((job, observed.problem_of(pod)?)),
        Some(_) => None,
        None => {
            let describe = format!("kubectl describe job {} -n {}", job.name_str(), observed.id.namespace);
            Some((job, format!("Its pod cannot be created. See `{describe}`.")))
        }
    })
}

/// Deletes a stuck drill once the schedule has been changed.
pub fn give_way(observed: &Observed) -> Option<Step> {
    let is_outdated =
        |job: &&Job| job.annotation(GENERATION).is_some_and(|of_job| of_job != jobs::generation(observed));
    delete(stuck(observed).map(|(job, _)| job).filter(is_outdated))
}
