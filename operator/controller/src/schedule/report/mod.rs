//! Builds a schedule's status from what the reconcile observed.

mod backup;
mod children;
mod drills;
pub mod events;
pub mod metrics;
mod outcome;
mod runs;

use borg_cluster::plan::Action;
use borg_crds::{
    names::{MetadataExt, PAUSED, RUN_STARTED},
    repository::condition,
    schedule::{
        ARCHIVES_HELD, ARCHIVES_VANISHED, BACKED_UP, DESTINATION_DELETED, Phase, RESTORABLE, Run, ScheduleStatus,
    },
};
use jiff::Timestamp;

use super::{
    decide::{obstacle, passphrase_copy},
    observe::Observed,
};
use crate::{
    access::access,
    runtime::{
        conditions::ConditionValue,
        failed_write::FailedWrite,
        readiness::{Health, Readiness},
    },
};

/// Returns the status, and whether the schedule is ready.
pub fn status(observed: &Observed, failed_writes: &[FailedWrite]) -> (ScheduleStatus, bool) {
    let schedule = &observed.schedule;
    let previous = schedule.status().cloned().unwrap_or_default();
    let runs = runs::list(observed);
    let (verdict, is_active) = verdict(observed, &runs, failed_writes);
    let [ready, reconciling, stalled] = verdict.conditions();
    let last_backup = backup::last(observed, &runs, &previous);
    let restorable_backup = last_backup.as_ref().filter(|backup| backup::flaw(observed, backup).is_none());
    let last_success = restorable_backup.map(|backup| backup.finish_time);
    let (holds, vanished_archives) = (outcome::holds(observed, &previous), outcome::vanished(observed));
    let (last_drill, children) =
        (drills::last(observed, previous.last_drill.clone()), children::Children::of(observed));
    let [backed_up, archives_held, archives_vanished, restorable] = match &children {
        Some(children) => [
            Some(children.backed_up()),
            Some(children.archives_held()),
            Some(children.archives_vanished()),
            children.restorable(),
        ],
        None if observed.spec.is_access_only() => [None, None, None, None],
        None => [
            Some(outcome::backed_up(observed, &runs, last_backup.as_ref())),
            Some(outcome::archives_held(observed, holds.as_ref())),
            Some(outcome::archives_vanished(observed, &vanished_archives)),
            drills::restorable(observed, last_drill.as_ref(), restorable_backup),
        ],
    };
    let findings = [
        Some((condition::SCHEDULING_ACTIVE, ConditionValue::new(is_active, verdict.reason, &verdict.message))),
        Some((condition::READY, ready)),
        Some((condition::RECONCILING, reconciling)),
        Some((condition::STALLED, stalled)),
        backed_up.map(|value| (BACKED_UP, value)),
        archives_held.map(|value| (ARCHIVES_HELD, value)),
        archives_vanished.map(|value| (ARCHIVES_VANISHED, value)),
        restorable.map(|value| (RESTORABLE, value)),
        outcome::destination_deleted(observed).map(|value| (DESTINATION_DELETED, value)),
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
        last_success: children.as_ref().map_or(last_success, children::Children::last_success),
        last_passed_archive: drills::last_passed(last_drill.as_ref(), &previous),
        passphrase_chosen_elsewhere: observed.has_rival && destination.is_some(),
        last_backup,
        last_drill,
        claims: children.as_ref().map(children::Children::claims).unwrap_or_default(),
        held_archives_time: holds.as_ref().map(|holds| holds.time),
        held_archives: holds.map(|holds| holds.archives).unwrap_or_default(),
        vanished_archives,
        passphrase_copy: passphrase_copy::location(observed),
        next_run: children.as_ref().map_or_else(|| next_run(observed, &previous), children::Children::next_run),
        has_access: obstacle::has_access(observed),
        destination_empty: destination.and_then(|found| found.resource.as_ref()?.status()?.is_empty()),
        image: Some(observed.image.clone()),
        current_backups: runs,
    };
    (status, verdict.health == Health::Ready)
}

/// Returns the readiness, and whether runs start automatically.
fn verdict(observed: &Observed, runs: &[Run], failed_writes: &[FailedWrite]) -> (Readiness, bool) {
    // Backups continue without a cache and without a copy of the passphrase.
    let is_optional = |failed_write: &&FailedWrite| {
        failed_write.kind == "PersistentVolumeClaim"
            || (failed_write.kind == "Secret" && failed_write.action == Action::UpdateRecord)
    };
    let paused = || {
        let message = format!(
            "The schedule is paused by an annotation, so the operator does not reconcile it. To resume, run `kubectl \
             annotate borgschedule {} -n {} {PAUSED}-`.",
            observed.id.name, observed.id.namespace
        );
        Health::Stalled.because("Paused", message)
    };
    let refused = || failed_writes.iter().find(|failed_write| !is_optional(failed_write)).map(FailedWrite::verdict);
    let obstacle = observed.schedule.is_paused().then(paused).or_else(|| obstacle::stall(observed));
    if let Some(obstacle) = obstacle.or_else(refused).or_else(|| obstacle::wait(observed)) {
        return (obstacle, false);
    }
    let ConditionValue { holds, reason, mut message } = activity(observed, runs);
    let cache = obstacle::cache_trouble(observed)
        .map(|trouble| format!("Runs have no cache, so they read every file. {trouble}"));
    message.extend(
        cache.into_iter().chain(failed_writes.iter().map(FailedWrite::to_string)).map(|note| format!(" {note}")),
    );
    (Health::Ready.because(reason, message), holds == Some(true))
}

fn activity(observed: &Observed, runs: &[Run]) -> ConditionValue {
    let is_running = runs.iter().any(|run| run.phase == Phase::Running);
    match observed.spec.timetable().ok().flatten() {
        _ if observed.spec.is_access_only() => ConditionValue::new(
            false,
            "NoSource",
            "The schedule has no source. It only gives restores access to the repository.",
        ),
        _ if observed.spec.suspend => {
            ConditionValue::new(false, "Suspended", "The schedule is suspended, so it runs only on request.")
        }
        Some(timetable) => ConditionValue::new(
            true,
            "Scheduled",
            format!("Backups run on the cron schedule {} in the time zone {}.", timetable.line, timetable.zone_name),
        ),
        None if observed.spec.claim_selector().is_some() => {
            ConditionValue::new(false, "RunsOnce", "There is no cron schedule, so each selected PVC is backed up once.")
        }
        None if is_running || observed.schedule.annotation(RUN_STARTED).is_none() => {
            ConditionValue::new(true, "RunsOnce", "There is no cron schedule, so the backup runs once, now.")
        }
        None => ConditionValue::new(false, "RanOnce", "There is no cron schedule, and the single run has ended."),
    }
}

/// The time advances only once a run has started, so that a missed run stays in the past, where the alert sees it.
fn next_run(observed: &Observed, previous: &ScheduleStatus) -> Option<Timestamp> {
    if observed.spec.is_access_only() {
        return None;
    }
    let timetable = observed.spec.active_timetable()?;
    let begun = observed.cron_job.as_ref().and_then(|cron_job| cron_job.status.as_ref()?.last_schedule_time.as_ref());
    let is_same_spec = previous.observed_generation == observed.schedule.metadata.generation;
    let awaited = previous.next_run.filter(|due| is_same_spec && begun.is_none_or(|begun| begun.0 < *due));
    awaited.or_else(|| timetable.next_after(observed.now))
}
