use anyhow::{Context, Result, bail};
use borg_crds::{
    api::{
        Lenient,
        repository::{RepositoryStatus, StoredRepository, condition, reason},
    },
    client::{self, perform},
    names::RepositoryId,
    plan::{RepositoryObjects, Write},
    values::size::Size,
    workloads::claims::{class_cannot_expand, has_volume, request_size, requested_size, storage_class},
};
use clap::Args;

use crate::{
    cluster::{
        ApiError, Cluster, ConnectionFlags, MANAGER,
        change::{ChangeFlags, warn_if_managed},
        waiting::{self, Waiter},
    },
    server::tunnel,
    terminal::{UsageError, prompt},
};

#[derive(Args)]
#[command(after_help = "Examples:
  kubectl borg resize photos 200Gi
  kubectl borg resize photos +50Gi")]
pub struct Resize {
    /// The repository's name
    name: String,
    /// The new size, or with a leading + how much to add
    #[arg(num_args = 0..=2, allow_negative_numbers = true)]
    size: Vec<String>,
    #[command(flatten)]
    change: ChangeFlags,
}

#[derive(Clone, Copy)]
enum Request {
    To(Size),
    By(Size),
}

impl Request {
    fn parse(text: &str) -> Result<Self, UsageError> {
        let request = match text.trim().strip_prefix('+') {
            Some(more) => more.parse().map(Self::By),
            None => text.parse().map(Self::To),
        };
        request.map_err(|error| UsageError(error.to_string()))
    }
}

impl Resize {
    pub async fn run(self, connection: &ConnectionFlags) -> Result<()> {
        let request = match self.size.as_slice() {
            [] => prompt::ask("New size, such as 200Gi or +50Gi", "SIZE", Request::parse)?,
            words => Request::parse(&words.join(" "))?,
        };
        let cluster = connection.connect().await?;
        let id = cluster.repository(&self.name)?;
        let mut objects = cluster.find(&id).await?;
        self.change.expect_operator(&cluster).await?;
        warn_if_managed(objects.live_resource());
        let size =
            self.change.update(&cluster, &mut objects, async |objects| plan(&cluster, objects, request).await).await?;
        let outcome = match self.change.waiter() {
            Some(mut waiter) => until_resized(&cluster, &id, size, &mut waiter).await?,
            None => format!("Asked for {size} for {}.", id.name),
        };
        self.change.report(&id.name, objects.resource.as_ref(), &outcome)
    }
}

async fn plan(cluster: &Cluster, objects: &RepositoryObjects, request: Request) -> Result<(Option<Write>, Size)> {
    let name = &objects.id.name;
    let resource = objects.resource.as_ref().with_context(|| format!("{name} is deleted. Undelete it first."))?;
    let mut spec = resource.spec().map_err(|cause| anyhow::anyhow!("{name} is malformed: {cause}."))?.clone();
    let requested = objects.own_claim().and_then(requested_size);
    // A size that was refused is not the repository's size, and going back from it is no shrinking.
    let declared = spec.size().filter(|_| resource.current_status().and_then(refusal).is_none());
    let current = declared.max(requested).unwrap_or_default();
    let size = match request {
        Request::To(size) => size,
        Request::By(more) => Size(current.0.saturating_add(more.0)),
    };
    if size < current {
        bail!("{name} has {current}, and a volume cannot shrink to {size}. Ask for more, or move to a new repository.");
    }
    expect_room_to_grow(cluster, objects, size.for_repository()?).await?;
    if spec.size() != Some(size) {
        spec.storage = size.to_string();
    }
    Ok((Write::edit(resource, |resource| resource.spec = Some(Lenient::Valid(spec))), size))
}

/// A dry run on the claim gets the cluster's own answer, quotas included, and needs no rights on storage classes.
async fn expect_room_to_grow(cluster: &Cluster, objects: &RepositoryObjects, size: Size) -> Result<()> {
    let Some(claim) = objects.own_claim().filter(|claim| has_volume(claim)) else { return Ok(()) };
    let Some(trial) = Write::edit(claim, |claim| request_size(claim, size)) else { return Ok(()) };
    let verdict = async {
        match perform(&cluster.client, &trial, MANAGER, true).await {
            Err(error) if !client::is_stale(&trial, &error) => Err(error),
            _ => Ok(()),
        }
    };
    match cluster.call(verdict).await {
        Ok(()) | Err(ApiError::Forbidden(_)) => Ok(()),
        Err(ApiError::Refused(refusal)) if class_cannot_expand(&refusal) => {
            if tunnel::server_status(cluster, &objects.id).await.is_ok_and(|server| server.disk_can_hold(size)) {
                return Ok(());
            }
            bail!(
                "the storage class \"{}\" cannot expand volumes. Have allowVolumeExpansion set on it, \
                 or move to a new repository.",
                storage_class(claim).unwrap_or_default()
            )
        }
        Err(error) => Err(error.into()),
    }
}

fn refusal(status: &RepositoryStatus) -> Option<&str> {
    let resizing = status.condition(condition::RESIZING)?;
    [reason::SHRINK_REFUSED, reason::EXPANSION_REFUSED].contains(&resizing.reason.as_str()).then_some(&resizing.message)
}

async fn until_resized(cluster: &Cluster, id: &RepositoryId, size: Size, waiter: &mut Waiter) -> Result<String> {
    loop {
        let resource: Option<StoredRepository> = cluster.call(client::resource(&cluster.client, id)).await?;
        let resource = resource.with_context(|| format!("{} was deleted meanwhile.", id.name))?;
        if resource.spec().is_ok_and(|spec| spec.size() < Some(size)) {
            bail!("something has undone the change to {}. Make it where the resource is managed.", id.name);
        }
        let status = resource.current_status().cloned().unwrap_or_default();
        if let Some(refusal) = refusal(&status) {
            bail!("{refusal}");
        }
        let resizing = status.condition(condition::RESIZING);
        let quota_only = resizing.filter(|resizing| resizing.reason == reason::QUOTA_ONLY);
        let has_grown = status.capacity.as_deref().and_then(Size::from_quantity) >= Some(size);
        if status.holds(condition::RECONCILING).is_none() && (has_grown || quota_only.is_some()) {
            return Ok(quota_only.map_or_else(|| format!("{} has {size}.", id.name), |note| note.message.clone()));
        }
        if let Some(stalled) = status.holds(condition::STALLED) {
            bail!("the new size is saved but not in force. {}", stalled.message);
        }
        let growing = status.holds(condition::RESIZING).map(|resizing| resizing.message.as_str());
        waiter.pause(growing.unwrap_or_else(|| waiting::progress(&resource))).await?;
    }
}
