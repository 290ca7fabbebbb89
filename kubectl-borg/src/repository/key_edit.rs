//! Changes a repository's keys, and waits until the server has the change.

use anyhow::{Context, Result, bail};
use borg_crds::{
    api::{Lenient, repository::RepositorySpec},
    deletion::{
        Stage,
        records::{Record, SavedResource},
    },
    names::RepositoryId,
    plan::{RepositoryObjects, Write},
    values::keys::KeyList,
};

use crate::{
    cluster::{
        Cluster,
        change::{ChangeFlags, warn_if_managed},
        waiting::{self},
    },
    server::tunnel,
};

/// Applies `edit` to the spec until it lands on the latest one. Returns the repository and what `edit` last said.
pub async fn edit<T>(
    cluster: &Cluster,
    id: &RepositoryId,
    flags: &ChangeFlags,
    mut edit: impl FnMut(&mut RepositorySpec) -> Result<T>,
) -> Result<(RepositoryObjects, T)> {
    let mut objects = cluster.find(id).await?;
    flags.expect_operator(cluster).await?;
    warn_if_managed(objects.live_resource());
    let outcome = flags.update(cluster, &mut objects, async |objects| plan(objects, &mut edit)).await?;
    Ok((objects, outcome))
}

/// The keys are in the resource or, once that is gone, in the spec that is saved on the claim.
fn plan<T>(
    objects: &RepositoryObjects,
    edit: impl FnOnce(&mut RepositorySpec) -> Result<T>,
) -> Result<(Option<Write>, T)> {
    let name = &objects.id.name;
    if Stage::of(objects) == Stage::Purging {
        bail!("{name} is being purged, so its keys no longer matter.");
    }
    if let Some(resource) = &objects.resource {
        let spec = resource.spec().map_err(|cause| anyhow::anyhow!("{name} is malformed: {cause}. Edit it by hand."));
        let mut spec = spec?.clone();
        let outcome = edit(&mut spec)?;
        return Ok((Write::edit(resource, |resource| resource.spec = Some(Lenient::Valid(spec))), outcome));
    }
    let saved = objects.own_claim().and_then(|claim| Some((claim, SavedResource::original(claim)?)));
    let (claim, mut saved) = saved.with_context(|| format!("{name} has no server. Undelete it first."))?;
    let outcome = edit(&mut saved.spec)?;
    Ok((Write::edit(claim, |claim| saved.write(claim)), outcome))
}

/// Waits until the server has the declared keys, which others may change meanwhile as long as `is_as_asked` holds.
pub async fn until_in_force(
    cluster: &Cluster,
    id: &RepositoryId,
    flags: &ChangeFlags,
    is_as_asked: impl Fn(&KeyList) -> bool,
) -> Result<()> {
    let Some(mut waiter) = flags.waiter() else { return Ok(()) };
    loop {
        let objects = cluster.find(id).await?;
        let keys = objects.declared_keys();
        if !is_as_asked(&keys) {
            bail!("something has undone the change to {}. Make it where the resource is managed.", id.name);
        }
        let resource = objects.resource.as_ref();
        let reported = resource.and_then(|resource| resource.current_status()?.keys_digest.as_ref());
        if reported == Some(&keys.digest()) {
            return Ok(());
        }
        let cause = match (tunnel::server_status(cluster, id).await, resource) {
            (Ok(server), _) if server.keys_digest == keys.digest() => return Ok(()),
            _ if objects.is_paused() => bail!("the change is saved but not in force, because {} is paused.", id.name),
            (Ok(_), _) => "The server does not have the change yet.".to_owned(),
            (Err(_), Some(resource)) if reported.is_none() => {
                format!("The server cannot confirm the change. {}", waiting::progress(resource))
            }
            (Err(error), _) => format!("{error:#}"),
        };
        waiter.pause(&cause).await?;
    }
}
