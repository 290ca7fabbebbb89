//! Creates a schedule's cache, makes it writable, and takes it out of the way of a run that it blocks.

use borg_cluster::{
    plan::{Action, Step},
    workloads::{
        claims::{new_claim, volume_name},
        progress::unscheduled,
    },
};
use borg_contract::job::CACHE_VOLUME;
use borg_crds::{
    names::{MetadataExt, RUN_REQUESTED, RUN_STARTED},
    schedule::Phase,
};
use k8s_openapi::api::batch::v1::Job;

use super::{
    cache::{PREPARED, class, is_prepared, size},
    jobs,
    owned::{adopt, delete, named},
    stuck,
};
use crate::schedule::observe::{Observed, claims_of};

pub fn step(observed: &Observed) -> Option<Step> {
    let name = observed.id.cache();
    if observed.cache.is_none() {
        return Some(Action::CreateChild.create(new_claim(named(observed, name), size(observed)?, class(observed))));
    }
    let claim = observed.own(observed.cache.as_ref())?;
    let job = observed.own(observed.job(&name));
    let has_run = job.is_some_and(|job| {
        observed.phase_of(job) == Phase::Completed
            && job.metadata.creation_timestamp >= claim.metadata.creation_timestamp
    });
    let is_in_the_way = blocked_run(observed).is_some();
    let update = Action::UpdateChild.edit(claim, |claim| {
        adopt(observed, &mut claim.metadata);
        if is_in_the_way {
            claim.remove_annotation(PREPARED);
        } else if has_run {
            claim.annotate(PREPARED, claim.uid_str().to_owned());
        }
    });
    update.or_else(|| match is_prepared(observed) {
        true => delete(job),
        false if observed.job(&name).is_some() => None,
        false => Some(Action::CreateChild.create(Job {
            metadata: named(observed, name),
            spec: Some(jobs::cache_preparation(observed)),
            status: None,
        })),
    })
}

/// Requests a run without the cache, in place of one that the cache has kept from starting. That one then gives way.
pub fn replace_blocked_run(observed: &Observed) -> Option<Step> {
    let schedule = &observed.schedule;
    if is_prepared(observed) || schedule.open_request().is_some() {
        return None;
    }
    let job = blocked_run(observed)?;
    let request = schedule.replacement_request(job.name_str());
    let is_new = schedule.annotation(RUN_STARTED) != Some(&request);
    if is_new { Action::StartRun.edit(schedule, |schedule| schedule.annotate(RUN_REQUESTED, request)) } else { None }
}

/// A stuck run that mounts the cache, where the scheduler or the kubelet blames a volume that may be the cache.
fn blocked_run(observed: &Observed) -> Option<&Job> {
    let name = observed.id.cache();
    let volume = observed.cache.as_ref().and_then(volume_name);
    let blames_cache = |run: &stuck::Unstarted<'_>| {
        let Some(pod) = run.pod else { return false };
        // The scheduler does not say which volume is tied to another node, and words that differently in each version.
        let of_scheduler = ["volume node affinity", "PersistentVolume's node affinity", "volume zone", &name];
        let of_kubelet = [CACHE_VOLUME, volume.unwrap_or(CACHE_VOLUME)];
        unscheduled(pod).is_some_and(|cause| of_scheduler.iter().any(|words| cause.contains(words)))
            || observed.mount_failures.of(pod).is_some_and(|cause| of_kubelet.iter().any(|words| cause.contains(words)))
    };
    let mut runs = stuck::stuck(observed).filter(|run| claims_of(run.job).any(|claim| claim == name));
    runs.find(blames_cache).map(|run| run.job)
}
