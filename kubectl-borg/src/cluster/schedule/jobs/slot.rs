//! Runs the plugin's Jobs one after the other under a fixed name. Only one Job can have that name, so two commands
//! never work on the same PVC or task at once.

use std::cell::RefCell;

use anyhow::{Result, bail};
use borg_cluster::{
    plan::Write,
    workloads::{
        job::JobBuilder,
        progress::{ended_beside_sidecar, job_report, phase_of, pod_problem},
    },
};
use borg_contract::job::JobReport;
use borg_crds::{names::MetadataExt, schedule::Phase};
use k8s_openapi::api::batch::v1::{Job, JobSpec};
use kube::core::ObjectMeta;

use super::JobLog;
use crate::{
    cluster::{Cluster, Deadline, waiting::Waiter},
    terminal::output,
};

/// Annotates a Job that changes nothing, so that the next command may replace it.
const READ_ONLY: &str = "borg.kopf.dev/read-only";
/// How long a finished Job is kept if the command that started it did not clean it up.
const KEEP_SECONDS: i32 = 86_400;
const KEEP_READ_ONLY_SECONDS: i32 = 600;

#[derive(Debug, thiserror::Error)]
#[error("{}", .0.message)]
pub struct JobFailed(pub JobReport);

pub struct JobSlot<'a> {
    pub name: String,
    /// Describes the Jobs in messages, for example "a restore into the PVC data".
    purpose: String,
    cluster: &'a Cluster,
    pub deadline: Deadline,
    started: RefCell<Option<Job>>,
}

impl<'a> JobSlot<'a> {
    pub fn new(cluster: &'a Cluster, name: String, purpose: String, deadline: Deadline) -> Self {
        Self { name, purpose, cluster, deadline, started: RefCell::default() }
    }

    /// Whether a Job of this name is running and is not read-only.
    pub async fn is_busy(&self) -> Result<bool> {
        let job: Option<Job> = self.cluster.get(&self.name).await?;
        Ok(job.is_some_and(|job| phase_of(&job) == Phase::Running && job.annotation(READ_ONLY).is_none()))
    }

    pub async fn ensure_free(&self) -> Result<()> {
        if self.is_busy().await? {
            bail!("{} is running. {}", self.purpose, self.how_to_follow());
        }
        Ok(())
    }

    pub fn how_to_follow(&self) -> String {
        let job = format!("job/{} -n {}", self.name, self.cluster.namespace);
        format!("Follow it with `kubectl logs -f {job}`, or stop it with `kubectl delete {job}`.")
    }

    pub async fn start(&self, builder: JobBuilder, is_read_only: bool) -> Result<Job> {
        self.start_marked(builder.job([].into(), 2), ObjectMeta::default(), is_read_only).await
    }

    /// Like [`Self::start`], for a Job with the labels and annotations of `marks`.
    pub async fn start_marked(&self, spec: JobSpec, marks: ObjectMeta, is_read_only: bool) -> Result<Job> {
        let mut waiter = Waiter::new(self.deadline.clone());
        while let Some(earlier) = self.cluster.get::<Job>(&self.name).await? {
            // Another command may have started a Job while this one was waiting at a prompt.
            self.ensure_free().await?;
            self.cluster.write(&Write::Delete(earlier.into())).await?;
            waiter.pause(&format!("The previous Job {} is being deleted.", self.name)).await?;
        }
        let keep = if is_read_only { KEEP_READ_ONLY_SECONDS } else { KEEP_SECONDS };
        let spec = JobSpec { ttl_seconds_after_finished: Some(keep), ..spec };
        let metadata =
            ObjectMeta { labels: marks.labels, annotations: marks.annotations, ..self.cluster.metadata(&self.name) };
        let mut job = Job { metadata, spec: Some(spec), status: None };
        if is_read_only {
            job.annotate(READ_ONLY, "true");
        }
        job.metadata = self.cluster.write(&Write::Create(job.clone().into())).await?.metadata().clone();
        self.started.replace(Some(job.clone()));
        Ok(job)
    }

    /// Prints the Job's log until it ends.
    pub async fn follow(&self, job: &Job) -> Result<JobReport> {
        let mut log = JobLog::new(self.cluster, &self.name, print);
        let (phase, pod) = log.follow(&self.deadline).await?;
        let owners = || pod.iter().flat_map(|pod| pod.metadata.owner_references.iter().flatten());
        if owners().any(|owner| owner.uid != job.uid_str()) {
            bail!("another command has replaced the Job {}.", self.name);
        }
        if pod.as_ref().and_then(ended_beside_sidecar).is_some() && self.is_busy().await? {
            self.remove().await?;
        }
        // A Job ends a moment after its pod. Until then, the next step would mistake it for a running Job.
        let mut waiter = Waiter::new(self.deadline.clone());
        while self.is_busy().await? {
            waiter.pause(&format!("Kubernetes has not marked the Job {} as complete yet.", self.name)).await?;
        }
        match (phase, pod.as_ref().and_then(job_report)) {
            (Phase::Completed, Some(report)) => Ok(report),
            (_, Some(report)) => bail!(JobFailed(JobReport { is_target_unchanged: !log.may_have_written(), ..report })),
            (_, None) => {
                let message = pod.as_ref().and_then(pod_problem);
                let message = message.unwrap_or_else(|| {
                    format!("the pod of the Job {} was deleted before its result was read.", self.name)
                });
                bail!(JobFailed(JobReport { message, ..JobReport::default() }))
            }
        }
    }

    /// Deletes the Job that this command started, unless it is still changing something. Otherwise its finished pod
    /// would block the deletion of the PVC that it mounted.
    pub async fn clean_up(&self) -> Result<()> {
        if self.is_busy().await? { Ok(()) } else { self.remove().await }
    }

    pub async fn remove(&self) -> Result<()> {
        let Some(job) = self.started.take() else { return Ok(()) };
        if self.cluster.get::<Job>(&self.name).await?.is_some_and(|found| found.uid_str() == job.uid_str()) {
            self.cluster.write(&Write::Delete(job.into())).await?;
        }
        Ok(())
    }
}

/// Skips the Job's "Failed:" line, because the command prints the same text as its own error.
fn print(line: &str) -> Result<()> {
    if line.starts_with("Failed: ") { Ok(()) } else { output::progress(line) }
}
