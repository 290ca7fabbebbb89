use std::time::Duration;

use anyhow::{Result, bail};
use borg_cluster::{
    deletion::{Stage, requests},
    plan::{RepositoryObjects, Write},
};
use borg_contract::{
    names::RepositoryId,
    values::period::{Period, after},
};
use borg_crds::names::MetadataExt;
use clap::Args;
use jiff::Timestamp;
use tokio::time::{sleep, timeout};

use crate::{
    cluster::{
        Cluster, ConnectionFlags,
        change::{ChangeFlags, warn_if_managed},
        repository::{command_line, left_alone, refusal::explain},
    },
    server::tunnel,
    terminal::{output, prompt},
};

/// How long to wait for the operator and the server to confirm the purge date. Short, so that `delete` returns quickly.
const CONFIRMATION: Duration = Duration::from_secs(4);

#[derive(Args)]
#[command(after_help = "The data is kept for the repository's grace period, and then purged. Until then, `kubectl \
borg undelete NAME` brings the repository back.

Examples:
  kubectl borg delete photos
  kubectl borg delete photos --keep-data --yes")]
pub struct Delete {
    /// The repository's name
    name: String,
    /// Set no purge date, and keep the data until you run `kubectl borg purge`
    #[arg(long)]
    keep_data: bool,
    /// Do not ask for confirmation
    #[arg(short, long)]
    yes: bool,
    #[command(flatten)]
    change: ChangeFlags,
}

impl Delete {
    pub async fn run(self, connection: &ConnectionFlags) -> Result<()> {
        if let Some((name, archive)) = self.name.split_once("::") {
            let archive = shlex::try_quote(archive)?;
            let connect = command_line(connection, "connect", name);
            bail!(
                "this command deletes an entire repository. To delete one archive, run `{connect} -- borg delete \
                 ::{archive}`."
            );
        }
        let cluster = connection.connect().await?;
        let id = cluster.repository(&self.name)?;
        let mut objects = cluster.find(&id).await?;
        if objects.live_resource().is_some() {
            ensure_claim_outlives_resource(&objects)?;
            self.change.ensure_operator(&cluster).await?;
            warn_if_managed(objects.live_resource());
            let consequence =
                format!("This deletes the repository {id}. {}{}", self.fate(&objects), in_use_by(&objects));
            prompt::confirm_by_name(&consequence, &id.name, self.yes || self.change.is_dry())?;
        }
        let (fate, bucket, users) = (self.fate(&objects), left_alone(&objects), in_use_by(&objects));
        self.delete(&cluster, &mut objects).await?;

        let confirmed = match self.change.waiter() {
            Some(_) if !objects.is_paused() => self.confirmation(&cluster, &id).await?,
            _ => None,
        };
        let undelete = format!("{users}\nTo bring it back:\n  {}", cluster.command("undelete", &id.name));
        let outcome = match confirmed {
            Some(Stage::Absent | Stage::Purging) => "None of its data is kept.".to_owned(),
            Some(Stage::Orphaned) => {
                format!("Its data is kept until you run `{}`.{undelete}", cluster.command("purge", &id.name))
            }
            Some(Stage::Deleted { purge_at: Some(time) }) => {
                format!("Its data will be purged at {time}, in {}.{undelete}", output::distance(time))
            }
            _ => format!("{fate}{undelete}"),
        };
        self.change.report(&id.name, objects.resource.as_ref(), &format!("Deleted {}.{bucket} {outcome}", id.name))
    }

    /// Predicts what will happen to the data, for use before the operator has recorded a purge date.
    fn fate(&self, objects: &RepositoryObjects) -> String {
        let grace = objects.declared().map_or_else(Period::default_grace, |saved| saved.spec.grace_period());
        let planned = grace.length().map(|length| after(Timestamp::now(), length));
        let purge_at = if self.keep_data { None } else { Stage::of(objects).purge_at().or(planned) };
        match purge_at {
            _ if objects.is_paused() => "The repository is paused, so no purge date is set until the annotation \
                                         borg.kopf.dev/paused is removed."
                .to_owned(),
            Some(time) => format!("Its data is kept for {grace}, until about {time:.0}, and then purged."),
            None => "Its data is kept until you purge it.".to_owned(),
        }
    }

    async fn delete(&self, cluster: &Cluster, objects: &mut RepositoryObjects) -> Result<()> {
        let id = objects.id.clone();
        let confirmed_uid = objects.live_resource().map(|resource| resource.uid_str().to_owned());
        let plan = async |objects: &RepositoryObjects| {
            let step = requests::keep_data(objects, self.keep_data).map_err(|why| explain(cluster, &id, why))?;
            Ok((step.as_ref().map(|step| step.write.clone()), step.is_some()))
        };
        // The PVC and each PersistentVolume need a separate write.
        while self.change.update(cluster, objects, &plan).await? {}
        let Some(resource) = objects.live_resource() else { return Ok(()) };
        let is_same = confirmed_uid.as_deref() == Some(resource.uid_str());
        if !is_same || self.change.write(cluster, &Write::Delete(resource.clone().into())).await?.is_none() {
            bail!(
                "the BorgBackupRepository {} was replaced while this command ran, so it is not deleted. Check `{}`, \
                 then run this command again.",
                id.name,
                cluster.command("status", &id.name)
            );
        }
        Ok(())
    }

    /// Returns the stage that the operator has recorded. Also waits until the server warns its clients of the deletion.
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

/// Refuses if the BorgBackupRepository owns the PVC, because garbage collection would delete it with no grace period.
fn ensure_claim_outlives_resource(objects: &RepositoryObjects) -> Result<()> {
    let resource_uid = objects.resource.as_ref().map(MetadataExt::uid_str);
    let mut owners = objects.claim.iter().flat_map(|claim| claim.metadata.owner_references.iter().flatten());
    if owners.any(|owner| Some(owner.uid.as_str()) == resource_uid) {
        bail!(
            "the PersistentVolumeClaim {} has not been adopted and has an owner reference to the \
             BorgBackupRepository, so Kubernetes would delete it immediately, with no grace period. First set \
             spec.claimPolicy to Existing with `kubectl edit borgrepo {} -n {}`.",
            objects.id.name,
            objects.id.name,
            objects.id.namespace
        );
    }
    Ok(())
}

/// Empty if no schedule has a key to the repository.
fn in_use_by(objects: &RepositoryObjects) -> String {
    let keys = objects.resource.iter().filter_map(|resource| resource.status()).flat_map(|status| &status.schedules);
    match Vec::from_iter(keys.map(|key| key.schedule.as_str())).as_slice() {
        [] => String::new(),
        names => format!(
            " These schedules go on backing up to it, and each backup restarts the grace period: {}. To stop one, run \
             `kubectl borg schedule delete NAME -n NAMESPACE`.",
            names.join(", ")
        ),
    }
}
