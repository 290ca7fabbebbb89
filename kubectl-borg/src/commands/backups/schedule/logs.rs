use anyhow::{Context, Result, bail};
use clap::Args;

use crate::{
    cluster::{
        ConnectionFlags, Deadline,
        schedule::{jobs::JobLog, lookup},
    },
    terminal::output,
};

#[derive(Args)]
#[command(after_help = "Examples:
  kubectl borg schedule logs db -f")]
pub struct Logs {
    /// The schedule's name, NAME/PVC for one PVC of a selector, or the name of a PVC
    name: String,
    /// The Job of the run to show, as `schedule status` lists it [default: the latest run]
    #[arg(long)]
    job: Option<String>,
    /// Follow the log until the run ends
    #[arg(short, long)]
    follow: bool,
}

impl Logs {
    pub async fn run(mut self, connection: &ConnectionFlags) -> Result<()> {
        let cluster = connection.connect().await?;
        self.name = cluster.schedule_meant(&self.name).await?;
        let schedule = cluster.schedule(&self.name).await?;
        lookup::ensure_one_source(&schedule)?;
        let runs = schedule.status().cloned().unwrap_or_default().current_backups;
        let run = runs.into_iter().rfind(|run| self.job.as_ref().is_none_or(|job| *job == run.job));
        let run = run.with_context(|| {
            let which = self.job.as_ref().map_or_else(|| "yet".to_owned(), |job| format!("with the Job {job}"));
            let status = cluster.command("schedule status", &self.name);
            format!("the schedule {} has no run {which}. See `{status}`.", self.name)
        })?;
        let mut log = JobLog::new(&cluster, &run.job, output::result);
        if self.follow {
            log.follow(&Deadline::default()).await?;
        } else if log.catch_up().await?.is_empty() {
            bail!(
                "the Job {} has no pod, so there is no log. The run's phase is {}. {}",
                run.job,
                run.phase,
                run.message
            );
        }
        Ok(())
    }
}
