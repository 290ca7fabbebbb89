//! `schedule suspend` and `schedule resume`.

use anyhow::{Result, anyhow};
use borg_cluster::plan::Write;
use borg_crds::{
    Lenient,
    repository::condition,
    schedule::{ScheduleSpec, ScheduleStatus, StoredSchedule},
};
use clap::Args;

use crate::cluster::{
    ConnectionFlags,
    change::{ChangeFlags, warn_if_managed},
    schedule::lookup,
};

#[derive(Args)]
#[command(after_help = "Suspending does not stop a run that is in progress. If a run was missed while the \
schedule was suspended, it starts as soon as you resume.

Examples:
  kubectl borg schedule suspend db
  kubectl borg schedule resume db")]
pub struct Suspend {
    /// The schedule's name, NAME/PVC for one PVC of a selector, or the name of a PVC
    name: String,
    #[command(flatten)]
    change: ChangeFlags,
}

impl Suspend {
    pub async fn run(self, connection: &ConnectionFlags, suspend: bool) -> Result<()> {
        let cluster = connection.connect().await?;
        let name = &cluster.schedule_meant(&self.name).await?;
        let mut schedule = cluster.schedule(name).await?;
        self.change.ensure_operator(&cluster).await?;
        warn_if_managed(Some(&schedule));
        let plan = async |schedule: &StoredSchedule| {
            let spec = schedule
                .spec()
                .map_err(|cause| anyhow!("the BorgBackupSchedule {name} is malformed: {cause}."))?
                .clone();
            let spec = Lenient::Valid(ScheduleSpec { suspend, ..spec });
            Ok((Write::edit(schedule, |schedule| schedule.spec = Some(spec)), ()))
        };
        self.change.update(&cluster, &mut schedule, plan).await?;
        if let Some(mut waiter) = self.change.waiter() {
            waiter.follow_with(&cluster.command("schedule status", name));
            let is_in_force = |status: &ScheduleStatus| suspend || status.holds(condition::READY).is_some();
            schedule = lookup::until(&cluster, name, &mut waiter, is_in_force).await?;
        }
        self.change.report(
            name,
            Some(&schedule),
            &format!("{} the BorgBackupSchedule {name}.", if suspend { "Suspended" } else { "Resumed" }),
        )
    }
}
