use anyhow::Result;
use borg_cluster::{plan::Write, workloads::progress::phase_of};
use borg_crds::{
    names::{CANCELLED, MetadataExt, RUN_REQUESTED, RUN_WITHDRAWN, SCHEDULE, ScheduleMarks, TASK},
    schedule::{Phase, StoredSchedule},
};
use clap::Args;
use k8s_openapi::api::batch::v1::Job;
use kube::api::{ListParams, Patch, PatchParams};
use serde::Serialize;
use serde_json::json;

use crate::cluster::{
    Cluster, ConnectionFlags,
    change::{ChangeFlags, DryRun},
    schedule::lookup,
};

#[derive(Args)]
#[command(after_help = "The run counts as failed, and removes no archive that it had not removed already. A run that \
was requested and has not started is withdrawn. Later runs start as usual.

Examples:
  kubectl borg schedule cancel db")]
pub struct Cancel {
    /// The schedule's name, NAME/PVC for one PVC of a selector, or the name of a PVC
    name: String,
    #[command(flatten)]
    change: ChangeFlags,
}

/// This is printed by `-o json`, so its fields are a public format.
#[derive(Serialize)]
struct Cancelled<'a> {
    jobs: &'a [String],
}

impl Cancel {
    pub async fn run(self, connection: &ConnectionFlags) -> Result<()> {
        let cluster = connection.connect().await?;
        let name = &cluster.schedule_meant(&self.name).await?;
        let mut schedule = cluster.schedule(name).await?;
        // The request goes first, so that the operator starts nothing in place of what is stopped.
        let request = self.withdraw_request(&cluster, &mut schedule, None).await?;
        let (mut has_withdrawn, mut jobs) = (request.is_some(), Vec::new());
        for mut worker in lookup::workers(&cluster, &schedule).await? {
            let of_parent = if schedule.has_selector() { request.as_deref() } else { None };
            has_withdrawn |= self.withdraw_request(&cluster, &mut worker, of_parent).await?.is_some();
            for job in running(&cluster, &worker).await? {
                self.stop(&cluster, &job).await?;
                jobs.push(job.name_str().to_owned());
            }
        }
        if let Some(mut waiter) = self.change.waiter() {
            let is_active =
                |job: Job| phase_of(&job) == Phase::Running && job.spec.is_some_and(|spec| spec.suspend != Some(true));
            for job in &jobs {
                while cluster.get(job).await?.is_some_and(is_active) {
                    waiter.pause(&format!("The Job {job} is being stopped.")).await?;
                }
            }
        }
        let outcome = match (jobs.as_slice(), has_withdrawn) {
            ([], false) => format!("No backup of {name} is running."),
            ([], true) => format!("Withdrew the request for a run of {name}."),
            (jobs, _) => format!("Cancelled the backup of {name} in the Job {}.", jobs.join(" and the Job ")),
        };
        self.change.report_as(&Cancelled { jobs: &jobs }, jobs.iter().map(|job| format!("job.batch/{job}")), &outcome)
    }

    /// Returns the open request, if there was one. The operator may be about to give a child the request `of_parent`,
    /// so the child is marked even if it has no request yet.
    async fn withdraw_request(
        &self,
        cluster: &Cluster,
        schedule: &mut StoredSchedule,
        of_parent: Option<&str>,
    ) -> Result<Option<String>> {
        let plan = async |schedule: &StoredSchedule| {
            let request = schedule.open_request().map(str::to_owned);
            let write = Write::edit(schedule, |schedule| {
                if request.is_some() {
                    schedule.remove_annotation(RUN_REQUESTED);
                }
                of_parent.iter().for_each(|request| schedule.annotate(RUN_WITHDRAWN, *request));
            });
            Ok((write, request))
        };
        self.change.update(cluster, schedule, plan).await
    }

    /// Shortens the deadline instead of deleting the Job, so that the run is recorded, and its request is not repeated.
    async fn stop(&self, cluster: &Cluster, job: &Job) -> Result<()> {
        if self.change.dry_run != DryRun::Client {
            let patch = json!({"metadata": {"annotations": {CANCELLED: "true"}}, "spec": {"activeDeadlineSeconds": 1}});
            let params = PatchParams { dry_run: self.change.is_dry(), ..PatchParams::default() };
            cluster.call(cluster.api::<Job>().patch(job.name_str(), &params, &Patch::Merge(patch))).await?;
        }
        Ok(())
    }
}

async fn running(cluster: &Cluster, schedule: &StoredSchedule) -> Result<Vec<Job>> {
    let id = schedule.id();
    let runs = ListParams::default().labels(&format!("{SCHEDULE}={},!{TASK}", id.name));
    let mut jobs = cluster.call(cluster.api::<Job>().list(&runs)).await?.items;
    jobs.retain(|job| id.owns(job) && job.name_str() != id.cache() && phase_of(job) == Phase::Running);
    Ok(jobs)
}
