//! The Job of a drill, which the operator starts on a cron schedule and the plugin on request.

use borg_contract::{job::JobRequest, names::ScheduleId};
use borg_crds::{
    names::{DRILL_TASK, ScheduleMarks},
    schedule::ScheduleSpec,
};
use k8s_openapi::api::batch::v1::JobSpec;
use kube::core::ObjectMeta;

use super::{job::JobBuilder, pods::DefaultUser};

pub fn job(id: &ScheduleId, spec: &ScheduleSpec, image: &str, user: DefaultUser) -> JobSpec {
    let drill = spec.drill.clone().unwrap_or_default();
    let (url, restores) = (spec.repository(&id.namespace).url(), drill.check.is_some());
    let request = JobRequest::Drill {
        url,
        series: id.series(),
        child_name: Some(id.known_as().to_owned()).filter(|name| *name != id.name),
        restores,
    };
    let builder = JobBuilder::new(image, spec.pod.clone().unwrap_or_default(), user, &request)
        .with_access(id, &spec.passphrase_secret_ref)
        .with_service_account(spec.service_account_name.as_deref());
    let builder = drill.check.iter().fold(builder, |builder, check| builder.with_check(check, drill.volume.as_ref()));
    let job = builder.job(id.task_labels(DRILL_TASK), spec.retries.unwrap_or(ScheduleSpec::DEFAULT_RETRIES));
    JobSpec { active_deadline_seconds: spec.deadline_seconds(), ..job }
}

pub fn marks(id: &ScheduleId) -> ObjectMeta {
    ObjectMeta { labels: Some(id.task_labels(DRILL_TASK)), ..id.marks() }
}
