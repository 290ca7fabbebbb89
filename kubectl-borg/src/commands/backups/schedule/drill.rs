use std::time::Duration;

use anyhow::{Result, bail};
use borg_cluster::workloads::drill;
use borg_contract::values::period::parse_timeout;
use borg_crds::schedule::{DrillResult, Phase, ScheduleStatus, StoredSchedule};
use clap::Args;

use crate::{
    cluster::{
        Cluster, ConnectionFlags, Deadline, Presence,
        schedule::{
            jobs::{Access, JobLog, JobSlot},
            lookup,
        },
        waiting::Waiter,
    },
    terminal::output::{self, Format},
};

#[derive(Args)]
#[command(
    after_help = "With a check container in spec.drill, the drill restores the newest archive into scratch space \
and runs that container on it. Without one, it reads and decrypts the whole archive. The condition Restorable keeps the \
result. The drill continues in the cluster if you interrupt this command.

Examples:
  kubectl borg schedule drill db"
)]
pub struct Drill {
    /// The schedule's name, NAME/PVC for one PVC of a selector, or the name of a PVC
    name: String,
    /// How long to wait for each drill, such as 10m [default: until the schedule's deadline]
    #[arg(long, value_name = "DURATION", value_parser = parse_timeout)]
    timeout: Option<Duration>,
    /// The output format
    #[arg(short, long, value_name = "FORMAT")]
    output: Option<Format>,
}

impl Drill {
    pub async fn run(self, connection: &ConnectionFlags) -> Result<()> {
        let cluster = connection.connect().await?;
        let name = &cluster.schedule_meant(&self.name).await?;
        let schedule = cluster.schedule(name).await?;
        if let Some(trouble) = Presence::of_operator(&cluster).await?.trouble() {
            bail!("{trouble}");
        }
        let workers = lookup::workers(&cluster, &schedule).await?;
        if workers.is_empty() || schedule.spec().is_ok_and(|spec| spec.is_access_only()) {
            bail!(
                "the schedule {name} backs nothing up, so it has no archive to restore. See `{}`.",
                cluster.command("schedule status", name)
            );
        }
        let mut results = Vec::new();
        for worker in &workers {
            if let Some(claim) = worker.parent().and(worker.spec().ok().and_then(|spec| spec.claim_name())) {
                output::note(&format!("Restoring the newest archive of the PVC {claim}"));
            }
            let failed = |error| DrillResult { message: format!("{error:#}"), ..DrillResult::default() };
            let result = self.drill(&cluster, worker).await.unwrap_or_else(failed);
            if result.passed && self.output.is_none() {
                output::result(&result.message)?;
            }
            results.push(result);
        }
        let archives = results.iter().filter_map(|result| result.archive.clone());
        if workers == [schedule] {
            output::print_structured(self.output, &results.first(), archives)?;
        } else {
            output::print_structured(self.output, &output::List { items: &results }, archives)?;
        }
        let failures = workers.iter().zip(&results).filter(|(_, result)| !result.passed);
        let failures: Vec<String> = failures
            .map(|(worker, result)| format!("the drill of {} has failed. {}", worker.id().known_as(), result.message))
            .collect();
        if !failures.is_empty() {
            bail!("{}", failures.join("\n"));
        }
        Ok(())
    }

    async fn drill(&self, cluster: &Cluster, schedule: &StoredSchedule) -> Result<DrillResult> {
        let (id, access) = (schedule.id(), Access::of(schedule)?);
        let deadline = self.timeout.map(Deadline::from).unwrap_or_default();
        let slot =
            JobSlot::new(cluster, id.drill(), format!("a drill of the schedule {}", id.known_as()), deadline.clone());
        access.obtain(cluster, &deadline).await?;
        let spec = drill::job(&id, &access.spec, &access.image(cluster).await?, cluster.default_user().await?);
        let job = slot.start_marked(spec, drill::marks(&id), false).await?;
        let (phase, _) = JobLog::new(cluster, &slot.name, output::progress).follow(&deadline).await?;

        // The operator reads the result from the pod, so the Job stays until then.
        let (started, earlier) = (
            job.metadata.creation_timestamp.map(|time| time.0),
            schedule.status().and_then(|status| status.last_drill.as_ref()),
        );
        let is_new = |result: &DrillResult| Some(result.finish_time) >= started && Some(result) != earlier;
        let is_recorded = |status: &ScheduleStatus| status.last_drill.as_ref().is_some_and(is_new);
        let recorded = lookup::until(cluster, id.known_as(), &mut Waiter::new(deadline), is_recorded).await?;
        slot.clean_up().await?;
        let result = recorded.status().and_then(|status| status.last_drill.clone()).unwrap_or_default();
        Ok(DrillResult { passed: result.passed && phase == Phase::Completed, ..result })
    }
}
