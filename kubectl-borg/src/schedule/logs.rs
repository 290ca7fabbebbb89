use std::time::Duration;

use anyhow::{Context, Result, bail};
use clap::Args;

use super::jobs::JobLog;
use crate::{cluster::ConnectionFlags, terminal::output};

#[derive(Args)]
#[command(after_help = "Examples:
  kubectl borg schedule logs db -f")]
pub struct Logs {
    /// The schedule's name
    name: String,
    /// The run's Job as `schedule status` lists it, if not the latest
    #[arg(long)]
    job: Option<String>,
    /// Follow the log until the run ends
    #[arg(short, long)]
    follow: bool,
}

impl Logs {
    pub async fn run(self, connection: &ConnectionFlags) -> Result<()> {
        let cluster = connection.connect().await?;
        let runs = cluster.schedule(&self.name).await?.status().cloned().unwrap_or_default().current_backups;
        let run = runs.into_iter().rfind(|run| self.job.as_ref().is_none_or(|job| *job == run.job));
        let run = run.with_context(|| {
            format!("there is no such run. See `{}`.", cluster.command("schedule status", &self.name))
        })?;
        let mut log = JobLog::new(&cluster, &run.job, output::result);
        if self.follow {
            log.follow(Duration::MAX).await?;
        } else if log.catch_up(false).await?.is_empty() {
            bail!("the run {} has no pod, and so no log. It is {}. {}", run.job, run.phase, run.message);
        }
        Ok(())
    }
}
