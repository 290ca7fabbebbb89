use anyhow::{Result, bail};
use borg_cluster::{client, plan::Write};
use borg_crds::schedule::StoredSchedule;
use clap::Args;

use crate::{
    cluster::{
        Cluster, ConnectionFlags, IfPermitted,
        change::{ChangeFlags, warn_if_managed},
    },
    terminal::{output, prompt},
};

#[derive(Args)]
#[command(after_help = "A run that is in progress is stopped.

Examples:
  kubectl borg schedule delete db")]
pub struct Delete {
    /// The schedule's name, NAME/PVC for one PVC of a selector, or the name of a PVC
    name: String,
    /// Do not ask for confirmation if you name a PVC instead of its schedule
    #[arg(short, long)]
    yes: bool,
    #[command(flatten)]
    change: ChangeFlags,
}

impl Delete {
    pub async fn run(self, connection: &ConnectionFlags) -> Result<()> {
        let cluster = connection.connect().await?;
        let name = &cluster.schedule_meant(&self.name).await?;
        let schedule = cluster.schedule(name).await?;
        prompt::confirm(
            &format!("This deletes the schedule {name}, which backs up the PVC {}.", self.name),
            self.yes || self.change.is_dry() || *name == self.name,
        )?;
        warn_if_managed(Some(&schedule));
        if let Some(parent) = schedule.parent() {
            output::warning(&format!(
                "the operator creates {name} again for as long as the schedule {parent} selects its PVC. To stop \
                 backing the PVC up, change its labels."
            ));
        }
        self.change.ensure_operator(&cluster).await?;
        if self.change.write(&cluster, &Write::Delete(schedule.clone().into())).await?.is_none() {
            bail!(
                "the BorgBackupSchedule {name} was replaced in the meantime, so it was not deleted. Check it, and run \
                 this command again."
            );
        }
        if let Some(mut waiter) = self.change.waiter() {
            while has_access(&cluster, &schedule).await? {
                waiter.pause("The schedule's ssh key is being removed from the repository.").await?;
            }
        }
        let secret = schedule.spec().map(|spec| spec.passphrase_secret_ref.name.as_str()).unwrap_or_default();
        self.change.report(
            name,
            Some(&schedule),
            &format!(
                "Deleted the BorgBackupSchedule {name}. Its archives and the Secret {secret} with its passphrase are \
                 kept."
            ),
        )
    }
}

/// Whether the repository still accepts the schedule's key. Also false if the user may not read the repository.
async fn has_access(cluster: &Cluster, schedule: &StoredSchedule) -> Result<bool> {
    let Some(id) = schedule.repository() else { return Ok(false) };
    let resource = cluster.call(client::resource(&cluster.client, &id)).await.if_permitted()?.flatten();
    let mut keys = resource.iter().filter_map(|resource| resource.status()).flat_map(|status| &status.schedules);
    Ok(keys.any(|key| key.schedule == schedule.id().to_string()))
}
