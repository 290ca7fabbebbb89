//! Renders a schedule's Jobs.

use borg_crds::{
    api::{repository::PodSettings, schedule::Source},
    contract::job::{BackupRequest, CACHE_DIR, DATA_DIR, JobRequest},
    values::{cron::Timetable, period::Period},
    workloads::{job::JobBuilder, placement},
};
use k8s_openapi::api::batch::v1::{CronJobSpec, JobSpec, JobTemplateSpec};
use kube::core::ObjectMeta;

use super::is_prepared;
use crate::schedule::observe::Observed;

/// On a run's Job: the generation of the schedule that it was made from.
pub const GENERATION: &str = "borg.kopf.dev/generation";
const DEFAULT_DEADLINE_SECONDS: i64 = 12 * 3600;
const DEFAULT_RETRIES: i32 = 2;
/// The status remembers more runs than there are Jobs. Their pods would keep the claims from being deleted.
const KEPT_JOBS: i32 = 3;
const KEEP_REQUESTED_JOB_SECONDS: i32 = 3 * 86_400;

pub fn cron_job(observed: &Observed, source: &Source, timetable: Timetable, suspend: bool) -> CronJobSpec {
    CronJobSpec {
        schedule: timetable.line,
        time_zone: Some(timetable.zone_name),
        suspend: Some(suspend),
        concurrency_policy: Some("Forbid".to_owned()),
        successful_jobs_history_limit: Some(KEPT_JOBS),
        failed_jobs_history_limit: Some(KEPT_JOBS),
        starting_deadline_seconds: None,
        job_template: JobTemplateSpec { metadata: Some(run_marks(observed)), spec: Some(backup(observed, source)) },
    }
}

pub fn run_marks(observed: &Observed) -> ObjectMeta {
    let mut marks = observed.id.marks();
    marks.annotations.get_or_insert_default().insert(GENERATION.to_owned(), generation(observed));
    marks
}

pub fn generation(observed: &Observed) -> String {
    observed.schedule.metadata.generation.unwrap_or_default().to_string()
}

/// It starts suspended, so that it cannot have run before the schedule says that it has.
pub fn requested_run(observed: &Observed, source: &Source) -> JobSpec {
    JobSpec {
        suspend: Some(true),
        ttl_seconds_after_finished: Some(KEEP_REQUESTED_JOB_SECONDS),
        ..backup(observed, source)
    }
}

/// It runs where the backups will, so that a volume which binds on first use is within their reach.
pub fn cache_preparation(observed: &Observed) -> JobSpec {
    let builder = JobBuilder::new(&observed.image, settings(observed), observed.user, &JobRequest::PrepareCache);
    let job =
        builder.with_claim(&observed.id.cache(), CACHE_DIR, false).owning_its_volumes().job(observed.id.labels(), 2);
    // One that fails or is stuck goes, and is made again with the settings of that time.
    JobSpec { active_deadline_seconds: Some(300), ttl_seconds_after_finished: Some(60), ..job }
}

fn backup(observed: &Observed, source: &Source) -> JobSpec {
    let Observed { id, spec, .. } = observed;
    let request = JobRequest::Backup(BackupRequest::of(&observed.schedule, spec));
    let builder = JobBuilder::new(&observed.image, settings(observed), observed.user, &request);
    let builder = builder.with_access(id, &spec.passphrase_secret_ref);
    let builder = if is_prepared(observed) { builder.with_claim(&id.cache(), CACHE_DIR, false) } else { builder };
    let builder = match &source.dump {
        Some(dump) => builder.with_dump(dump, &source.volumes),
        None => builder.with_claim(spec.claim_name().unwrap_or_default(), DATA_DIR, true),
    };
    let seconds = |deadline: &Period| deadline.length()?.as_secs().try_into().ok();
    let active_deadline_seconds = spec.deadline.as_ref().map_or(Some(DEFAULT_DEADLINE_SECONDS), seconds);
    JobSpec { active_deadline_seconds, ..builder.job(id.labels(), spec.retries.unwrap_or(DEFAULT_RETRIES)) }
}

fn settings(observed: &Observed) -> PodSettings {
    let mut settings = observed.spec.pod.clone().unwrap_or_default();
    if let Some(claim) = &observed.source {
        placement::join(&mut settings, claim, &observed.pods);
    }
    settings
}
