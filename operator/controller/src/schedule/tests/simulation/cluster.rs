//! The objects of a namespace, and the operator's real decisions and status for its schedule.

use std::{collections::BTreeMap, sync::LazyLock};

use borg_cluster::plan::{Object, RepositoryObjects, Write};
use borg_contract::{
    job::{JobReport, kept::KEPT_ARCHIVES_FILE},
    names::RepositoryId,
};
use borg_crds::{
    Lenient,
    names::{CHILD_SETTINGS, DRILL_TASK, MetadataExt, PUBLIC_KEY, ScheduleMarks},
    repository::RepositoryStatus,
    schedule::{ScheduleSpec, StoredSchedule},
};
use jiff::Timestamp;
use k8s_openapi::{
    ByteString,
    api::{
        batch::v1::{CronJob, CronJobStatus, Job, JobCondition, JobStatus},
        core::v1::{
            ContainerState, ContainerStateTerminated, ContainerStatus, PersistentVolumeClaim, Pod, PodStatus, Secret,
        },
    },
    apimachinery::pkg::apis::meta::v1::Time,
};
use kube::{Resource, core::ObjectMeta};
use serde_json::json;

use super::{Fault, jobs::Repository};
use crate::{
    schedule::{
        decide::{self, children},
        observe::Observed,
        report,
        tests::{new_schedule, stored},
    },
    testing::parse,
};

pub const REPOSITORIES: [&str; 2] = ["photos", "other"];

/// A schedule that has access to its repository, without the objects that its status does not depend on.
static TEMPLATE: LazyLock<Observed> = LazyLock::new(|| {
    let observed = new_schedule(&json!({"source": {"claimName": "a"}}));
    let destination = RepositoryObjects { service: None, deployment: None, ..observed.destination.clone() };
    Observed { destination, secret: None, operator_namespace: None, ..observed }
});

#[derive(Default)]
pub struct Cluster {
    pub claims: BTreeMap<&'static str, PersistentVolumeClaim>,
    /// In a history with a selector, the schedule that has it.
    pub parent: Option<StoredSchedule>,
    /// The schedule that runs.
    pub own: Option<Observed>,
}

impl Cluster {
    pub fn create_schedule(&mut self, spec: ScheduleSpec, now: Timestamp) {
        let mut schedule = StoredSchedule::new(stored("home", "db", &json!({})).metadata, spec);
        schedule.metadata.creation_timestamp = Some(Time(now));
        match schedule.has_selector() {
            true => self.parent = Some(schedule),
            false => self.own = Some(observe(schedule)),
        }
    }

    /// Lets the parent create or delete its child.
    pub fn select(&mut self, fault: Fault, now: Timestamp) {
        while let Some(parent) = self.parent.clone() {
            let mut observed = observe(parent);
            observed.claims = self.claims.values().cloned().collect();
            observed.children = self.own.iter().map(|own| own.schedule.clone()).collect();
            let Some(step) = children::step(&observed) else { break };
            let Object::Schedule(mut written) = step.write.object().clone() else { panic!("{step:?}") };
            match step.write {
                Write::Delete(_) => self.own = None,
                Write::Create(_) => {
                    (written.metadata.creation_timestamp, written.metadata.generation) = (Some(Time(now)), Some(1));
                    self.own = Some(observe(*written));
                }
                _ if written.has_selector() => self.parent = Some(*written),
                _ => self.own.as_mut().unwrap().schedule = *written,
            }
        }
        if fault == Fault::ForgetsChildSettings
            && let Some(parent) = &mut self.parent
        {
            parent.remove_annotation(CHILD_SETTINGS);
        }
    }

    pub fn edit(&mut self, change: impl FnOnce(&mut ScheduleSpec)) {
        let Some(own) = &mut self.own else { return };
        change(&mut own.spec);
        own.schedule.spec = Some(Lenient::Valid(own.spec.clone()));
        *own.schedule.metadata.generation.as_mut().unwrap() += 1;
    }

    /// Lets the operator look at everything as it is `now`.
    pub fn reconcile(&mut self, repositories: &[Repository; 2], fault: Fault, now: Timestamp) {
        let Some(own) = &mut self.own else { return };
        let repository = &repositories[destination(own)];
        own.now = now;
        own.source = own.spec.claim_name().and_then(|name| self.claims.get(name)).cloned();
        let objects = &mut own.destination;
        objects.id = RepositoryId::new("home", &own.spec.destination.name);
        objects.secret.as_mut().unwrap().mark_for(&objects.id);
        let claim = objects.claim.as_mut().unwrap();
        claim.mark_for(&objects.id);
        claim.spec.as_mut().unwrap().volume_name = Some(format!("pv-{}", repository.volume));
        let resource = objects.resource.as_mut().unwrap();
        resource.status = Some(Lenient::Valid(RepositoryStatus {
            repository_id: repository.id.clone(),
            used_bytes: Some(0),
            last_rollback: if fault != Fault::MissesRollbacks { repository.rollback } else { None },
            ..resource.status().unwrap().clone()
        }));
        if !own.pods.is_empty() {
            decide::marks(own).into_iter().for_each(|step| own.absorb(step.write.object().clone()));
            let files = own
                .kept_archives()
                .map(|kept| (KEPT_ARCHIVES_FILE.to_owned(), ByteString(serde_json::to_vec(&kept).unwrap())));
            own.secret =
                Some(Secret { metadata: own.id.marks(), data: Some(files.into_iter().collect()), ..Secret::default() });
        }
        let (mut status, _) = report::status(own, &[]);
        // A shorter list of runs saves time, and must do no harm.
        status.current_backups.drain(..status.current_backups.len().saturating_sub(2));
        (own.schedule.status, own.jobs, own.pods) = (Some(Lenient::Valid(status)), Vec::new(), Vec::new());
    }
}

/// The position of the schedule's repository in [`REPOSITORIES`].
pub fn destination(own: &Observed) -> usize {
    REPOSITORIES.iter().position(|name| *name == own.spec.destination.name).unwrap()
}

fn observe(mut schedule: StoredSchedule) -> Observed {
    schedule.annotate(PUBLIC_KEY, TEMPLATE.schedule.annotation(PUBLIC_KEY).unwrap());
    Observed { id: schedule.id(), spec: schedule.spec().unwrap().clone(), schedule, ..TEMPLATE.clone() }
}

pub fn new_claim(name: &str, volume: u32, now: Timestamp) -> PersistentVolumeClaim {
    let labels = (name == "a").then(|| json!({"backup": "yes"}));
    let metadata = json!({"name": name, "uid": volume.to_string(), "creationTimestamp": now, "labels": labels});
    parse(json!({"metadata": metadata, "status": {"phase": "Bound"}, "spec": {}}))
}

#[derive(Clone, Copy, PartialEq)]
pub enum Work {
    Run,
    Drill,
    Prune,
}

/// Leaves a Job and its pod as they are once the Job has ended. A pod that was killed has no report.
pub fn end_job(own: &mut Observed, work: Work, has_succeeded: bool, report: Option<&JobReport>, now: Timestamp) {
    let (name, time) = (Some(format!("job-{}", now.as_second())), Some(Time(now)));
    let mut metadata = ObjectMeta { uid: name.clone(), name, creation_timestamp: time.clone(), ..own.id.marks() };
    metadata.labels = Some(if work == Work::Drill { own.id.task_labels(DRILL_TASK) } else { own.id.labels() });
    let type_ = if has_succeeded { "Complete" } else { "Failed" }.to_owned();
    let ending =
        JobCondition { type_, status: "True".to_owned(), last_transition_time: time.clone(), ..Default::default() };
    let status = JobStatus { conditions: Some(vec![ending]), start_time: time.clone(), ..JobStatus::default() };
    let job = Job { metadata: metadata.clone(), spec: None, status: Some(status) };

    let message = report.map(|report| serde_json::to_string(report).unwrap());
    let terminated = Some(ContainerStateTerminated { message, ..Default::default() });
    let state = Some(ContainerState { terminated, ..ContainerState::default() });
    let container_statuses = Some(vec![ContainerStatus { name: "borg".to_owned(), state, ..Default::default() }]);
    metadata.owner_references = Some(Vec::from_iter(job.owner_ref(&())));
    own.pods =
        vec![Pod { metadata, spec: None, status: Some(PodStatus { container_statuses, ..PodStatus::default() }) }];
    own.jobs = Vec::from_iter((work != Work::Prune).then_some(job));
    if work == Work::Run {
        let status = Some(CronJobStatus { last_schedule_time: time, ..CronJobStatus::default() });
        own.cron_job = Some(CronJob { metadata: own.id.marks(), status, ..CronJob::default() });
    }
}
