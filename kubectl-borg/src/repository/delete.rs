use std::time::Duration;

use anyhow::{Result, bail};
use borg_crds::{
    deletion::{Stage, requests},
    names::{MetadataExt, RepositoryId},
    plan::{RepositoryObjects, Write},
    values::period::{Period, after},
};
use clap::Args;
use jiff::Timestamp;
use tokio::time::{sleep, timeout};

use super::refusal::explain;
use crate::{
    cluster::{
        Cluster, ConnectionFlags,
        change::{ChangeFlags, warn_if_managed},
    },
    server::tunnel,
    terminal::{output, prompt},
};

/// The command returns at once, so it gives the operator and the server only this long to confirm the date.
const CONFIRMATION: Duration = Duration::from_secs(4);

#[derive(Args)]
#[command(after_help = "Examples:
  kubectl borg delete photos
  kubectl borg delete photos --keep-data --yes")]
pub struct Delete {
    /// The repository's name
    name: String,
    /// Set no purge date; the data stays until `purge`
    #[arg(long)]
    keep_data: bool,
    /// Do not ask for the name
    #[arg(short, long)]
    yes: bool,
    #[command(flatten)]
    change: ChangeFlags,
}

impl Delete {
    pub async fn run(self, connection: &ConnectionFlags) -> Result<()> {
        if let Some((name, archive)) = self.name.split_once("::") {
            let archive = shlex::try_quote(archive)?;
            bail!(
                "this command deletes whole repositories. \
                 For one archive, run `kubectl borg connect {name} -- borg delete ::{archive}`."
            );
        }
        let cluster = connection.connect().await?;
        let id = cluster.repository(&self.name)?;
        let mut objects = cluster.find(&id).await?;
        if objects.live_resource().is_some() {
            expect_grace_to_apply(&objects)?;
            self.change.expect_operator(&cluster).await?;
            warn_if_managed(objects.live_resource());
            let consequence = format!("This deletes {id}. {}", self.fate(&objects));
            prompt::confirm_by_name(&consequence, &id.name, self.yes || self.change.is_dry())?;
        }
        let fate = self.fate(&objects);
        self.delete(&cluster, &mut objects).await?;

        let confirmed = match self.change.waiter() {
            Some(_) if !objects.is_paused() => self.confirmation(&cluster, &id).await?,
            _ => None,
        };
        let undelete = format!("\nTo bring it back:\n  {}", cluster.command("undelete", &id.name));
        let outcome = match confirmed {
            Some(Stage::Absent | Stage::Purging) => "No data of it is kept.".to_owned(),
            Some(Stage::Orphaned) => {
                format!("Its data is kept until `{}`.{undelete}", cluster.command("purge", &id.name))
            }
            Some(Stage::Deleted { purge_at: Some(time) }) => {
                format!("Its data will be purged at {time}, in {}.{undelete}", output::distance(time))
            }
            _ => format!("{fate}{undelete}"),
        };
        self.change.report(&id.name, objects.resource.as_ref(), &format!("Deleted {}. {outcome}", id.name))
    }

    /// What is to become of the data, before the operator has said so.
    fn fate(&self, objects: &RepositoryObjects) -> String {
        let grace = objects.declared().map_or_else(Period::default_grace, |saved| saved.spec.grace_period());
        let planned = grace.length().map(|length| after(Timestamp::now(), length));
        match Stage::of(objects).purge_at().or(planned).filter(|_| !self.keep_data) {
            _ if objects.is_paused() => "It is paused, so no purge date is set until that ends.".to_owned(),
            Some(time) => format!("Its data is kept for {grace}, until about {time:.0}, and then purged."),
            None => "Its data is kept until it is purged by hand.".to_owned(),
        }
    }

    async fn delete(&self, cluster: &Cluster, objects: &mut RepositoryObjects) -> Result<()> {
        let id = objects.id.clone();
        let confirmed_uid = objects.live_resource().map(|resource| resource.uid_str().to_owned());
        let plan = async |objects: &RepositoryObjects| {
            let step = requests::keep_data(objects, self.keep_data).map_err(|why| explain(cluster, &id, why))?;
            Ok((step.as_ref().map(|step| step.write.clone()), step.is_some()))
        };
        // Each volume and the PVC take a write of their own.
        while self.change.update(cluster, objects, &plan).await? {}
        let Some(resource) = objects.live_resource() else { return Ok(()) };
        let is_same = confirmed_uid.as_deref() == Some(resource.uid_str());
        if !is_same || self.change.write(cluster, &Write::Delete(resource.clone().into())).await?.is_none() {
            bail!("{} was replaced meanwhile, and is not deleted. Look at it, and run this again.", id.name);
        }
        Ok(())
    }

    /// The stage that the operator has recorded. Waits too until the server tells it to clients.
    async fn confirmation(&self, cluster: &Cluster, id: &RepositoryId) -> Result<Option<Stage>> {
        let mut recorded = None;
        let watch = async {
            loop {
                let stage = Stage::of(&cluster.objects(id).await?);
                if stage != (Stage::Deleted { purge_at: None }) {
                    let has_notice = matches!(stage, Stage::Deleted { .. } | Stage::Orphaned);
                    recorded = Some(stage);
                    if !has_notice
                        || !tunnel::server_status(cluster, id).await.is_ok_and(|s| s.settings.notice.is_none())
                    {
                        return anyhow::Ok(());
                    }
                }
                sleep(Duration::from_millis(100)).await;
            }
        };
        timeout(CONFIRMATION, watch).await.unwrap_or(Ok(()))?;
        Ok(recorded)
    }
}

/// Kubernetes itself would delete a claim that the resource owns, at once.
fn expect_grace_to_apply(objects: &RepositoryObjects) -> Result<()> {
    let resource_uid = objects.resource.as_ref().map(MetadataExt::uid_str);
    let mut owners = objects.claim.iter().flat_map(|claim| claim.metadata.owner_references.iter().flatten());
    if owners.any(|owner| Some(owner.uid.as_str()) == resource_uid) {
        bail!(
            "the claim of {} has not been taken over, and would be erased with it at once. \
             Set spec.claimPolicy to Existing first.",
            objects.id.name
        );
    }
    Ok(())
}
