//! Gives a repository a new size, for `resize` and `set`, and waits until it has that.

use anyhow::{Context, Result, bail};
use borg_cluster::{
    client,
    client::perform,
    plan::{RepositoryObjects, Write},
    workloads::claims::{class_cannot_expand, has_volume, lowest_request, request_size, requested_size, storage_class},
};
use borg_contract::{names::RepositoryId, reason::Reason, values::size::Size};
use borg_crds::{
    Lenient,
    repository::{RepositoryStatus, StoredRepository, condition},
};

use crate::{
    cluster::{ApiError, Cluster, MANAGER, change::ChangeFlags, waiting, waiting::Waiter},
    server::tunnel,
};

#[derive(Clone, Copy)]
pub enum Request {
    To(Size),
    By(Size),
}

/// Returns a sentence that says what was done.
pub async fn resize(
    cluster: &Cluster,
    objects: &mut RepositoryObjects,
    change: &ChangeFlags,
    request: Request,
) -> Result<String> {
    let size = change.update(cluster, objects, async |objects| plan(cluster, objects, request).await).await?;
    match change.waiter() {
        Some(mut waiter) => until_resized(cluster, &objects.id, size, &mut waiter).await,
        None => Ok(format!("Requested a size of {size} for {}.", objects.id.name)),
    }
}

async fn plan(cluster: &Cluster, objects: &RepositoryObjects, request: Request) -> Result<(Option<Write>, Size)> {
    let name = &objects.id.name;
    let undelete = cluster.command("undelete", name);
    let resource = objects.resource.as_ref().with_context(|| format!("{name} is deleted. Run `{undelete}` first."))?;
    let mut spec = resource
        .spec()
        .map_err(|cause| anyhow::anyhow!("the BorgBackupRepository {name} is malformed: {cause}."))?
        .clone();
    let claim = objects.own_claim();
    // A size that the operator refused never took effect, so it is not what `+SIZE` adds to.
    let declared = if resource.current_status().and_then(refusal).is_none() { spec.size() } else { None };
    let size = match request {
        Request::To(size) => size,
        Request::By(more) => {
            Size(declared.max(claim.and_then(requested_size)).unwrap_or_default().0.saturating_add(more.0))
        }
    };
    // While the PVC has not grown, a mistyped size can be lowered again.
    let is_pending = claim.and_then(lowest_request) < claim.and_then(requested_size);
    let lowest = if is_pending { claim.and_then(lowest_request) } else { declared.max(claim.and_then(requested_size)) };
    match lowest.filter(|lowest| size < *lowest) {
        Some(lowest) if is_pending => bail!(
            "the request of the PVC {name} must stay above its present capacity. To lower it as far as possible, run \
             `{} {lowest}`.",
            cluster.command("resize", name)
        ),
        Some(current) => bail!(
            "the size of {name} is {current}, and a PVC cannot shrink to {size}. Choose a larger size, or move the \
             data to a new repository."
        ),
        None => {}
    }
    ensure_room_to_grow(cluster, objects, size.for_repository()?).await?;
    if spec.size() != Some(size) {
        spec.storage = size.to_string();
    }
    Ok((Write::edit(resource, |resource| resource.spec = Some(Lenient::Valid(spec))), size))
}

/// Tries the resize on the PVC as a dry run. That also checks quotas, and needs no permission to read StorageClasses.
async fn ensure_room_to_grow(cluster: &Cluster, objects: &RepositoryObjects, size: Size) -> Result<()> {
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
                "the StorageClass \"{}\" cannot expand volumes. Ask an administrator to set allowVolumeExpansion on \
                 it, or move the data to a new repository.",
                storage_class(claim).unwrap_or_default()
            )
        }
        Err(error) => Err(error.into()),
    }
}

fn refusal(status: &RepositoryStatus) -> Option<&str> {
    let resizing = status.condition(condition::RESIZING)?;
    Reason::of(&resizing.reason).is_failed_resize().then_some(&resizing.message)
}

async fn until_resized(cluster: &Cluster, id: &RepositoryId, size: Size, waiter: &mut Waiter) -> Result<String> {
    waiter.follow_with(&cluster.command("status", &id.name));
    loop {
        let resource: Option<StoredRepository> = cluster.call(client::resource(&cluster.client, id)).await?;
        let resource =
            resource.with_context(|| format!("the BorgBackupRepository {} was deleted during the resize.", id.name))?;
        if resource.spec().is_ok_and(|spec| spec.size() < Some(size)) {
            bail!(
                "something else has undone the change to the BorgBackupRepository {}. If a tool such as Argo CD, \
                 Flux or Helm manages it, make the change in that tool's source.",
                id.name
            );
        }
        let status = resource.current_status().cloned().unwrap_or_default();
        if let Some(refusal) = refusal(&status) {
            bail!("{refusal}");
        }
        let resizing = status.condition(condition::RESIZING);
        let quota_only = resizing.filter(|resizing| resizing.reason == Reason::QuotaOnly);
        let has_grown = status.capacity.as_deref().and_then(Size::from_quantity) >= Some(size);
        if status.holds(condition::RECONCILING).is_none() && (has_grown || quota_only.is_some()) {
            return Ok(
                quota_only.map_or_else(|| format!("The size of {} is {size}.", id.name), |note| note.message.clone())
            );
        }
        if let Some(stalled) = status.holds(condition::STALLED) {
            bail!("the new size is saved, but has not taken effect. {}", stalled.message);
        }
        let cause = match status.holds(condition::RESIZING) {
            Some(resizing) => resizing.message.clone(),
            None if !has_grown && status.holds(condition::READY).is_some() => {
                format!("The PersistentVolumeClaim {} has not grown to {size} yet.", id.name)
            }
            None => waiting::progress(&resource).to_owned(),
        };
        waiter.pause(&cause).await?;
    }
}
