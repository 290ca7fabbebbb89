use anyhow::{Result, bail};
use borg_crds::{api::schedule::StoredSchedule, client, plan::Write};
use clap::Args;

use crate::cluster::{
    Cluster, ConnectionFlags, IfPermitted,
    change::{ChangeFlags, warn_if_managed},
};

#[derive(Args)]
#[command(after_help = "A run that has begun is stopped.

Examples:
  kubectl borg schedule delete db")]
pub struct Delete {
    /// The schedule's name
    name: String,
    /// Accepted as other commands take it; nothing is asked, since no backup is lost
    #[arg(short, long, hide = true)]
    yes: bool,
    #[command(flatten)]
    change: ChangeFlags,
}

impl Delete {
    pub async fn run(self, connection: &ConnectionFlags) -> Result<()> {
        let (cluster, name) = (connection.connect().await?, &self.name);
        let schedule = cluster.schedule(name).await?;
        warn_if_managed(Some(&schedule));
        self.change.expect_operator(&cluster).await?;
        if self.change.write(&cluster, &Write::Delete(schedule.clone().into())).await?.is_none() {
            bail!("{name} was replaced meanwhile, and is not deleted. Look at it, and run this again.");
        }
        if let Some(mut waiter) = self.change.waiter() {
            while has_access(&cluster, &schedule).await? {
                waiter.pause("Its key is being withdrawn.").await?;
            }
        }
        let secret = schedule.spec().map(|spec| spec.passphrase_secret_ref.name.as_str()).unwrap_or_default();
        self.change.report(
            name,
            Some(&schedule),
            &format!("Deleted {name}. Its archives stay, and so does the Secret {secret}."),
        )
    }
}

/// False too where the user may not read the repository.
async fn has_access(cluster: &Cluster, schedule: &StoredSchedule) -> Result<bool> {
    let Some(id) = schedule.repository() else { return Ok(false) };
    let resource = cluster.call(client::resource(&cluster.client, &id)).await.if_permitted()?.flatten();
    let mut keys = resource.iter().filter_map(|resource| resource.status()).flat_map(|status| &status.schedules);
    Ok(keys.any(|key| key.schedule == schedule.id().to_string()))
}
