use std::time::Duration;

use anyhow::{Context, Result, bail};
use borg_crds::{
    api::{
        repository::condition,
        schedule::{self, Phase, ScheduleStatus, StoredSchedule},
    },
    names::{MetadataExt, RUN_REQUESTED},
    plan::Write,
    values::period::parse_timeout,
};
use clap::{ArgAction, Args};
use jiff::Timestamp;

use super::{jobs::JobLog, lookup};
use crate::{
    cluster::{Cluster, ConnectionFlags, Presence, change::ChangeFlags, waiting::Waiter},
    terminal::output::{self, Format},
};

#[derive(Args)]
#[command(after_help = "The run continues in the cluster if you interrupt this command.

Examples:
  kubectl borg schedule run db")]
pub struct Run {
    /// The schedule's name
    name: String,
    /// Follow the log, and exit with the result
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, action = ArgAction::Set)]
    #[arg(default_value_t = true, default_missing_value = "true", hide_possible_values = true)]
    wait: bool,
    /// How long to wait, such as 10m [default: until the run's deadline]
    #[arg(long, value_name = "DURATION", value_parser = parse_timeout)]
    timeout: Option<Duration>,
    /// Print the run in this format, and its log on standard error
    #[arg(short, long, value_name = "FORMAT")]
    output: Option<Format>,
}

impl Run {
    pub async fn run(self, connection: &ConnectionFlags) -> Result<()> {
        let (cluster, name) = (connection.connect().await?, &self.name);
        if cluster.schedule(name).await?.spec().is_ok_and(|spec| spec.is_access_only()) {
            bail!("the BorgBackupSchedule {name} has no source, so there is nothing to run.");
        }
        if let Some(trouble) = Presence::of_operator(&cluster).await?.trouble() {
            bail!("{trouble}");
        }
        let timeout = self.timeout.unwrap_or(Duration::MAX);
        let mut waiter = Waiter::new(timeout);
        let job = request(&cluster, name, timeout, &mut waiter).await?;
        if !self.wait {
            return output::result(&format!("Requested a run. Its Job will be named {job}."));
        }
        waiter.follow_with(&cluster.command("schedule status", name));
        let (mut run, schedule) = self.follow(&cluster, &job, &mut waiter).await?;
        let replacement = schedule.replacement_request(&job);
        if run.phase == Phase::Failed && schedule.annotation(RUN_REQUESTED) == Some(&replacement) {
            output::note(&format!("The Job {job} could not start with its cache, so a run without the cache follows."));
            (run, _) = self.follow(&cluster, &schedule.job_for(&replacement), &mut waiter).await?;
        }
        let is_printed = output::print_structured(self.output, &run, run.archive.clone())?;
        match run.phase {
            Phase::Completed if is_printed => Ok(()),
            Phase::Completed => {
                output::result(&format!("Completed {}. {}", run.archive.unwrap_or_default(), run.message))
            }
            _ => bail!("the run has failed. {}", run.message),
        }
    }

    /// Prints the log of the run with the Job `job`, and returns the run and the schedule once it has ended.
    async fn follow(
        &self,
        cluster: &Cluster,
        job: &str,
        waiter: &mut Waiter,
    ) -> Result<(schedule::Run, StoredSchedule)> {
        let (name, timeout) = (&self.name, self.timeout.unwrap_or(Duration::MAX));
        let find = |status: &ScheduleStatus| status.current_backups.iter().find(|run| run.job == job).cloned();
        let why_not_started =
            |status: &ScheduleStatus| match status.current_backups.iter().find(|run| run.phase == Phase::Running) {
                Some(earlier) => format!(
                    "The Job {} of an earlier run is still running. Your Job {job} starts after it.",
                    earlier.job
                ),
                None => format!("The operator has not started the Job {job} yet."),
            };
        lookup::until_explained(cluster, name, waiter, |status| find(status).is_some(), why_not_started).await?;
        let print = if self.output.is_some() { output::progress } else { output::result };
        let following = JobLog::new(cluster, job, print).follow(timeout).await.map(drop);
        following.with_context(|| {
            format!("the result of the run is not known (see `{}`)", cluster.command("schedule status", name))
        })?;

        let has_ended = |status: &ScheduleStatus| find(status).is_some_and(|run| run.phase != Phase::Running);
        let why_not_ended =
            |_: &ScheduleStatus| format!("The operator has not recorded the result of the Job {job} yet.");
        let ended = lookup::until_explained(cluster, name, waiter, has_ended, why_not_ended).await?;
        Ok((ended.status().and_then(find).unwrap_or_default(), ended))
    }
}

/// Requests a run, and returns the name of its Job. A pending request is reused, because overwriting it would lose it.
async fn request(cluster: &Cluster, name: &str, timeout: Duration, waiter: &mut Waiter) -> Result<String> {
    let mut schedule = lookup::until(cluster, name, waiter, |status| status.holds(condition::READY).is_some()).await?;
    let plan = async |schedule: &StoredSchedule| {
        let request = schedule.open_request().map_or_else(|| Timestamp::now().to_string(), str::to_owned);
        let job = schedule.job_for(&request);
        Ok((Write::edit(schedule, |schedule| schedule.annotate(RUN_REQUESTED, request)), job))
    };
    ChangeFlags::with_timeout(timeout).update(cluster, &mut schedule, plan).await
}
