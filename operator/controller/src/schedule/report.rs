//! Turns what a schedule's pass has seen into a status.

use borg_crds::{
    marks::{Marks, PAUSED, RUN_STARTED},
    repository::{condition, reason},
    schedule::{Phase, Run, ScheduleStatus},
};
use jiff::Timestamp;

use super::{access::access, observe::Observed, obstacle, runs};
use crate::{conditions::Finding, refusal::Refusal};

/// Also returns whether it is ready.
pub fn status(observed: &Observed, refusals: &[Refusal]) -> (ScheduleStatus, bool) {
    let schedule = &observed.schedule;
    let previous = schedule.status().cloned().unwrap_or_default();
    let runs = runs::list(observed);
    let paused =
        schedule.is_paused().then(|| Finding::new(false, "Paused", format!("Nothing is reconciled. Remove {PAUSED}.")));
    let refused = || refusals.first().map(|refusal| Finding::new(false, reason::WRITE_REFUSED, refusal.to_string()));
    let stall = paused.or_else(|| obstacle::stall(observed)).or_else(refused);
    let wait = obstacle::wait(observed).filter(|_| stall.is_none());
    let is_ready = stall.is_none() && wait.is_none();
    let (is_stalled, is_waiting) = (stall.is_some(), wait.is_some());
    let active = stall.or(wait).unwrap_or_else(|| activity(observed, &runs));

    let about = |holds: bool| Finding::new(holds, active.reason, if holds { &active.message } else { "" });
    let findings = [
        (condition::SCHEDULING_ACTIVE, active.clone()),
        (condition::READY, Finding { holds: Some(is_ready), ..active.clone() }),
        (condition::RECONCILING, about(is_waiting)),
        (condition::STALLED, about(is_stalled)),
    ];
    let generation = schedule.metadata.generation;
    let successes = runs.iter().filter(|run| run.phase == Phase::Completed).map(|run| run.finish_time);
    let destination = Some(&observed.destination).filter(|found| access(found, &observed.id.namespace).is_some());
    let status = ScheduleStatus {
        observed_generation: generation,
        conditions: findings
            .map(|(kind, finding)| finding.dated(kind, &previous.conditions, generation, observed.now))
            .into(),
        last_success: successes.chain([previous.last_success]).max().flatten(),
        next_run: next_run(observed, &previous),
        has_access: obstacle::has_access(observed),
        destination_empty: destination.and_then(|found| found.resource.as_ref()?.status()?.is_empty()),
        image: Some(observed.image.clone()),
        current_backups: runs,
    };
    (status, is_ready)
}

fn activity(observed: &Observed, runs: &[Run]) -> Finding {
    let is_running = runs.iter().any(|run| run.phase == Phase::Running);
    match observed.spec.timetable().ok().flatten() {
        _ if observed.spec.source.is_none() => Finding::new(false, "NoSource", "It only gives restores access."),
        _ if observed.spec.suspend => Finding::new(false, "Suspended", "It runs only on request."),
        Some(timetable) => {
            Finding::new(true, "Scheduled", format!("It runs at {} in {}.", timetable.line, timetable.zone_name))
        }
        None if is_running || observed.schedule.annotation(RUN_STARTED).is_none() => {
            Finding::new(true, "RunsOnce", "It runs once, now.")
        }
        None => Finding::new(false, "RanOnce", "It has had its one run."),
    }
}

/// It moves on only when a run has begun, so that one which is missed stays in the past for the alert to see.
fn next_run(observed: &Observed, previous: &ScheduleStatus) -> Option<Timestamp> {
    let timetable =
        observed.spec.timetable().ok()?.filter(|_| !observed.spec.suspend && observed.spec.source.is_some())?;
    let begun = observed.cron_job.as_ref().and_then(|cron_job| cron_job.status.as_ref()?.last_schedule_time.as_ref());
    let is_same_spec = previous.observed_generation == observed.schedule.metadata.generation;
    let awaited = previous.next_run.filter(|due| is_same_spec && begun.is_none_or(|begun| begun.0 < *due));
    awaited.or_else(|| timetable.next_after(observed.now))
}
