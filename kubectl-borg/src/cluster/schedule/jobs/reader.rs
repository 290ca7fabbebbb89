//! Reads archives through a pod that stands by. [`borg_crds::contract::reading`] describes the exchange.

use std::{
    io::{BufRead, BufReader},
    time::Duration,
};

use anyhow::{Context, Result, bail};
use borg_cluster::workloads::{job::JobBuilder, progress::pod_problem};
use borg_contract::job::{
    CONTAINER, JobReport, JobRequest,
    answer::AnswerReader,
    reading::{ArchiveEntry, Question},
};
use borg_crds::{names::MetadataExt, schedule::Phase};
use k8s_openapi::api::core::v1::Pod;
use kube::api::AttachParams;
use serde::de::DeserializeOwned;
use serde_json::json;
use tokio::{
    io::{self, AsyncBufReadExt},
    sync::oneshot,
    task::spawn_blocking,
    time::timeout,
};
use tokio_util::io::SyncIoBridge;

use super::{Access, JobFailed, JobLog, JobSlot};
use crate::{
    cluster::{Cluster, Deadline},
    terminal::output,
};

const BUFFER_BYTES: usize = 1 << 20;
const QUIET: Duration = Duration::from_secs(15);

pub struct Reader<'a> {
    cluster: &'a Cluster,
    pod: String,
    url: String,
    deadline: Deadline,
}

impl<'a> Reader<'a> {
    /// Starts the Job of `builder`, whose request must be [`JobRequest::StandBy`]. The caller removes it from `slot`.
    pub async fn start(cluster: &'a Cluster, access: &Access, slot: &JobSlot<'_>, builder: JobBuilder) -> Result<Self> {
        let job = slot.start(builder, true).await?;
        access.end_with(cluster, Some(&job)).await?;
        match JobLog::new(cluster, &slot.name, output::progress).until_started(&slot.deadline).await? {
            (Phase::Running, Some(pod)) => {
                let url = access.spec.repository(&cluster.namespace).url();
                Ok(Self { cluster, pod: pod.name_str().to_owned(), url, deadline: slot.deadline.clone() })
            }
            (_, pod) => bail!(
                "the pod that reads the archives did not start. If the operator is older than this plugin, upgrade it with \
                 `kubectl borg install`. {}",
                pod.as_ref().and_then(pod_problem).unwrap_or_default()
            ),
        }
    }

    /// Every archive, oldest first, and whether the server has said that the repository is damaged.
    pub async fn archives(&self) -> Result<(Vec<ArchiveEntry>, bool)> {
        let (mut archives, report) = self.collect::<ArchiveEntry>(Question::Archives).await?;
        archives.sort_by_key(|archive| archive.time);
        Ok((archives, report.is_repository_damaged))
    }

    /// For an answer that has JSON on each line, and fits into memory.
    pub async fn collect<T: DeserializeOwned + Send + 'static>(
        &self,
        question: Question,
    ) -> Result<(Vec<T>, JobReport)> {
        let collect = |answer: &mut dyn BufRead| {
            let mut items = Vec::new();
            each_line(answer, |item| {
                items.push(item);
                Ok(())
            })?;
            Ok(items)
        };
        self.ask(question, collect).await
    }

    /// Gives the answer to `consume`, on a blocking thread. Succeeds only if the pod has reported success, after all of
    /// the answer.
    pub async fn ask<T: Send + 'static>(
        &self,
        question: Question,
        consume: impl FnOnce(&mut dyn BufRead) -> Result<T> + Send + 'static,
    ) -> Result<(T, JobReport)> {
        let request = json!(JobRequest::Read { url: self.url.clone(), question }).to_string();
        let params = AttachParams::default().container(CONTAINER).stdin(true).max_stdout_buf_size(BUFFER_BYTES);
        let pods = self.cluster.api::<Pod>();
        let mut process =
            self.cluster.call(pods.exec(&self.pod, ["borg-server", "job", "--order", &request], &params)).await?;
        // The process in the pod ends when its standard input is closed.
        let (Some(_stdin), Some(stdout), Some(stderr)) = (process.stdin(), process.stdout(), process.stderr()) else {
            bail!("the exec connection to the pod {} has no input or output stream.", self.pod);
        };
        tokio::spawn(async move {
            let mut lines = io::BufReader::new(stderr).lines();
            while let Ok(Some(line)) = lines.next_line().await {
                output::note(&line);
            }
        });
        let (has_begun, beginning) = oneshot::channel::<()>();
        tokio::spawn(async move {
            if timeout(QUIET, beginning).await.is_err() {
                output::note(
                    "waiting: Borg is searching the repository. If a backup is running, it waits for that to finish.",
                );
            }
        });
        let mut answer = BufReader::with_capacity(BUFFER_BYTES, AnswerReader::new(SyncIoBridge::new(stdout)));
        let reading = spawn_blocking(move || {
            answer.fill_buf()?;
            drop(has_begun);
            let consumed = consume(&mut answer).and_then(|value| Ok((value, answer.fill_buf()?.is_empty())));
            match (consumed, answer.into_inner().ending) {
                (_, Some(Err(report))) => bail!(JobFailed(report)),
                (Err(error), _) => Err(error),
                (Ok((value, true)), Some(Ok(report))) => Ok((value, report)),
                (Ok(_), _) => bail!("the pod has sent more data than the archive's list of files accounts for."),
            }
        });
        let seconds = self.deadline.length.as_secs();
        timeout(self.deadline.left(), reading)
            .await
            .ok()
            .with_context(|| format!("timed out after {seconds}s while reading the archive."))??
    }
}

/// Gives each line of an answer to `visit`, parsed as JSON.
pub fn each_line<T: DeserializeOwned>(answer: &mut dyn BufRead, mut visit: impl FnMut(T) -> Result<()>) -> Result<()> {
    answer.lines().try_for_each(|line| visit(serde_json::from_str(&line?).context("the pod's answer is malformed")?))
}
