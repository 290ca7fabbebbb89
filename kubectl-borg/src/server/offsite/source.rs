//! The flags that choose a checkpoint, and those of `create --from`.

use anyhow::{Context, Result, anyhow, bail};
use borg_contract::{
    names::{RESTORE_FROM, RepositoryId},
    offsite::{OffsiteSpec, Origin, RestorePolicy, describe_skipped},
    upkeep::outcome::replay_remedy,
    values::{
        bucket::{BucketUrl, RestorePoint, parse_id},
        passphrase,
        size::Size,
    },
};
use borg_crds::{names::MetadataExt, repository::StoredRepository};
use borg_storage::offsite::{
    Catalog, Choice,
    bucket::{self, Address, Bucket, CredentialSource, ErrorKind},
};
use clap::Args;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Secret;

use super::settings::OffsiteFlags;
use crate::{
    cluster::{Cluster, change::ChangeFlags},
    server::tunnel,
    terminal::{UsageError, output},
};

/// Whoever makes a repository from a checkpoint is told this.
pub const ONE_COPY_ONLY: &str = "No client may write to both this repository and its original, because that would \
    weaken the encryption.";

#[derive(Args, Default, PartialEq)]
pub struct PointFlags {
    /// Take the newest complete checkpoint up to this time, date or age, such as 2026-12-24T12:00:00Z or 3d
    #[arg(long, value_name = "TIME", value_parser = |text: &str| RestorePoint::at(text, Timestamp::now()))]
    at: Option<RestorePoint>,
    /// Take the checkpoint with this ID
    #[arg(long, value_name = "ID", value_parser = parse_id, conflicts_with = "at")]
    checkpoint: Option<String>,
}

impl PointFlags {
    pub fn point(&self) -> RestorePoint {
        self.checkpoint
            .clone()
            .map(RestorePoint::Checkpoint)
            .or_else(|| self.at.clone())
            .unwrap_or(RestorePoint::Newest)
    }

    /// Repeating `create` with another --at or --checkpoint changes the choice of a restore that has not happened.
    pub async fn choose_again(
        &self,
        cluster: &Cluster,
        change: &ChangeFlags,
        existing: &StoredRepository,
    ) -> Result<StoredRepository> {
        let (point, name) = (self.point(), existing.name_str());
        if point == RestorePoint::Newest {
            return Ok(existing.clone());
        }
        if existing.annotation(RESTORE_FROM).is_none()
            && existing.status().is_some_and(|status| status.is_empty().is_some())
        {
            bail!("{name} exists already and has been restored, and is never overwritten. Choose another name.");
        }
        let mut objects = cluster.find(&cluster.repository(name)?).await?;
        let edit = |_: &mut _, resource: &mut StoredRepository| {
            resource.annotate(RESTORE_FROM, point.to_string());
            Ok(())
        };
        change.edit_repository(cluster, &mut objects, edit).await?;
        Ok(objects.resource.unwrap_or_else(|| existing.clone()))
    }

    pub fn choice(&self) -> Choice {
        match self.point() {
            RestorePoint::Newest => Choice::Newest,
            RestorePoint::At(time) => Choice::At(time),
            RestorePoint::Checkpoint(id) => Choice::Id(id),
        }
    }
}

#[derive(Args)]
#[command(next_help_heading = "Off-site copy")]
pub struct SourceFlags {
    /// Restore the repository from its off-site copy at s3://BUCKET/PREFIX, and go on copying it there
    #[arg(long = "from", value_name = "URL", conflicts_with = "adopt")]
    from_bucket: Option<BucketUrl>,
    /// Only restore the repository, and give it no off-site copy
    #[arg(long, requires = "from_bucket", conflicts_with_all = ["keep", "lock", "max_lag"])]
    pub no_offsite: bool,
    #[command(flatten)]
    pub point: PointFlags,
    #[command(flatten)]
    pub offsite: OffsiteFlags,
}

impl SourceFlags {
    pub fn spec(&self, repository: &str) -> Result<Option<OffsiteSpec>> {
        let Some(url) = &self.from_bucket else {
            if self.point != PointFlags::default() || self.offsite.is_given() {
                let advice = "To copy a new repository off-site, create it and then run `kubectl borg offsite set`.";
                bail!(UsageError(format!("the flags for an off-site copy need --from URL. {advice}")));
            }
            return Ok(None);
        };
        let restore = Some(if self.no_offsite { RestorePolicy::Only } else { RestorePolicy::IfEmpty });
        let mut spec = OffsiteSpec { url: url.to_string(), restore, ..OffsiteSpec::default() };
        self.offsite.apply(repository, &mut spec).map(|()| Some(spec))
    }
}

/// A sentence about the checkpoint that the repository was restored from, and notes on what follows from that.
pub async fn describe_restore(cluster: &Cluster, id: &RepositoryId, spec: &OffsiteSpec) -> String {
    let Ok(server) = tunnel::server_status(cluster, id).await else { return String::new() };
    let Some(Origin { checkpoint: Some(checkpoint), skipped, .. }) =
        server.care.gate().ok().and_then(|care| care.offsite.origin.clone())
    else {
        return String::new();
    };
    skipped.iter().for_each(|id| output::warning(&describe_skipped(id)));
    if !checkpoint.complete {
        output::warning(&format!(
            "that checkpoint is of a damaged repository. See `{}`.",
            cluster.command("status", &id.name)
        ));
    }
    let copied = match spec.copies() {
        true => format!(
            "{} is copied to {} from its first commit on. Unless you have set them, it has its original's keep and lock.",
            id.name, spec.url
        ),
        false => format!("{} has no off-site copy.", id.name),
    };
    output::note(&format!("{copied} {ONE_COPY_ONLY} {}", replay_remedy(&server.repository_id.unwrap_or_default())));
    format!(" It was restored from the checkpoint {} of {:.0}.", checkpoint.id, checkpoint.time)
}

/// The size that the original had, or more if the checkpoint needs it. This machine has to reach the bucket for it.
/// `given` are the Secrets of `spec` that may not be in the cluster yet.
pub async fn original_size(
    cluster: &Cluster,
    spec: &OffsiteSpec,
    given: &[Secret],
    point: &PointFlags,
) -> Result<Size> {
    let (url, list) = (&spec.url, spec.list_command());
    let catalog = async {
        let entries = async |name: &str| {
            let secret = match given.iter().find(|secret| secret.name_str() == name) {
                Some(secret) => secret.clone(),
                None => cluster.get(name).await?.with_context(|| format!("There is no Secret {name}."))?,
            };
            anyhow::Ok(secret.data.unwrap_or_default())
        };
        let keys = entries(&spec.credentials_secret_ref.as_ref().context("There is no Secret with credentials.")?.name)
            .await?;
        let authorities = match &spec.ca_secret_ref {
            Some(reference) => Some(entries(&reference.name).await?.remove(reference.key()).unwrap_or_default().0),
            None => None,
        };
        let BucketUrl { bucket, prefix } = url.parse().map_err(anyhow::Error::msg)?;
        let (endpoint, region) = (spec.endpoint.clone(), spec.region.clone());
        let address = Address { bucket, prefix, endpoint, region, authorities, ..Address::default() };
        let credentials = CredentialSource::of_keys(move |name| passphrase::read(&keys.get(name)?.0).ok());
        anyhow::Ok(Catalog::read(&Bucket::new(&address, credentials)?)?)
    };
    let catalog = catalog.await.map_err(|error| {
        let is_refused = error.downcast_ref().is_some_and(|cause: &bucket::Error| {
            matches!(
                cause.kind,
                ErrorKind::CredentialsRefused
                    | ErrorKind::AccessDenied
                    | ErrorKind::BucketMissing
                    | ErrorKind::WrongRegion
            )
        });
        let advice = if is_refused { "" } else { "; if only the cluster can reach the bucket, pass --storage" };
        error.context(format!("cannot read {url}{advice}"))
    })?;
    let checkpoint = &catalog.choose(&point.choice()).map_err(|cause| {
        anyhow!("{url}: {cause} Check the URL, or see the checkpoints with `{list}` and choose one with --at or --checkpoint.")
    })?.checkpoint;
    Ok(Size(checkpoint.storage_bytes.unwrap_or_default()).clamp(Size::to_hold(checkpoint.bytes), Size::MAX))
}
