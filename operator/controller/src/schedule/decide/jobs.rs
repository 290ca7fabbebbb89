//! Renders a schedule's Jobs.

use borg_cluster::workloads::{
    claims::has_volume,
    description::{continuation, describe},
    drill,
    job::JobBuilder,
    placement,
};
use borg_contract::{
    job::{BackupRequest, CACHE_DIR, JobRequest, objects::SavedObjects},
    values::cron::Timetable,
};
use borg_crds::{
    names::{GENERATION, MetadataExt, ScheduleMarks},
    repository::PodSettings,
    schedule::{ScheduleSpec, Source},
};
use k8s_openapi::api::batch::v1::{CronJobSpec, JobSpec, JobTemplateSpec};
use kube::core::ObjectMeta;

use super::cache;
use crate::schedule::observe::Observed;

/// Few Jobs are kept, because their pods block the deletion of PVCs. The status keeps a longer list of runs.
const KEPT_JOBS: i32 = 3;
const KEEP_REQUESTED_JOB_SECONDS: i32 = 3 * 86_400;
/// A clone lasts as long as its Job. The operator deletes that sooner, but may be down.
const KEEP_JOB_WITH_VOLUME_SECONDS: i32 = 600;

pub fn backups(observed: &Observed, source: &Source, timetable: Timetable) -> CronJobSpec {
    cron_job(observed, timetable, run_marks(observed), backup(observed, source))
}

pub fn drills(observed: &Observed, timetable: Timetable) -> CronJobSpec {
    let job = drill::job(&observed.id, &observed.spec, &observed.image, observed.user);
    cron_job(observed, timetable, with_generation(observed, drill::marks(&observed.id)), job)
}

fn cron_job(observed: &Observed, timetable: Timetable, marks: ObjectMeta, job: JobSpec) -> CronJobSpec {
    CronJobSpec {
        schedule: timetable.line,
        time_zone: Some(timetable.zone_name),
        suspend: Some(observed.spec.suspend),
        concurrency_policy: Some("Forbid".to_owned()),
        successful_jobs_history_limit: Some(KEPT_JOBS),
        failed_jobs_history_limit: Some(KEPT_JOBS),
        starting_deadline_seconds: None,
        job_template: JobTemplateSpec { metadata: Some(marks), spec: Some(job) },
    }
}

pub fn run_marks(observed: &Observed) -> ObjectMeta {
    with_generation(observed, observed.id.marks())
}

fn with_generation(observed: &Observed, mut marks: ObjectMeta) -> ObjectMeta {
    marks.annotations.get_or_insert_default().insert(GENERATION.to_owned(), generation(observed));
    marks
}

pub fn generation(observed: &Observed) -> String {
    observed.schedule.metadata.generation.unwrap_or_default().to_string()
}

/// The Job is created suspended, so that it cannot run before the request is recorded on the schedule.
pub fn requested_run(observed: &Observed, source: &Source) -> JobSpec {
    let job = backup(observed, source);
    let ttl_seconds_after_finished = job.ttl_seconds_after_finished.or(Some(KEEP_REQUESTED_JOB_SECONDS));
    JobSpec { suspend: Some(true), ttl_seconds_after_finished, ..job }
}

/// This Job is placed like the backups, so that a volume which binds on first use ends up where they can mount it.
pub fn cache_preparation(observed: &Observed) -> JobSpec {
    let builder = JobBuilder::new(&observed.image, settings(observed), observed.user, &JobRequest::PrepareCache)
        .with_service_account(observed.spec.service_account_name.as_deref());
    let of_dump = if observed.spec.claim_name().is_none() { observed.spec.read_claims().collect() } else { Vec::new() };
    let builder = nameable_source(observed).into_iter().chain(of_dump).fold(builder, JobBuilder::near_claim);
    let job =
        builder.with_claim(&observed.id.cache(), CACHE_DIR, false).owning_its_volumes().job(observed.id.labels(), 2);
    // A failed or stuck Job is deleted, and then created again with the current settings.
    JobSpec { active_deadline_seconds: Some(300), ttl_seconds_after_finished: Some(60), ..job }
}

pub fn request(observed: &Observed) -> BackupRequest {
    let request = observed.schedule.backup_request(&observed.spec);
    let continues = continuation(&observed.schedule, &observed.id.series()).map(|found| found.lineage);
    BackupRequest {
        objects: request.objects.clone().map(|objects| SavedObjects { continues, ..objects }),
        is_without_cache: !cache::is_expected(observed),
        claim: observed.source.as_ref().map(|claim| describe(claim, &observed.id.series())),
        ..request
    }
}

fn backup(observed: &Observed, source: &Source) -> JobSpec {
    let Observed { id, spec, .. } = observed;
    let request = JobRequest::Backup(request(observed));
    let builder = JobBuilder::new(&observed.image, settings(observed), observed.user, &request)
        .with_access(id, &spec.passphrase_secret_ref)
        .with_service_account(spec.service_account_name.as_deref());
    let builder = spec.ping.iter().fold(builder, |builder, ping| builder.with_ping(ping, spec.claim_name()));
    let builder =
        if cache::is_prepared(observed) { builder.with_claim(&id.cache(), CACHE_DIR, false) } else { builder };
    let job =
        with_source(builder, observed, source).job(id.labels(), spec.retries.unwrap_or(ScheduleSpec::DEFAULT_RETRIES));
    let ttl_seconds_after_finished = source.is_cloned().then_some(KEEP_JOB_WITH_VOLUME_SECONDS);
    JobSpec { active_deadline_seconds: spec.deadline_seconds(), ttl_seconds_after_finished, ..job }
}

fn with_source(builder: JobBuilder, observed: &Observed, source: &Source) -> JobBuilder {
    match (&source.dump, &observed.source) {
        _ if source.objects.is_some() => builder.with_objects(),
        (Some(dump), _) => {
            source.dump_volume.iter().fold(builder.with_dump(dump, &source.volumes), JobBuilder::with_dump_volume)
        }
        (None, Some(claim)) if source.is_cloned() => {
            // Most drivers clone only where the source is. A run follows the PVC's pod there, if there is one.
            let is_unused = placement::user_of(claim.name_str(), &observed.pods).is_none();
            let near = if is_unused { nameable_source(observed) } else { None };
            near.into_iter().fold(builder.reading_clone_of(claim), JobBuilder::near_claim)
        }
        (None, claim) => {
            let attaches_read_only = |claim| placement::attaches_read_only(claim, &observed.pods, observed.user);
            builder.reading(
                source.claim_name.as_deref().unwrap_or_default(),
                claim.as_ref().is_some_and(attaches_read_only),
            )
        }
    }
}

/// The source, if a pod may name it just to be scheduled within its reach. Naming a PVC that is not bound yet would
/// decide its node before the application's pod does, and only one pod at a time may name a `ReadWriteOncePod` PVC.
fn nameable_source(observed: &Observed) -> Option<&str> {
    let is_exclusive = |claim| observed.spec.is_cloned() && placement::has_mode(claim, "ReadWriteOncePod");
    observed.source.as_ref().filter(|claim| has_volume(claim) && !is_exclusive(*claim)).map(MetadataExt::name_str)
}

fn settings(observed: &Observed) -> PodSettings {
    let mut settings = observed.spec.pod.clone().unwrap_or_default();
    if let Some(claim) = &observed.source {
        placement::join(&mut settings, claim, &observed.pods);
    }
    settings
}
