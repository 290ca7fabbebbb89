//! Turns what a schedule's pass has seen into a status.

pub mod metrics;
mod outcome;
mod runs;

use borg_crds::{
    api::{
        repository::{condition, reason},
        schedule::{ARCHIVES_HELD, BACKED_UP, Phase, Run, ScheduleStatus},
    },
    deletion::Action,
    names::{Marks, PAUSED, RUN_STARTED},
};
use jiff::Timestamp;

use super::{
    decide::{obstacle, passphrase_copy},
    observe::Observed,
};
use crate::{
    access::access,
    runtime::{conditions::Finding, refusal::Refusal},
};

/// Also returns whether it is ready.
pub fn status(observed: &Observed, refusals: &[Refusal]) -> (ScheduleStatus, bool) {
    let schedule = &observed.schedule;
    let previous = schedule.status().cloned().unwrap_or_default();
    let runs = runs::list(observed);
    let paused =
        schedule.is_paused().then(|| Finding::new(false, "Paused", format!("Nothing is reconciled. Remove {PAUSED}.")));
    // Backups go on without a cache, and without a copy of the passphrase.
    let is_optional = |refusal: &&Refusal| {
        refusal.kind == "PersistentVolumeClaim" || (refusal.kind == "Secret" && refusal.action == Action::UpdateRecord)
    };
    let refused = |is_transient: bool| {
        let refusal = refusals.iter().find(|refusal| !is_optional(refusal) && refusal.is_transient == is_transient)?;
        Some(Finding::new(false, reason::WRITE_REFUSED, refusal.to_string()))
    };
    let stall = paused.or_else(|| obstacle::stall(observed)).or_else(|| refused(false));
    let wait = refused(true).or_else(|| obstacle::wait(observed)).filter(|_| stall.is_none());
    let is_ready = stall.is_none() && wait.is_none();
    let (is_stalled, is_waiting) = (stall.is_some(), wait.is_some());
    let active = stall.or(wait).unwrap_or_else(|| {
        let mut active = activity(observed, &runs);
        let cache = obstacle::cache_trouble(observed)
            .map(|trouble| format!("Runs have no cache, and read every file. {trouble}"));
        let notes = cache.into_iter().chain(refusals.iter().map(Refusal::to_string));
        active.message.extend(notes.map(|note| format!(" {note}")));
        active
    });

    let last_success = outcome::last_success(&runs, &previous);
    let holds = outcome::holds(observed, &previous);
    let has_source = observed.spec.source.is_some();
    let about = |holds: bool| Finding::new(holds, active.reason, if holds { &active.message } else { "" });
    let findings = [
        Some((condition::SCHEDULING_ACTIVE, active.clone())),
        Some((condition::READY, Finding { holds: Some(is_ready), ..active.clone() })),
        Some((condition::RECONCILING, about(is_waiting))),
        Some((condition::STALLED, about(is_stalled))),
        has_source.then(|| (BACKED_UP, outcome::backed_up(observed, &runs, last_success))),
        has_source.then(|| (ARCHIVES_HELD, outcome::archives_held(&observed.id, holds.as_ref()))),
    ];
    let generation = schedule.metadata.generation;
    let destination = Some(&observed.destination).filter(|found| access(found, &observed.id.namespace).is_some());
    let status = ScheduleStatus {
        observed_generation: generation,
        conditions: findings
            .into_iter()
            .flatten()
            .map(|(kind, finding)| finding.dated(kind, &previous.conditions, generation, observed.now))
            .collect(),
        last_success,
        held_archives_time: holds.as_ref().map(|holds| holds.time),
        held_archives: holds.map(|holds| holds.archives).unwrap_or_default(),
        passphrase_copy: passphrase_copy::location(observed),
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
