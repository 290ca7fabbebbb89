//! The list of runs in the status. It builds on the previous status, so a run stays listed after its Job is deleted.

use borg_cluster::workloads::progress::job_report;
use borg_contract::values::text::{printable, truncate};
use borg_crds::{
    names::{CANCELLED, MetadataExt},
    schedule::{Phase, Run},
};
use jiff::Timestamp;
use k8s_openapi::api::batch::v1::Job;

use crate::{
    runtime::{conditions::message, jobs},
    schedule::{decide::stuck, observe::Observed},
};

const MAX_RUNS: usize = 50;
const MAX_NAME_BYTES: usize = 200;
const SCHEDULED_AT: &str = "batch.kubernetes.io/cronjob-scheduled-timestamp";

pub fn list(observed: &Observed) -> Vec<Run> {
    let mut runs = observed.schedule.status().map(|status| status.current_backups.clone()).unwrap_or_default();
    let is_gone = |run: &&mut Run| run.phase == Phase::Running && observed.job(&run.job).is_none();
    for run in runs.iter_mut().filter(is_gone) {
        let message = format!(
            "The Job {} was deleted before its result was recorded, so this backup may be incomplete.",
            run.job
        );
        *run = Run {
            phase: Phase::Failed,
            message,
            finish_time: run.start_time.or(Some(run.scheduled_time)),
            ..run.clone()
        };
    }
    for job in observed.runs() {
        match runs.iter_mut().find(|run| run.job == job.name_str()) {
            // Keep a finished run as it is, because its pod and the pod's report may have been deleted.
            Some(run) if run.phase != Phase::Running => {}
            Some(run) => *run = describe(observed, job),
            None => runs.push(describe(observed, job)),
        }
    }
    runs.sort_by(|a, b| (a.scheduled_time, &a.job).cmp(&(b.scheduled_time, &b.job)));
    runs.split_off(runs.len().saturating_sub(MAX_RUNS))
}

fn describe(observed: &Observed, job: &Job) -> Run {
    let (phase, status, pods) = (observed.phase_of(job), job.status.clone().unwrap_or_default(), observed.pods_of(job));
    let ending = jobs::ending(job);
    let report = match pods.first() {
        Some(pod) if phase != Phase::Running => job_report(pod).unwrap_or_default(),
        _ => Default::default(),
    };
    let latest_trouble =
        pods.iter().find_map(|pod| job_report(pod).map(|report| report.message).or_else(|| observed.problem_of(pod)));
    let latest_trouble = latest_trouble.unwrap_or_default();
    let words = match (phase, ending) {
        (Phase::Completed, _) => report.message,
        (Phase::Failed, _) if job.annotation(CANCELLED).is_some() => {
            format!("The run was cancelled. To back up now, run {}.", observed.id.command("run", ""))
        }
        (Phase::Failed, _) if let Some(cause) = job.annotation(stuck::GIVEN_UP) => {
            format!(
                "The run could not start or go on, so the operator stopped it to make way for the next run. {cause}"
            )
        }
        (_, Some(ending)) if ending.reason.as_deref() == Some("DeadlineExceeded") => {
            let previous = observed
                .schedule
                .status()
                .and_then(|status| status.current_backups.iter().find(|run| run.job == job.name_str()));
            format!(
                "The run did not finish within spec.deadline. {}",
                previous.map_or(&latest_trouble, |run| &run.message)
            )
        }
        (_, Some(ending)) if latest_trouble.is_empty() => ending.message.clone().unwrap_or_default(),
        (Phase::Running, _) if pods.is_empty() => {
            format!(
                "The Job has no pod yet. If this takes long, see `kubectl describe job {} -n {}`.",
                job.name_str(),
                observed.id.namespace
            )
        }
        _ => latest_trouble,
    };
    let created = job.metadata.creation_timestamp.as_ref().map_or(observed.now, |time| time.0);
    Run {
        job: job.name_str().to_owned(),
        phase,
        message: message(&words),
        archive: report.archive.as_deref().map(archive_name),
        scheduled_time: job.annotation(SCHEDULED_AT).and_then(|time| time.parse::<Timestamp>().ok()).unwrap_or(created),
        start_time: status.start_time.as_ref().map(|time| time.0),
        finish_time: observed.finish_time(job),
        original_bytes: report.original_bytes,
        compressed_bytes: report.compressed_bytes,
        deduplicated_bytes: report.deduplicated_bytes,
        removed: report.removed.iter().map(|name| archive_name(name)).collect(),
    }
}

/// Makes an archive name from a pod's report printable and short enough for a status.
pub fn archive_name(reported: &str) -> String {
    truncate(&printable(reported), MAX_NAME_BYTES)
}
