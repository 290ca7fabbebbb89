//! Handles runs whose pod does not start. Kubernetes counts their Jobs as active until the deadline.

use std::time::Duration;

use borg_cluster::{
    plan::{Action, Step},
    workloads::{
        progress::{container_status, dump_too_large, phase_of, unscheduled},
        restoring,
    },
};
use borg_contract::{job::DUMP_CONTAINER, values::period::after};
use borg_crds::{
    names::{GENERATION, MetadataExt},
    schedule::Phase,
};
use jiff::Timestamp;
use k8s_openapi::api::{batch::v1::Job, core::v1::Pod};

use super::jobs;
use crate::{
    runtime::{conditions::message, jobs::is_pending},
    schedule::observe::{Observed, claims_of},
};

/// An annotation on a Job that the operator has stopped. It says why.
pub const GIVEN_UP: &str = "borg.kopf.dev/given-up";
pub const STUCK_AFTER: Duration = Duration::from_secs(60);
/// Adding a node or pulling a large image can take this long, and a replacement pod would have to wait again.
const HOPELESS_AFTER: Duration = Duration::from_mins(5);

pub struct Unstarted<'a> {
    pub job: &'a Job,
    pub pod: Option<&'a Pod>,
    since: Timestamp,
}

pub fn unstarted(observed: &Observed) -> impl Iterator<Item = Unstarted<'_>> {
    observed.runs().filter(|job| phase_of(job) == Phase::Running).filter_map(|job| {
        let pod = observed.pods_of(job).first().copied();
        let since = match pod {
            Some(pod) => pending_since(pod)?,
            // After a failed attempt, Kubernetes backs off before it creates the next pod. That does not count as
            // stuck.
            None => {
                job.status
                    .as_ref()
                    .filter(|status| status.failed.or(status.succeeded).is_none())?
                    .start_time
                    .as_ref()?
                    .0
            }
        };
        Some(Unstarted { job, pod, since })
    })
}

pub fn stuck(observed: &Observed) -> impl Iterator<Item = Unstarted<'_>> {
    unstarted(observed).filter(|run| after(run.since, STUCK_AFTER) <= observed.now)
}

/// A pod is also Pending while its dump container runs, which does not count.
fn pending_since(pod: &Pod) -> Option<Timestamp> {
    let dump = container_status(pod, DUMP_CONTAINER).and_then(|status| status.state.clone()).unwrap_or_default();
    let since = dump.terminated.and_then(|ended| ended.finished_at).or(pod.metadata.creation_timestamp.clone());
    if is_pending(pod) && dump.running.is_none() { since.map(|time| time.0) } else { None }
}

impl Unstarted<'_> {
    pub fn cause(&self, observed: &Observed) -> String {
        let namespace = &observed.id.namespace;
        let Some(pod) = self.pod else {
            return format!(
                "The Job's pod cannot be created. See `kubectl describe job {} -n {namespace}`.",
                self.job.name_str()
            );
        };
        let cause = observed.problem_of(pod).unwrap_or_else(|| {
            "The usual causes are a volume that cannot be mounted and an image that is slow to pull.".to_owned()
        });
        if observed.spec.is_cloned() && unscheduled(pod).is_some() {
            return format!(
                "The run waits for a clone of the PVC. If the storage cannot clone, `kubectl describe pvc {}-borg-source \
                 -n {namespace}` says so. To read the PVC itself instead, run {}. {cause}",
                pod.name_str(),
                observed.id.command("set", " --method live")
            );
        }
        format!("{cause} See `kubectl describe pod {} -n {namespace}`.", pod.name_str())
    }
}

/// Stops a stuck run if the spec has changed since it was created, or if it blocks another run.
pub fn give_way(observed: &Observed) -> Option<Step> {
    let is_requested = observed.schedule.open_request().is_some();
    let timetable = observed.spec.active_timetable();
    let must_stop = |run: &Unstarted<'_>| {
        let is_due =
            timetable.as_ref().and_then(|times| times.next_after(run.since)).is_some_and(|due| due <= observed.now);
        let is_outdated = run.job.annotation(GENERATION) != Some(&jobs::generation(observed));
        let has_known_cause = run.pod.is_none_or(|pod| observed.problem_of(pod).is_some());
        let is_hopeless = after(run.since, HOPELESS_AFTER) <= observed.now;
        (is_outdated && (is_requested || is_due || has_known_cause))
            || (is_requested && has_known_cause)
            || (is_hopeless && (is_requested || is_due))
    };
    let run = stuck(observed).filter(|run| run.job.annotation(GIVEN_UP).is_none()).find(must_stop)?;
    stop(run.job, &run.cause(observed))
}

/// Stops a run that would read another PVC than the one that it describes, or a PVC that is half restored.
pub fn lose_source(observed: &Observed) -> Option<Step> {
    let claim = observed.source.as_ref()?;
    let is_for_earlier_claim = |job: &&Job| {
        job.metadata.creation_timestamp < claim.metadata.creation_timestamp
            && claims_of(job).any(|name| name == claim.name_str())
            && phase_of(job) == Phase::Running
    };
    let replaced = format!("The PVC {} was replaced after the run had been requested.", claim.name_str());
    let of_earlier_claim = observed.runs().filter(is_for_earlier_claim).map(|job| (job, replaced.clone()));
    let too_early = unstarted(observed).filter_map(|run| Some((run.job, restoring::unfinished(claim)?)));
    let (job, cause) = of_earlier_claim.chain(too_early).find(|(job, _)| job.annotation(GIVEN_UP).is_none())?;
    stop(job, &cause)
}

/// Stops a run whose dump has filled its node. Kubernetes would repeat it like any evicted pod.
pub fn spare_the_node(observed: &Observed) -> Option<Step> {
    let mut running =
        observed.runs().filter(|job| phase_of(job) == Phase::Running && job.annotation(GIVEN_UP).is_none());
    running.find_map(|job| stop(job, &observed.pods_of(job).into_iter().find_map(dump_too_large)?))
}

/// Shortens the deadline instead of deleting the Job, so that the failure stays visible.
fn stop(job: &Job, cause: &str) -> Option<Step> {
    Action::UpdateChild.edit(job, |job| {
        job.annotate(GIVEN_UP, message(cause));
        job.spec.get_or_insert_default().active_deadline_seconds = Some(1);
    })
}
