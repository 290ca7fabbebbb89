use std::time::Duration;

use anyhow::{Context, Result, bail};
use borg_crds::{
    api::{
        repository::condition,
        schedule::{Phase, ScheduleStatus, StoredSchedule},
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
#[command(after_help = "The run goes on if this is interrupted.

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
            bail!("{name} has no source, so there is nothing to run.");
        }
        if let Some(trouble) = Presence::of_operator(&cluster).await?.trouble() {
            bail!("{trouble}");
        }
        let timeout = self.timeout.unwrap_or(Duration::MAX);
        let mut waiter = Waiter::new(timeout);
        let job = request(&cluster, name, timeout, &mut waiter).await?;
        if !self.wait {
            return output::result(&format!("Asked for the run {job}."));
        }
        let find = |status: &ScheduleStatus| status.current_backups.iter().find(|run| run.job == job).cloned();
        lookup::until(&cluster, name, &mut waiter, |status| find(status).is_some()).await?;
        let print = if self.output.is_some() { output::progress } else { output::result };
        let following = JobLog::new(&cluster, &job, print).follow(timeout).await.map(drop);
        following.with_context(|| {
            format!("the run goes on, and `{} -f` follows it", cluster.command("schedule logs", name))
        })?;

        let has_ended = |status: &ScheduleStatus| find(status).is_some_and(|run| run.phase != Phase::Running);
        let run =
            lookup::until(&cluster, name, &mut waiter, has_ended).await?.status().and_then(find).unwrap_or_default();
        let is_printed = output::print_structured(self.output, &run, run.archive.clone())?;
        match run.phase {
            Phase::Completed if is_printed => Ok(()),
            Phase::Completed => {
                output::result(&format!("Completed {}. {}", run.archive.unwrap_or_default(), run.message))
            }
            _ => bail!("the run has failed. {}", run.message),
        }
    }
}

/// Returns the name of the Job. A request that is still open is shared, so that neither of two is lost.
async fn request(cluster: &Cluster, name: &str, timeout: Duration, waiter: &mut Waiter) -> Result<String> {
    let mut schedule = lookup::until(cluster, name, waiter, |status| status.holds(condition::READY).is_some()).await?;
    let plan = async |schedule: &StoredSchedule| {
        let request = schedule.open_request().map_or_else(|| Timestamp::now().to_string(), str::to_owned);
        let job = schedule.job_for(&request);
        Ok((Write::edit(schedule, |schedule| schedule.annotate(RUN_REQUESTED, request)), job))
    };
    ChangeFlags::with_timeout(timeout).update(cluster, &mut schedule, plan).await
}
