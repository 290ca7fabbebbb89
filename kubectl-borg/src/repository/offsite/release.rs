use anyhow::{Context, Result, bail};
use borg_crds::{
    contract::offsite::OffsiteStatus,
    names::{MetadataExt, OFFSITE_RELEASE},
    plan::{RepositoryObjects, Write},
};
use clap::Args;

use super::copier;
use crate::{
    cluster::{ConnectionFlags, change::ChangeFlags},
    server::tunnel,
    terminal::prompt,
};

#[derive(Args)]
#[command(after_help = "When a repository is damaged, its last complete checkpoint stops expiring, because it may be \
the only copy of what was lost. Release it once the repository is repaired and `borg check` finds every archive whole.

Examples:
  kubectl borg offsite release photos")]
pub struct Release {
    /// The repository's name
    name: String,
    /// Do not ask for confirmation
    #[arg(short, long)]
    yes: bool,
    #[command(flatten)]
    change: ChangeFlags,
}

impl Release {
    pub async fn run(self, connection: &ConnectionFlags) -> Result<()> {
        let cluster = connection.connect().await?;
        let (id, name) = (cluster.repository(&self.name)?, &self.name);
        let mut objects = cluster.find(&id).await?;
        copier::spec_of(&cluster, &objects)?;
        let report = tunnel::server_status(&cluster, &id).await?.offsite.map(|status| status.report);
        let report = report.filter(|report| !report.volume.is_empty()).with_context(|| {
            format!("the copier of {name} has not reported yet. See `{}`.", cluster.command("offsite status", name))
        })?;
        if report.held.is_empty() {
            return self.change.report(name, objects.resource.as_ref(), &format!("No checkpoint of {name} is held."));
        }
        if report.newest.is_some_and(|newest| !newest.complete) {
            bail!(
                "{name} is still damaged, so its last complete checkpoint has to stay. To see what to do, run `{}`.",
                cluster.command("status", name)
            );
        }
        let held = report.held.join(",");
        let consequence = format!(
            "This lets the checkpoint {held} expire, which may be at once. Whatever the damage has destroyed is then lost for good."
        );
        prompt::confirm(&consequence, self.yes || self.change.is_dry())?;
        self.change.expect_operator(&cluster).await?;
        let plan = async |objects: &RepositoryObjects| {
            let (resource, _) = cluster.editable(objects)?;
            Ok((Write::edit(resource, |resource| resource.annotate(OFFSITE_RELEASE, &held)), ()))
        };
        self.change.update(&cluster, &mut objects, plan).await?;
        if let Some(mut waiter) = self.change.waiter() {
            let is_done = |status: &OffsiteStatus| {
                !status.report.volume.is_empty() && !status.report.held.iter().any(|id| report.held.contains(id))
            };
            copier::until((&cluster, &id), &mut waiter, true, |settings| settings.release == held, is_done).await?;
        }
        self.change.report(name, objects.resource.as_ref(), &format!("Released the checkpoint {held} of {name}."))
    }
}
