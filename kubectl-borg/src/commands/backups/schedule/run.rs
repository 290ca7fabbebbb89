use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use borg_cluster::plan::Write;
use borg_contract::{reason::Reason, values::period::parse_timeout};
use borg_crds::{
    names::{MetadataExt, RUN_REQUESTED, RUN_STARTED},
    repository::condition,
    schedule,
    schedule::{BACKED_UP, Phase, ScheduleStatus, SelectedClaim, StoredSchedule},
};
use clap::{ArgAction, Args};
use jiff::Timestamp;
use serde::Serialize;

use crate::{
    cluster::{
        Cluster, ConnectionFlags, Presence,
        change::ChangeFlags,
        schedule::{jobs::JobLog, lookup},
        waiting::Waiter,
    },
    terminal::output::{self, Format},
};

/// Within this time, the operator replaces a run that only its cache keeps from starting.
const STUCK_IS_FINAL: Duration = Duration::from_secs(25);

#[derive(Args)]
#[command(
    after_help = "The run continues in the cluster if you interrupt this command. With a selector, the PVCs are \
backed up one after the other, and the command fails if any of them fails.

Examples:
  kubectl borg schedule run db"
)]
pub struct Run {
    /// The schedule's name, or NAME/PVC for one PVC of a selector
    #[arg(value_parser = lookup::schedule_name)]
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
        let (schedule, request) = request(&cluster, name, timeout, &mut waiter).await?;
        let has_selector = schedule.has_selector();
        if !self.wait {
            return output::result(&match has_selector {
                true => "Requested a run for each selected PVC.".to_owned(),
                false => format!("Requested a run. Its Job will be named {}.", schedule.job_for(&request)),
            });
        }
        waiter.follow_with(&cluster.command("schedule status", name));
        if has_selector {
            return self.follow_children(&cluster, &schedule, &request, &mut waiter).await;
        }
        let run = self.follow_request(&cluster, &schedule, &request, &mut waiter).await?;
        let is_printed = output::print_structured(self.output, &run, run.archive.clone())?;
        match run.phase {
            Phase::Completed if is_printed => Ok(()),
            Phase::Completed => output::result(&completion(&run)),
            _ => bail!("the run has failed. {}", run.message),
        }
    }

    /// Follows the children in the order in which the operator starts them. One that fails stops no other.
    async fn follow_children(
        &self,
        cluster: &Cluster,
        parent: &StoredSchedule,
        request: &str,
        waiter: &mut Waiter,
    ) -> Result<()> {
        let mut runs = Vec::new();
        for SelectedClaim { name: claim, schedule } in parent.status().cloned().unwrap_or_default().claims {
            output::note(&format!("Backing up the PVC {claim}"));
            let outcome = async {
                let child = ready_child(cluster, &schedule, waiter).await?;
                self.follow_request(cluster, &child, request, waiter).await
            };
            let failed =
                |error| schedule::Run { phase: Phase::Failed, message: format!("{error:#}"), ..Default::default() };
            let run = outcome.await.unwrap_or_else(failed);
            match run.phase {
                Phase::Completed if self.output.is_none() => output::result(&completion(&run))?,
                Phase::Completed => {}
                _ => output::warning(&format!("the PVC {claim} was not backed up. {}", run.message)),
            }
            runs.push(ChildRun { claim, schedule, run });
        }
        output::print_structured(
            self.output,
            &output::List { items: &runs },
            runs.iter().filter_map(|one| one.run.archive.clone()),
        )?;
        let failed: Vec<&str> =
            runs.iter().filter(|one| one.run.phase != Phase::Completed).map(|one| &*one.claim).collect();
        if !failed.is_empty() {
            bail!(
                "{} of the {} PVCs were not backed up: {}. The causes are above.",
                failed.len(),
                runs.len(),
                failed.join(", ")
            );
        }
        Ok(())
    }

    async fn follow_request(
        &self,
        cluster: &Cluster,
        schedule: &StoredSchedule,
        request: &str,
        waiter: &mut Waiter,
    ) -> Result<schedule::Run> {
        let (name, job) = (schedule.name_str(), schedule.job_for(request));
        let (run, schedule) = tokio::select! {
            ended = self.follow(cluster, name, &job, waiter) => ended?,
            cause = until_hopeless(cluster, schedule, request) => bail!(cause),
        };
        let replacement = schedule.replacement_request(&job);
        if run.phase == Phase::Failed && schedule.annotation(RUN_REQUESTED) == Some(&replacement) {
            output::note(&format!("The Job {job} could not start with its cache, so a run without the cache follows."));
            return Ok(self.follow(cluster, name, &schedule.job_for(&replacement), waiter).await?.0);
        }
        Ok(run)
    }

    /// Prints the log of the run with the Job `job`, and returns the run and the schedule once it has ended.
    async fn follow(
        &self,
        cluster: &Cluster,
        name: &str,
        job: &str,
        waiter: &mut Waiter,
    ) -> Result<(schedule::Run, StoredSchedule)> {
        let timeout = self.timeout.unwrap_or(Duration::MAX);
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
        let has_ended = |status: &ScheduleStatus| find(status).is_some_and(|run| run.phase != Phase::Running);
        let following = JobLog::new(cluster, job, print).follow(timeout).await.map(drop);
        // The Job of a run with a clone is deleted soon after its result is recorded.
        if following.is_err() && !cluster.schedule(name).await.is_ok_and(|found| found.status().is_some_and(has_ended))
        {
            following.with_context(|| {
                format!("the result of the run is not known (see `{}`)", cluster.command("schedule status", name))
            })?;
        }
        let why_not_ended =
            |_: &ScheduleStatus| format!("The operator has not recorded the result of the Job {job} yet.");
        let ended = lookup::until_explained(cluster, name, waiter, has_ended, why_not_ended).await?;
        Ok((ended.status().and_then(find).unwrap_or_default(), ended))
    }
}

/// This is printed by `-o json`, so its fields are a public format.
#[derive(Serialize)]
struct ChildRun {
    claim: String,
    schedule: String,
    #[serde(flatten)]
    run: schedule::Run,
}

fn completion(run: &schedule::Run) -> String {
    format!("Completed {}. {}", run.archive.as_deref().unwrap_or_default(), run.message)
}

/// Fails if the child waits for its PVC to be filled.
async fn ready_child(cluster: &Cluster, name: &str, waiter: &mut Waiter) -> Result<StoredSchedule> {
    let child = lookup::until(cluster, name, waiter, lookup::is_settled).await?;
    match child.status().and_then(|status| status.condition(condition::READY)).filter(|ready| ready.status != "True") {
        Some(ready) => bail!("{}", ready.message),
        None => Ok(child),
    }
}

/// Returns once there is no point in waiting for the run, and says why: the request was withdrawn, or the run of a
/// child does not start, so that the operator has gone on to the next PVC.
async fn until_hopeless(cluster: &Cluster, schedule: &StoredSchedule, request: &str) -> String {
    let mut last_unstuck = Instant::now();
    let has_request = |found: &StoredSchedule| {
        [RUN_REQUESTED, RUN_STARTED].iter().any(|name| found.annotation(name) == Some(request))
    };
    loop {
        tokio::time::sleep(Duration::from_secs(2)).await;
        // The parent is read first, because it passes the request on to the child.
        let Ok(first) = cluster.schedule(schedule.parent().unwrap_or(schedule.name_str())).await else { continue };
        let own =
            if schedule.parent().is_some() { cluster.schedule(schedule.name_str()).await } else { Ok(first.clone()) };
        let Ok(own) = own else { continue };
        let status = own.status().cloned().unwrap_or_default();
        if !has_request(&first)
            && !has_request(&own)
            && status.current_backups.iter().all(|run| run.job != own.job_for(request))
        {
            return "the run was cancelled before it started.".to_owned();
        }
        match status
            .condition(BACKED_UP)
            .filter(|found| found.reason == Reason::RunNotStarting && own.parent().is_some())
        {
            Some(stuck) if last_unstuck.elapsed() >= STUCK_IS_FINAL => return stuck.message.clone(),
            Some(_) => {}
            None => last_unstuck = Instant::now(),
        }
    }
}

/// Requests a run, and returns the schedule and the request. A pending request is reused, because overwriting it would lose it.
async fn request(
    cluster: &Cluster,
    name: &str,
    timeout: Duration,
    waiter: &mut Waiter,
) -> Result<(StoredSchedule, String)> {
    let mut schedule = lookup::until(cluster, name, waiter, |status| status.holds(condition::READY).is_some()).await?;
    // Some PVCs have been backed up for the open request already, so it cannot stand in for a new one.
    while schedule.open_request().is_some() && schedule.has_selector() {
        let cancel = cluster.command("schedule cancel", name);
        waiter
            .pause(&format!("An earlier run of {name} has not reached all PVCs yet. To stop it, use `{cancel}`."))
            .await?;
        schedule = cluster.schedule(name).await?;
    }
    let plan = async |schedule: &StoredSchedule| {
        let request = schedule.open_request().map_or_else(|| Timestamp::now().to_string(), str::to_owned);
        Ok((Write::edit(schedule, |schedule| schedule.annotate(RUN_REQUESTED, &request)), request))
    };
    let request = ChangeFlags::with_timeout(timeout).update(cluster, &mut schedule, plan).await?;
    Ok((schedule, request))
}
