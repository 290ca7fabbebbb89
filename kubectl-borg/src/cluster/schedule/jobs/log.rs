//! Prints the log of a Job: one pod after the other, and in each pod the containers in the order in which they run.

use std::{
    collections::HashMap,
    pin::pin,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, anyhow, bail};
use borg_cluster::workloads::{
    mounts,
    progress::{container_status, ended_beside_sidecar, job_report, phase_of, pod_problem},
};
use borg_contract::{
    job::{CHECK_CONTAINER, CONTAINER, DUMP_CONTAINER, PING_CONTAINER},
    names::allow_root_command,
};
use borg_crds::{names::MetadataExt, schedule::Phase};
use futures::AsyncBufReadExt;
use k8s_openapi::api::{batch::v1::Job, core::v1::Pod};
use kube::api::{ListParams, LogParams};

use crate::cluster::{
    ApiError, Cluster, Deadline,
    waiting::{self, Waiter},
};

/// Kubernetes waits up to six minutes before it tries a Job's pod again.
const POD_PATIENCE: Duration = Duration::from_mins(7);

#[derive(Debug, thiserror::Error)]
#[error("Kubernetes has not created the Job's pod.{0}")]
pub struct PodRefused(String);

pub struct JobLog<'a> {
    cluster: &'a Cluster,
    job: &'a str,
    print: fn(&str) -> Result<()>,
    /// For each pod and container: how many lines have been printed, and whether its log is complete.
    printed: HashMap<(String, &'static str), (usize, bool)>,
    /// For each pod that has been seen, whether it has reported that it wrote nothing.
    left_target_unchanged: HashMap<String, bool>,
}

impl<'a> JobLog<'a> {
    pub fn new(cluster: &'a Cluster, job: &'a str, print: fn(&str) -> Result<()>) -> Self {
        Self { cluster, job, print, printed: HashMap::new(), left_target_unchanged: HashMap::new() }
    }

    /// A retry knows only what it has done itself, and an earlier pod may be gone by now.
    pub fn may_have_written(&self) -> bool {
        self.left_target_unchanged.values().any(|is_unchanged| !is_unchanged)
    }

    /// Prints the lines that have not been printed yet, and returns the Job's pods, oldest first.
    pub async fn catch_up(&mut self) -> Result<Vec<Pod>> {
        let Some(job) = self.cluster.get::<Job>(self.job).await? else { return Ok(Vec::new()) };
        self.print_pods(&job, false).await
    }

    async fn print_pods(&mut self, job: &Job, follow: bool) -> Result<Vec<Pod>> {
        let own = ListParams::default().labels(&format!("batch.kubernetes.io/controller-uid={}", job.uid_str()));
        let mut pods = self.cluster.call(self.cluster.api::<Pod>().list(&own)).await?.items;
        let is_unchanged = |pod| job_report(pod).is_some_and(|report| report.is_target_unchanged);
        self.left_target_unchanged.extend(pods.iter().map(|pod| (pod.name_str().to_owned(), is_unchanged(pod))));
        pods.retain(|pod| !pod.is_deleting());
        pods.sort_by_key(|pod| pod.metadata.creation_timestamp.clone());
        for pod in &pods {
            for container in [DUMP_CONTAINER, CONTAINER, CHECK_CONTAINER] {
                self.print_container(pod, container, follow).await?;
            }
            // The ping container lasts as long as its pod, so following it would hide the others.
            self.print_container(pod, PING_CONTAINER, false).await?;
        }
        Ok(pods)
    }

    /// Follows the Job until it ends, and returns its final phase and its last pod. Reconnects if the log stream
    /// breaks.
    pub async fn follow(&mut self, deadline: &Deadline) -> Result<(Phase, Option<Pod>)> {
        self.watch(deadline, false).await
    }

    /// Like [`Self::follow`], but returns as soon as the borg container runs.
    pub async fn until_started(&mut self, deadline: &Deadline) -> Result<(Phase, Option<Pod>)> {
        self.watch(deadline, true).await
    }

    async fn watch(&mut self, deadline: &Deadline, stops_at_start: bool) -> Result<(Phase, Option<Pod>)> {
        let following = tokio::time::timeout(deadline.left(), self.poll(stops_at_start)).await;
        following.map_err(|_| {
            anyhow!("timed out after {}s while waiting for the Job {}.", deadline.length.as_secs(), self.job)
        })?
    }

    async fn poll(&mut self, stops_at_start: bool) -> Result<(Phase, Option<Pod>)> {
        let (mut waiter, mut last_pod_seen) = (Waiter::for_pod(), Instant::now());
        loop {
            let job: Job =
                self.cluster.get(self.job).await?.with_context(|| format!("the Job {} was deleted.", self.job))?;
            let last = self.print_pods(&job, !stops_at_start).await?.pop();
            let state = last.as_ref().and_then(|pod| container_status(pod, CONTAINER)?.state.as_ref());
            let is_borg_running = state.is_some_and(|state| state.running.is_some());
            if stops_at_start && is_borg_running {
                return Ok((Phase::Running, last));
            }
            if last.is_some() {
                last_pod_seen = Instant::now();
            }
            let pod_phase = last.as_ref().and_then(|pod| pod.status.as_ref()?.phase.as_deref());
            if let Some((phase, _)) = last.as_ref().and_then(ended_beside_sidecar) {
                return Ok((phase, last));
            }
            let cause = match (phase_of(&job), pod_phase) {
                (_, Some("Succeeded")) => return Ok((Phase::Completed, last)),
                (Phase::Running, Some("Failed")) => format!(
                    "A pod of the Job {} has failed. Kubernetes will retry, or mark the Job as failed.",
                    self.job
                ),
                (Phase::Running, Some(phase)) if phase == "Running" || is_borg_running => {
                    format!("The Job {} is running.", self.job)
                }
                (Phase::Running, Some(_)) => {
                    let known = last.as_ref().and_then(pod_problem);
                    let told = match last.as_ref() {
                        Some(pod) if known.is_none() => waiting::complaint_about_this(self.cluster, pod).await,
                        _ => None,
                    };
                    known.unwrap_or_else(|| {
                        let told = told.unwrap_or_default();
                        format!("The pod of the Job {} is starting.{told}{}", self.job, mounts::advice(&told))
                    })
                }
                (Phase::Running, None) => {
                    let complaint = waiting::complaint_about_this(self.cluster, &job).await.unwrap_or_default();
                    if complaint.contains("violates PodSecurity") {
                        let allow_root = allow_root_command(&self.cluster.namespace);
                        bail!(PodRefused(format!(
                            "{complaint} Use a user other than root, or allow root in the namespace with {allow_root}."
                        )));
                    }
                    // An exceeded quota can clear up by itself, so the wait continues in that case.
                    if last_pod_seen.elapsed() >= POD_PATIENCE && !complaint.contains("exceeded quota") {
                        let describe = format!("kubectl describe job {} -n {}", self.job, self.cluster.namespace);
                        bail!(PodRefused(format!("{complaint} See `{describe}`.")));
                    }
                    format!("The Job {} has no pod yet.{complaint}", self.job)
                }
                (phase, _) => return Ok((phase, last)),
            };
            waiter.pause(&cause).await?;
        }
    }

    async fn print_container(&mut self, pod: &Pod, container: &'static str, follow: bool) -> Result<()> {
        let state = container_status(pod, container).and_then(|status| status.state.as_ref());
        let Some(state) = state.filter(|state| state.waiting.is_none()) else { return Ok(()) };
        let (printed, is_complete) = self.printed.entry((pod.name_str().to_owned(), container)).or_default();
        if *is_complete {
            return Ok(());
        }
        let params = LogParams { container: Some(container.to_owned()), follow, ..LogParams::default() };
        let stream = match self.cluster.call(self.cluster.api::<Pod>().log_stream(pod.name_str(), &params)).await {
            // The pod was deleted in the meantime.
            Err(ApiError::Refused(_)) => return Ok(()),
            stream => stream?,
        };
        let (mut stream, mut line, mut read) = (pin!(stream), Vec::new(), 0);
        while stream.read_until(b'\n', &mut line).await.is_ok_and(|length| length > 0) {
            read += 1;
            if read > *printed {
                (self.print)(String::from_utf8_lossy(&line).trim_end())?;
                *printed = read;
            }
            line.clear();
        }
        *is_complete = state.terminated.is_some();
        Ok(())
    }
}
