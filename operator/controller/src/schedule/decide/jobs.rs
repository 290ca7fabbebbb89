//! Renders a schedule's Jobs.

use borg_crds::{
    api::{repository::PodSettings, schedule::Source},
    contract::job::{BackupRequest, CACHE_DIR, JobRequest},
    names::MetadataExt,
    values::{cron::Timetable, period::Period},
    workloads::{claims::has_volume, job::JobBuilder, placement},
};
use k8s_openapi::api::batch::v1::{CronJobSpec, JobSpec, JobTemplateSpec};
use kube::core::ObjectMeta;

use super::cache;
use crate::schedule::observe::Observed;

/// An annotation on a run's Job: the generation of the schedule that the Job was created from.
pub const GENERATION: &str = "borg.kopf.dev/generation";
const DEFAULT_DEADLINE_SECONDS: i64 = 12 * 3600;
const DEFAULT_RETRIES: i32 = 2;
/// Few Jobs are kept, because their pods block the deletion of PVCs. The status keeps a longer list of runs.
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

/// The Job is created suspended, so that it cannot run before the request is recorded on the schedule.
pub fn requested_run(observed: &Observed, source: &Source) -> JobSpec {
    JobSpec {
        suspend: Some(true),
        ttl_seconds_after_finished: Some(KEEP_REQUESTED_JOB_SECONDS),
        ..backup(observed, source)
    }
}

/// This Job is placed like the backups, so that a volume which binds on first use ends up where they can mount it.
pub fn cache_preparation(observed: &Observed) -> JobSpec {
    let builder = JobBuilder::new(&observed.image, settings(observed), observed.user, &JobRequest::PrepareCache);
    let of_dump = observed.spec.source.iter().flat_map(|source| &source.volumes);
    let of_dump = of_dump.filter_map(|volume| Some(volume.persistent_volume_claim.as_ref()?.claim_name.as_str()));
    // Naming a PVC that is not bound yet would decide its node before the application's pod does.
    let source = observed.source.as_ref().filter(|claim| has_volume(claim)).map(MetadataExt::name_str);
    let builder = source.into_iter().chain(of_dump).fold(builder, JobBuilder::near_claim);
    let job =
        builder.with_claim(&observed.id.cache(), CACHE_DIR, false).owning_its_volumes().job(observed.id.labels(), 2);
    // A failed or stuck Job is deleted, and then created again with the current settings.
    JobSpec { active_deadline_seconds: Some(300), ttl_seconds_after_finished: Some(60), ..job }
}

fn backup(observed: &Observed, source: &Source) -> JobSpec {
    let Observed { id, spec, .. } = observed;
    let is_without_cache = !cache::is_expected(observed);
    let request = JobRequest::Backup(BackupRequest { is_without_cache, ..BackupRequest::of(&observed.schedule, spec) });
    let builder = JobBuilder::new(&observed.image, settings(observed), observed.user, &request);
    let builder = builder.with_access(id, &spec.passphrase_secret_ref);
    let builder =
        if cache::is_prepared(observed) { builder.with_claim(&id.cache(), CACHE_DIR, false) } else { builder };
    let builder = match &source.dump {
        Some(dump) => {
            source.dump_volume.iter().fold(builder.with_dump(dump, &source.volumes), JobBuilder::with_dump_volume)
        }
        None => {
            let attaches_read_only = |claim| placement::attaches_read_only(claim, &observed.pods, observed.user);
            builder.reading(
                spec.claim_name().unwrap_or_default(),
                observed.source.as_ref().is_some_and(attaches_read_only),
            )
        }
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
