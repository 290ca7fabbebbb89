use anyhow::{Context, Result, bail};
use borg_contract::offsite::{CopierReport, OffsiteStatus};
use borg_crds::{
    names::{MetadataExt, OFFSITE_RELEASE},
    repository::StoredRepository,
};
use clap::Args;

use crate::{
    cluster::{ConnectionFlags, change::ChangeFlags},
    server::{offsite::copier, tunnel},
    terminal::prompt,
};

#[derive(Args)]
#[command(after_help = "When a repository is damaged, its last complete checkpoint stops expiring, because it may be \
the only copy of what was lost. Release it once the repository is repaired and `borg check` finds every archive whole. \
The command also ends the report that someone else has changed the bucket, and deletes the delete markers and the \
versions that they have put on top of this volume's objects.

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
        let report = copier::status_in(&cluster, &id, &tunnel::server_status(&cluster, &id).await?)?.report;
        let report = Some(report).filter(|report| !report.volume.is_empty()).with_context(|| {
            format!("the copier of {name} has not reported yet. See `{}`.", cluster.command("offsite status", name))
        })?;
        let (held, mut consequences) = (report.held.join(", "), Vec::new());
        let is_damaged = report.newest.as_ref().is_some_and(|newest| !newest.complete);
        if !held.is_empty() && is_damaged {
            bail!(
                "{name} is still damaged, so its last complete checkpoint has to stay. To see what to do, run `{}`.",
                cluster.command("status", name)
            );
        }
        if !held.is_empty() {
            consequences.push(format!(
                "The checkpoint {held} expires, which may be at once, and with it whatever the repository has lost."
            ));
        }
        if report.intrusion.is_some() {
            consequences.push(
                "What someone else has put on top of this volume's objects is deleted, and no longer reported."
                    .to_owned(),
            );
        }
        let ids = pending(&report);
        if ids.is_empty() {
            return self.change.report(
                name,
                objects.resource.as_ref(),
                &format!("There is nothing to release for {name}."),
            );
        }
        prompt::confirm(&consequences.join(" "), self.yes || self.change.is_dry())?;
        self.change.ensure_operator(&cluster).await?;
        let request = ids.join(",");
        let edit = |_: &mut _, resource: &mut StoredRepository| {
            resource.annotate(OFFSITE_RELEASE, &request);
            Ok(())
        };
        self.change.edit_repository(&cluster, &mut objects, edit).await?;
        if let Some(mut waiter) = self.change.waiter() {
            let is_done = |OffsiteStatus { report, settings_digest, .. }: &OffsiteStatus| {
                report.finished == *settings_digest && !pending(report).iter().any(|id| ids.contains(id))
            };
            copier::until((&cluster, &id), &mut waiter, true, |settings| settings.release == request, is_done).await?;
        }
        self.change.report(name, objects.resource.as_ref(), &format!("Released. {}", consequences.join(" ")))
    }
}

/// The IDs of everything that waits for a person.
fn pending(report: &CopierReport) -> Vec<String> {
    report.held.iter().chain(report.intrusion.as_ref().map(|(id, _)| id)).cloned().collect()
}
