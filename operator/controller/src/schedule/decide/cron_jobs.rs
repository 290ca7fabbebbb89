//! The CronJobs that start a schedule's runs and its drills.

use borg_cluster::plan::{Action, Step};
use borg_contract::values::text::sha256;
use borg_crds::{
    names::{APPLIED, MetadataExt},
    schedule::Source,
};
use k8s_openapi::api::batch::v1::{CronJob, CronJobSpec};
use serde_json::json;

use super::{
    jobs, obstacle,
    owned::{adopt, delete, named},
};
use crate::schedule::observe::Observed;

pub fn for_runs(observed: &Observed, source: Option<&Source>, is_stalled: bool) -> Option<Step> {
    let found = observed.cron_job.as_ref();
    if is_stalled || obstacle::unbound_source(observed).is_some() {
        return suspend(observed.own(found)?);
    }
    let (Some(source), Some(timetable)) = (source, observed.spec.timetable().ok()?) else {
        return delete(observed.own(found));
    };
    converge(observed, &observed.id.name, found, jobs::backups(observed, source, timetable))
}

pub fn for_drills(observed: &Observed, is_stalled: bool) -> Option<Step> {
    let found = observed.drill_cron_job.as_ref();
    if is_stalled {
        return suspend(observed.own(found)?);
    }
    let Some(timetable) = observed.spec.own_source().and(observed.spec.drill_timetable().ok().flatten()) else {
        return delete(observed.own(found));
    };
    // A drill before the first backup could only fail.
    observed.schedule.status()?.last_backup.as_ref()?;
    converge(observed, &observed.id.drill(), found, jobs::drills(observed, timetable))
}

fn suspend(cron_job: &CronJob) -> Option<Step> {
    Action::UpdateChild.edit(cron_job, |cron_job| cron_job.spec.get_or_insert_default().suspend = Some(true))
}

fn converge(observed: &Observed, name: &str, found: Option<&CronJob>, wanted: CronJobSpec) -> Option<Step> {
    let hash = sha256(&json!(wanted).to_string());
    let stamp = |generation: i64| format!("{hash}/{generation}");
    let Some(cron_job) = observed.own(found) else {
        let mut cron_job = CronJob { metadata: named(observed, name.to_owned()), spec: Some(wanted), status: None };
        cron_job.annotate(APPLIED, stamp(1));
        return (found.is_none() && obstacle::wait(observed).is_none()).then(|| Action::CreateChild.create(cron_job));
    };
    Action::UpdateChild.edit(cron_job, |cron_job| {
        adopt(observed, &mut cron_job.metadata);
        let generation = cron_job.metadata.generation.unwrap_or_default();
        if cron_job.annotation(APPLIED) == Some(&stamp(generation + 1)) {
            // The last write found the spec as wanted already, so the generation did not advance.
            cron_job.annotate(APPLIED, stamp(generation));
        } else if cron_job.annotation(APPLIED) != Some(&stamp(generation)) {
            cron_job.spec = Some(wanted);
            cron_job.annotate(APPLIED, stamp(generation + 1));
        }
    })
}
