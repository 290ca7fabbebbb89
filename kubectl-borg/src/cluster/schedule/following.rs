//! Follows the runs that one request starts, until they have ended.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use borg_cluster::plan::Write;
use borg_contract::{names::ScheduleId, reason::Reason};
use borg_crds::{
    names::{MetadataExt, ONCE, RUN_REQUESTED, RUN_STARTED},
    repository::condition,
    schedule::{self, BACKED_UP, Phase, ScheduleStatus, SelectedClaim, StoredSchedule},
};
use jiff::Timestamp;
use serde::Serialize;

use super::{jobs::JobLog, lookup};
use crate::{
    cluster::{Cluster, Deadline, change::ChangeFlags, waiting::Waiter},
    terminal::output::{self, Format},
};

/// Within this time, the operator replaces a run that only its cache keeps from starting.
const STUCK_IS_FINAL: Duration = Duration::from_secs(25);

pub struct Follower {
    pub deadline: Deadline,
    /// With a format, the logs go to standard error.
    pub output: Option<Format>,
}

impl Follower {
    /// Follows a selector's children in the order in which the operator starts them. One that fails stops no other.
    pub async fn follow_all(
        &self,
        cluster: &Cluster,
        schedule: &StoredSchedule,
        request: &str,
    ) -> Result<Vec<ChildRun>> {
        let (id, waiter) = (schedule.id(), &mut Waiter::new(self.deadline.clone()));
        let name = id.known_as();
        waiter.follow_with(&cluster.command("schedule status", name));
        if !schedule.has_selector() {
            let run = self.follow_request(cluster, schedule, request, waiter).await?;
            self.announce(&run)?;
            return Ok(vec![ChildRun { claim: String::new(), schedule: id.name.clone(), run }]);
        }
        let mut runs = Vec::new();
        for SelectedClaim { name: claim, schedule } in schedule.status().cloned().unwrap_or_default().claims {
            output::note(&format!("Backing up the PVC {claim}"));
            let outcome = async {
                let child = ready_child(cluster, &id.child(&claim), waiter).await?;
                self.follow_request(cluster, &child, request, waiter).await
            };
            let failed =
                |error| schedule::Run { phase: Phase::Failed, message: format!("{error:#}"), ..Default::default() };
            let run = outcome.await.unwrap_or_else(failed);
            self.announce(&run)?;
            if !run.has_backed_up() {
                output::warning(&format!("the PVC {claim} was not backed up. {}", run.message));
            }
            runs.push(ChildRun { claim, schedule, run });
        }
        Ok(runs)
    }

    fn announce(&self, run: &schedule::Run) -> Result<()> {
        match run.archive.as_ref() {
            Some(archive) if run.has_backed_up() && self.output.is_none() => {
                output::result(&format!("Completed {archive}. {}", run.message))
            }
            _ => Ok(()),
        }
    }

    async fn follow_request(
        &self,
        cluster: &Cluster,
        schedule: &StoredSchedule,
        request: &str,
        waiter: &mut Waiter,
    ) -> Result<schedule::Run> {
        let (id, job) = (schedule.id(), schedule.job_for(request));
        let name = id.known_as();
        let (run, schedule) = tokio::select! {
            ended = self.follow(cluster, name, &job, waiter) => ended?,
            cause = until_run_cannot_come(cluster, schedule, request) => bail!(cause),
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
        let following = JobLog::new(cluster, job, print).follow(&self.deadline).await.map(drop);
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
pub struct ChildRun {
    claim: String,
    schedule: String,
    #[serde(flatten)]
    pub run: schedule::Run,
}

/// Fails unless each run has made a complete archive.
pub fn ensure_backups(schedule: &StoredSchedule, runs: &[ChildRun]) -> Result<()> {
    let failed = Vec::from_iter(runs.iter().filter(|one| !one.run.has_backed_up()));
    match failed.first() {
        None if runs.is_empty() => {
            bail!("the selector of {} matches no PVC, so nothing was backed up.", schedule.name_str())
        }
        None => Ok(()),
        Some(_) if schedule.has_selector() => {
            let claims = Vec::from_iter(failed.iter().map(|one| &*one.claim)).join(", ");
            bail!("{} of the {} PVCs were not backed up: {claims}. The causes are above.", failed.len(), runs.len())
        }
        Some(ChildRun { run, .. }) if run.phase == Phase::Failed => bail!("the run has failed. {}", run.message),
        Some(ChildRun { run, .. }) => bail!("the run has reported no backup. {}", run.message),
    }
}

/// Waits until the schedule exists, and [`lookup::is_settled`].
pub async fn until_settled(cluster: &Cluster, id: &ScheduleId, waiter: &mut Waiter) -> Result<StoredSchedule> {
    while cluster.get::<StoredSchedule>(&id.name).await?.is_none() {
        waiter.pause(&format!("The operator has not created the schedule {} yet.", id.known_as())).await?;
    }
    lookup::until(cluster, id.known_as(), waiter, lookup::is_settled).await
}

/// Fails if the child waits for its PVC to be filled or bound.
async fn ready_child(cluster: &Cluster, id: &ScheduleId, waiter: &mut Waiter) -> Result<StoredSchedule> {
    let child = until_settled(cluster, id, waiter).await?;
    match child.status().and_then(|status| status.condition(condition::READY)).filter(|ready| ready.status != "True") {
        Some(ready) => bail!("{}", ready.message),
        None => Ok(child),
    }
}

/// Returns once there is no point in waiting for the run, and says why: the request was withdrawn, or the run of a
/// child does not start, so that the operator has gone on to the next PVC.
async fn until_run_cannot_come(cluster: &Cluster, schedule: &StoredSchedule, request: &str) -> String {
    let mut last_unstuck = Instant::now();
    let has_request = |found: &StoredSchedule| {
        request == ONCE || [RUN_REQUESTED, RUN_STARTED].iter().any(|name| found.annotation(name) == Some(request))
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
pub async fn request(cluster: &Cluster, name: &str, deadline: &Deadline) -> Result<(StoredSchedule, String)> {
    let waiter = &mut Waiter::new(deadline.clone());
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
    let request = ChangeFlags::with_deadline(deadline.clone()).update(cluster, &mut schedule, plan).await?;
    Ok((schedule, request))
}
