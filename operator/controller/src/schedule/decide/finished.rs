//! Deletes the Jobs of runs and drills that have ended and are recorded in the status, if they are in the way.

use std::time::Duration;

use borg_cluster::{plan::Step, workloads::progress::phase_of};
use borg_contract::values::period::after;
use borg_crds::{names::MetadataExt, schedule::Phase};
use k8s_openapi::api::batch::v1::Job;

use super::owned::delete;
use crate::schedule::observe::{Observed, claims_of};

/// Gives `schedule run` the time to read the end of the log.
const LOG_READING: Duration = Duration::from_secs(20);

pub fn step(observed: &Observed) -> Option<Step> {
    let recorded = &observed.schedule.status()?.current_backups;
    let must_go = |job: &&Job| {
        let Some(run) = recorded.iter().find(|run| run.job == job.name_str() && run.phase != Phase::Running) else {
            return false;
        };
        // The pod of a finished run would keep a PVC that is being deleted from going.
        let holds_deleted_claim = claims_of(job).any(|name| observed.ending_claims.iter().any(|ending| ending == name));
        let is_read = run.finish_time.is_none_or(|time| after(time, LOG_READING) <= observed.now);
        holds_deleted_claim || (is_short_lived(observed, job) && is_read)
    };
    let last_drill = observed.schedule.status()?.last_drill.as_ref().map(|drill| drill.finish_time);
    let drill_must_go = |job: &&Job| {
        let is_read = |time| Some(time) <= last_drill && after(time, LOG_READING) <= observed.now;
        is_short_lived(observed, job) && observed.finish_time(job).is_some_and(is_read)
    };
    observed
        .runs()
        .filter(must_go)
        .chain(observed.drills().filter(drill_must_go))
        .find_map(|job| delete(observed.own(Some(job))))
}

/// A Job that a sidecar keeps active blocks every later run. A pod's own volume stays for as long as the pod does.
pub fn is_short_lived(observed: &Observed, job: &Job) -> bool {
    let mut volumes = job.spec.iter().flat_map(|spec| &spec.template.spec).flat_map(|pod| pod.volumes.iter().flatten());
    let keeps_volume = phase_of(job) != Phase::Running && volumes.any(|volume| volume.ephemeral.is_some());
    keeps_volume || observed.ended_beside_sidecar(job).is_some()
}
