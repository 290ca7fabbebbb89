//! The last drill, and the condition `Restorable`.

use borg_cluster::workloads::progress::{container_status, job_report};
use borg_contract::{
    job::{CHECK_CONTAINER, CONTAINER},
    values::period::after,
};
use borg_crds::{
    names::{MetadataExt, ScheduleMarks},
    schedule::{DrillResult, LastBackup, Phase, ScheduleStatus},
};
use k8s_openapi::api::batch::v1::Job;

use super::{outcome::CATCHING_UP, runs::archive_name};
use crate::{
    runtime::{
        conditions::{ConditionValue, message},
        jobs,
    },
    schedule::{decide::drill, observe::Observed},
};

/// A result that is recorded stays as it is, because its pod and the pod's report may have been deleted.
pub fn last(observed: &Observed, previous: Option<DrillResult>) -> Option<DrillResult> {
    let ended = observed.drills().filter_map(|job| result(observed, job));
    ended.chain(previous).max_by_key(|result| result.finish_time)
}

fn result(observed: &Observed, job: &Job) -> Option<DrillResult> {
    let (finish_time, pod) = (observed.finish_time(job)?, observed.pods_of(job).first().copied());
    let (passed, report) = (observed.phase_of(job) == Phase::Completed, pod.and_then(job_report).unwrap_or_default());
    let exit_code = |name| Some(container_status(pod?, name)?.state.as_ref()?.terminated.as_ref()?.exit_code);
    let archive = report.archive.as_deref().map(archive_name);
    let subject = archive.as_ref().map_or("The newest archive".to_owned(), |name| format!("The archive {name}"));
    let problem = pod.and_then(|pod| observed.problem_of(pod)).or_else(|| jobs::ending(job)?.message.clone());
    let words = match (passed, exit_code(CONTAINER), exit_code(CHECK_CONTAINER)) {
        (true, _, Some(_)) => format!("{subject} was restored, and passed the check."),
        (true, ..) => format!("{subject} was read and decrypted completely."),
        (false, Some(0), _) => {
            format!("{subject} was restored, but did not pass the check. {}", problem.unwrap_or_default())
        }
        (false, ..) if !report.message.is_empty() => report.message,
        (false, ..) => problem.unwrap_or_default(),
    };
    Some(DrillResult { job: job.name_str().to_owned(), passed, message: message(&words), archive, finish_time })
}

pub fn last_passed(last: Option<&DrillResult>, previous: &ScheduleStatus) -> Option<String> {
    last.filter(|drill| drill.passed).and_then(|drill| drill.archive.clone()).or(previous.last_passed_archive.clone())
}

/// `None` if the schedule has no drills, and has never had one. `backup` is absent unless a restore would find it.
pub fn restorable(
    observed: &Observed,
    last: Option<&DrillResult>,
    backup: Option<&LastBackup>,
) -> Option<ConditionValue> {
    let (id, again) = (&observed.id, observed.id.command("drill", ""));
    let failing = |reason, message: String| Some(ConditionValue::new(false, reason, message));
    let timetable = match observed.spec.drill_timetable() {
        Ok(_) if observed.spec.suspend => None,
        Ok(timetable) => timetable,
        Err(error) => {
            return failing("InvalidSchedule", format!("No drills run, because of spec.drill.schedule: {error}"));
        }
    };
    if timetable.is_some() && observed.drill_cron_job.as_ref().is_some_and(|found| !id.owns(found)) {
        return failing(
            "NameClash",
            format!("No drills run, because the CronJob {} belongs to something else.", id.drill()),
        );
    }
    if let Some((job, cause)) = drill::stuck(observed) {
        return failing("DrillNotStarting", format!("The Job {} is held up. {cause}", job.name_str()));
    }
    let created =
        observed.drill_cron_job.as_ref().and_then(|found| Some(found.metadata.creation_timestamp.as_ref()?.0));
    let since = created.map(|created| last.map_or(created, |last| last.finish_time.max(created)));
    let overdue = timetable.zip(since).and_then(|(timetable, since)| timetable.second_after(since));
    match (last, overdue.filter(|due| after(*due, CATCHING_UP) <= observed.now)) {
        (Some(last), _) if !last.passed => failing(
            "DrillFailed",
            format!("The drill at {} has failed. To repeat it, run {again}. {}", last.finish_time, last.message),
        ),
        (_, Some(due)) => failing(
            "Overdue",
            format!(
                "Two scheduled times have passed without a drill, the second at {due}. To run one now, use {again}."
            ),
        ),
        // The names of one schedule's archives sort by their times.
        (Some(last), _) if backup.is_none_or(|backup| last.archive.as_ref() < Some(&backup.first_archive)) => {
            let message = format!(
                "The last drill says nothing about the present source in the present repository. After the next backup, \
                 run {again}."
            );
            Some(ConditionValue::new(None, "NoDrillYet", message))
        }
        (Some(last), _) => Some(ConditionValue::new(
            true,
            "DrillPassed",
            format!("{} The drill ended at {}.", last.message, last.finish_time),
        )),
        (None, _) => {
            observed.spec.drill.as_ref().map(|_| ConditionValue::new(None, "NoDrillYet", "No drill has ended yet."))
        }
    }
}
