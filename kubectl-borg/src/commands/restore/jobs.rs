//! The Jobs of a restore. They are named after the claim, so that two restores never write to one.

use std::time::Duration;

use anyhow::{Result, bail};
use borg_crds::{
    schedule::{
        Phase,
        order::{DATA_DIR, Report, trouble},
        runner::Runner,
    },
    text::sha256,
    write::Write,
};
use k8s_openapi::api::batch::v1::{Job, JobSpec};

use crate::{cluster::Cluster, job_log::JobLog, output, waiting::Waiter};

/// For a Job that nobody has followed to its end.
const KEEP_SECONDS: i32 = 86_400;

pub struct Jobs<'a> {
    pub name: String,
    cluster: &'a Cluster,
    claim: &'a str,
    timeout: Duration,
}

impl<'a> Jobs<'a> {
    pub fn new(cluster: &'a Cluster, claim: &'a str, timeout: Duration) -> Self {
        Self { name: format!("borg-restore-{:.10}", sha256(claim)), cluster, claim, timeout }
    }

    pub async fn expect_none_running(&self) -> Result<()> {
        let Self { name, claim, cluster, .. } = self;
        if cluster.get(name).await?.is_some_and(|job| Phase::of(&job) == Phase::Running) {
            let job = format!("job/{name} -n {}", cluster.namespace);
            bail!(
                "a restore into {claim} is running. Follow it with `kubectl logs -f {job}`, or `kubectl delete {job}`."
            );
        }
        Ok(())
    }

    /// Follows the Job to its end, and then removes it, since its pod would keep the claim from being deleted.
    pub async fn run(&self, runner: Runner, mounts_claim: bool) -> Result<Report> {
        // Another may have begun while this one asked its question.
        self.expect_none_running().await?;
        self.remove().await?;
        let runner = if mounts_claim { runner.with_claim(self.claim, DATA_DIR, false) } else { runner };
        let spec = JobSpec { ttl_seconds_after_finished: Some(KEEP_SECONDS), ..runner.job([].into(), 2) };
        let metadata = self.cluster.metadata(&self.name);
        self.cluster.write(&Write::Create(Job { metadata, spec: Some(spec), status: None }.into())).await?;

        let (phase, pod) = JobLog::new(self.cluster, &self.name, print).follow(self.timeout).await?;
        self.remove().await?;
        match (phase, pod.as_ref().and_then(Report::of)) {
            (Phase::Completed, Some(report)) => Ok(report),
            (_, report) => {
                let cause = report.map(|report| report.message).or_else(|| trouble(pod.as_ref()?));
                bail!("{}", cause.as_deref().unwrap_or("its pod went before it ended."))
            }
        }
    }

    async fn remove(&self) -> Result<()> {
        let mut waiter = Waiter::new(self.timeout);
        while let Some(job) = self.cluster.get::<Job>(&self.name).await? {
            self.cluster.write(&Write::Delete(job.into())).await?;
            waiter.pause("The last Job is being removed.").await?;
        }
        Ok(())
    }
}

/// The failure comes once more as the command's own error.
fn print(line: &str) -> Result<()> {
    if line.starts_with("Failed: ") { Ok(()) } else { output::progress(line) }
}
