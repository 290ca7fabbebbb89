//! The conditions `BackedUp`, `ArchivesHeld` and `ArchivesVanished`, which report the results of runs. `Ready` says only
//! that runs can start.

use std::time::Duration;

use borg_contract::{
    job::{HeldArchive, HoldCause, Holds},
    names::{ARCHIVE_TIME, LIVE_SUFFIX, RepositoryId},
    reason::Reason,
    values::period::after,
};
use borg_crds::{
    names::MetadataExt,
    schedule::{LastBackup, Phase, Run, ScheduleStatus},
};
use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;

use super::{backup, runs::archive_name};
use crate::{
    access::access,
    runtime::conditions::ConditionValue,
    schedule::{decide::stuck::stuck, observe::Observed},
};

/// After one missed backup, the next scheduled run gets this long to finish before the schedule is overdue.
pub const CATCHING_UP: Duration = Duration::from_secs(30);
const MAX_HOLDS: usize = 5;
const MAX_VANISHED: usize = 20;

/// The messages give times instead of ages, so that the status does not change as time passes.
pub fn backed_up(observed: &Observed, runs: &[Run], backup: Option<&LastBackup>) -> ConditionValue {
    let (id, last_success) = (&observed.id, backup.map(|backup| backup.finish_time));
    if let Some(run) = stuck(observed).next() {
        let message = format!("The Job {} has not started. {}", run.job.name_str(), run.cause(observed));
        return ConditionValue::new(false, Reason::RunNotStarting, message);
    }
    if let Some(damage) = destination_damage(observed) {
        let message = format!("The repository {} is damaged. {}", observed.destination.id, damage.message);
        return ConditionValue::new(false, "RepositoryDamaged", message);
    }
    let (last, run_now) = (Run::last_finished(runs), id.command("run", ""));
    match (last, overdue_since(observed, last_success), last_success) {
        (Some(run), ..) if run.archive.as_ref().is_some_and(|name| name.ends_with(LIVE_SUFFIX)) => {
            ConditionValue::new(false, Reason::LiveDatabase, &run.message)
        }
        (Some(run), ..) if run.phase == Phase::Failed => {
            ConditionValue::new(false, Reason::RunFailed, format!("The last run has failed. {}", run.message))
        }
        (Some(run), ..) if run.archive.is_some() && !run.has_backed_up() => {
            let expected = match observed.spec.claim_name() {
                Some(name) => format!("the PVC {name} holds your data and that spec.source does not exclude it"),
                None => "the dump writes its files into /dump".to_owned(),
            };
            let message = format!(
                "Nothing is backed up: the last run found no files in the source, and no earlier backup has any. \
                 Check that {expected}, then run {run_now}."
            );
            ConditionValue::new(false, "SourceEmpty", message)
        }
        _ if let Some((backup, flaw)) = backup.and_then(|backup| Some((backup, backup::flaw(observed, backup)?))) => {
            let message = format!(
                "The source has no backup that is known to restore, because the last archive, {}, {flaw}. To back up now, \
                 run {run_now}.",
                backup.archive
            );
            ConditionValue::new(false, Reason::NoArchive, message)
        }
        (_, Some(time), _) => {
            let message = format!(
                "Two scheduled times have passed without a backup, the second at {time}. To back up now, run \
                 {run_now}."
            );
            ConditionValue::new(false, "Overdue", message)
        }
        (Some(run), ..) if !run.has_backed_up() => {
            let message = format!(
                "The pod of the Job {} was deleted before its result was recorded, so it is unknown whether the \
                 backup is complete. To back up again, run {run_now}.",
                run.job
            );
            ConditionValue::new(None, "ResultUnknown", message)
        }
        (.., Some(time)) => ConditionValue::new(true, "RunCompleted", format!("The last backup was made at {time}.")),
        (.., None) => ConditionValue::new(None, Reason::NoRunYet, "No run has finished yet."),
    }
}

/// A lost history is ignored because it endangers no archive. A namespace without access is told nothing.
fn destination_damage(observed: &Observed) -> Option<&Condition> {
    access(&observed.destination, &observed.id.namespace)?;
    observed.destination.resource.as_ref()?.status()?.damage().filter(|damage| damage.reason != Reason::HistoryLost)
}

fn overdue_since(observed: &Observed, last_success: Option<Timestamp>) -> Option<Timestamp> {
    let timetable = observed.spec.active_timetable()?;
    let since = last_success.or(observed.schedule.metadata.creation_timestamp.as_ref().map(|time| time.0))?;
    timetable.second_after(since).filter(|due| after(*due, CATCHING_UP) <= observed.now)
}

/// The held archives as the most recent run or prune reported them, without the holds that have expired since.
pub fn holds(observed: &Observed, previous: &ScheduleStatus) -> Option<Holds> {
    let known = previous.held_archives_time.map(|time| Holds { time, archives: previous.held_archives.clone() });
    let latest = observed.reports().filter_map(|report| report.holds).chain(known).max_by_key(|holds| holds.time)?;
    let running = latest.archives.iter().filter(|held| observed.now < held.until).take(MAX_HOLDS);
    let archives = running.map(|held| HeldArchive { archive: archive_name(&held.archive), ..*held }).collect();
    Some(Holds { archives, ..latest })
}

pub fn archives_held(Observed { id, spec, .. }: &Observed, holds: Option<&Holds>) -> ConditionValue {
    let Some(HeldArchive { archive, until, reason }) = holds.and_then(|holds| holds.archives.first()) else {
        return ConditionValue::new(false, "NoneHeld", "");
    };
    let change = match reason {
        HoldCause::SourceShrank => "shrunk: a backup had less than a quarter of the files or bytes of",
        HoldCause::SourceChanged if spec.saves_objects() => {
            "changed: the namespace was created again, so a backup lacks what was in"
        }
        HoldCause::SourceChanged => "changed: a backup was not of the same PVC as",
    };
    let restore = id.restore_command(&format!(" --archive {archive}"));
    let in_place =
        spec.claim_name().map(|claim| format!(" To put it back into the PVC, add `--to-claim {claim} --exact`."));
    let recover =
        || format!(" To create the missing objects, run `kubectl borg recover {} --archive {archive}`.", id.namespace);
    let in_place = in_place.or(spec.saves_objects().then(recover));
    let message = format!(
        "The source has {change} the one before it. In case data was lost, the earlier archive {archive} is held (not \
         pruned) until {until}, and a restore has to name its archive. To get a copy of the data, run {restore}.{} Once \
         the source has the right data, run {} and then {}. To also remove what only earlier rules keep, run {}.",
        in_place.unwrap_or_default(),
        id.command("run", ""),
        id.command("prune", " --end-holds"),
        id.command("prune", " --held")
    );
    ConditionValue::new(true, *reason, message)
}

pub fn vanished(observed: &Observed) -> Vec<String> {
    let times = observed.kept_archives().unwrap_or_default().vanished.into_iter().take(MAX_VANISHED);
    let times = times.filter_map(|second| Timestamp::from_second(second).ok());
    times.map(|time| format!("{}.{}", observed.id.series(), time.strftime(ARCHIVE_TIME))).collect()
}

pub fn archives_vanished(observed: &Observed, vanished: &[String]) -> ConditionValue {
    let Some((newest, others)) = vanished.split_last() else { return ConditionValue::new(false, "NoneVanished", "") };
    let others = if others.is_empty() { String::new() } else { format!(" and at least {} more", others.len()) };
    let RepositoryId { name, namespace } = &observed.destination.id;
    let message = format!(
        "Something other than this schedule has deleted the archive {newest}{others}. To see which key wrote when, \
         and to undo that while it is still possible, run `kubectl borg rollback {name} -n {namespace}`. If it was \
         intended, run {}.",
        observed.id.command("prune", " --accept-loss")
    );
    ConditionValue::new(true, "DeletedByOthers", message)
}

/// `None` unless the schedule backs up to a deleted repository.
pub fn destination_deleted(observed: &Observed) -> Option<ConditionValue> {
    let (destination, id) = (&observed.destination, &observed.destination.id);
    access(destination, &observed.id.namespace).and(observed.spec.source.as_ref()).and(destination.own_claim())?;
    let message = format!(
        "The repository {id} is deleted. Backups go on, and each one restarts its grace period. To bring it back, run \
         `{}`. To let it be purged, run {}.",
        id.command("undelete"),
        observed.id.command("delete", "")
    );
    destination.live_resource().is_none().then(|| ConditionValue::new(true, "InGracePeriod", message))
}
