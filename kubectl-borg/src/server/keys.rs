//! Changes a repository's keys, and waits until the server has the change.

use anyhow::{Context, Result, bail};
use borg_cluster::{
    deletion::{
        Stage,
        records::{Record, SavedResource},
    },
    plan::{RepositoryObjects, Write},
};
use borg_contract::{
    names::RepositoryId,
    values::keys::{Grant, Key, KeyList},
};
use borg_crds::{Lenient, repository::RepositorySpec};

use crate::{
    cluster::{
        Cluster,
        change::{ChangeFlags, warn_if_managed},
        waiting::{self},
    },
    local::key_input,
    server::tunnel,
};

/// Applies `edit` to the spec, and retries after a conflict. Returns the objects and the last result of `edit`.
pub async fn edit<T>(
    cluster: &Cluster,
    id: &RepositoryId,
    flags: &ChangeFlags,
    mut edit: impl FnMut(&mut RepositorySpec) -> Result<T>,
) -> Result<(RepositoryObjects, T)> {
    let mut objects = cluster.find(id).await?;
    flags.ensure_operator(cluster).await?;
    warn_if_managed(objects.live_resource());
    let outcome = flags.update(cluster, &mut objects, async |objects| plan(cluster, objects, &mut edit)).await?;
    Ok((objects, outcome))
}

/// Edits the BorgBackupRepository or, if it has been removed, the copy of its spec that is saved on the PVC.
fn plan<T>(
    cluster: &Cluster,
    objects: &RepositoryObjects,
    edit: impl FnOnce(&mut RepositorySpec) -> Result<T>,
) -> Result<(Option<Write>, T)> {
    let name = &objects.id.name;
    if Stage::of(objects) == Stage::Purging {
        bail!("{name} is being purged, so its keys cannot be changed.");
    }
    if let Some(resource) = &objects.resource {
        let fix = format!("kubectl edit borgrepo {name} -n {}", objects.id.namespace);
        let spec = resource.spec().map_err(|cause| {
            anyhow::anyhow!("the BorgBackupRepository {name} is malformed: {cause}. Fix it with `{fix}`.")
        });
        let mut spec = spec?.clone();
        let outcome = edit(&mut spec)?;
        return Ok((Write::edit(resource, |resource| resource.spec = Some(Lenient::Valid(spec))), outcome));
    }
    let saved = objects.own_claim().and_then(|claim| Some((claim, SavedResource::original(claim)?)));
    let undelete = cluster.command("undelete", name);
    let (claim, mut saved) =
        saved.with_context(|| format!("{name} is deleted and has no server. Run `{undelete}` first."))?;
    let outcome = edit(&mut saved.spec)?;
    Ok((Write::edit(claim, |claim| saved.write(claim)), outcome))
}

/// Waits until the server has the keys of the spec. Others may edit the keys meanwhile, as long as `is_as_asked` holds.
pub async fn until_in_force(
    cluster: &Cluster,
    id: &RepositoryId,
    flags: &ChangeFlags,
    is_as_asked: impl Fn(&KeyList) -> bool,
) -> Result<()> {
    let Some(mut waiter) = flags.waiter() else { return Ok(()) };
    waiter.follow_with(&cluster.command("status", &id.name));
    loop {
        let objects = cluster.find(id).await?;
        let keys = objects.declared_keys();
        if !is_as_asked(&keys) {
            bail!(
                "something else has undone the change to the BorgBackupRepository {}. If a tool such as Argo CD, \
                 Flux or Helm manages it, make the change in that tool's source.",
                id.name
            );
        }
        let resource = objects.resource.as_ref();
        let reported = resource.and_then(|resource| resource.current_status()?.keys_digest.as_ref());
        if reported == Some(&keys.digest()) {
            return Ok(());
        }
        let cause = match (tunnel::server_status(cluster, id).await, resource) {
            (Ok(server), _) if server.keys_digest == keys.digest() => return Ok(()),
            _ if objects.is_paused() => bail!(
                "the change is saved, but has not taken effect because {} is paused by the annotation \
                 borg.kopf.dev/paused.",
                id.name
            ),
            (Ok(_), _) => "The server has not loaded the changed keys yet.".to_owned(),
            (Err(_), Some(resource)) if reported.is_none() => {
                format!("The server cannot be reached to confirm the change. {}", waiting::progress(resource))
            }
            (Err(error), _) => format!("The server cannot be reached to confirm the change: {error:#}"),
        };
        waiter.pause(&cause).await?;
    }
}

/// Adds the keys to the spec, and returns a line about each. A key that is already there never gets wider access,
/// and its expiry is only extended if `renews` is set.
pub fn add(spec: &mut RepositorySpec, grants: &[Grant], renews: bool) -> Result<String> {
    let present = spec.keys();
    let mut lines = Vec::new();
    for asked in grants {
        let before = present.grant(&asked.key);
        let mut merged = Vec::from_iter(before.cloned());
        asked.clone().merge_into(&mut merged);
        for mut grant in merged {
            grant.expires = if renews { asked.expires } else { grant.expires };
            key_input::ensure_unexpired(&grant)?;
            let outcome = match before {
                Some(before) if *before == grant => "Already authorized",
                Some(_) => "Changed",
                None => "Added",
            };
            if before != Some(&grant) {
                spec.remove_key_entries(|entry| Key::from_entry(entry).is_ok_and(|key| key.is_same(&grant.key)));
                spec.add_key_entry(&grant);
            }
            let is_narrower = (grant.access, grant.expires) != (asked.access, asked.expires);
            let hint =
                if is_narrower { ". To give this key more access, remove it first and then add it again." } else { "" };
            lines.push(format!("{outcome}: {grant}{hint}"));
        }
    }
    key_input::check_limits(spec)?;
    Ok(lines.join("\n"))
}

#[cfg(test)]
mod tests {
    use borg_contract::values::keys::Access;
    use ssh_key::{PublicKey, public::Ed25519PublicKey};

    use super::*;

    #[test]
    fn adding_again_narrows_access_and_only_a_renewal_extends_the_expiry() {
        let key = Key::from_entry(&PublicKey::new(Ed25519PublicKey([1; 32]).into(), "").to_openssh().unwrap()).unwrap();
        let (soon, later) = ("2100-01-01T00:00Z".parse().ok(), "2100-01-02T00:00Z".parse().ok());
        let mut spec = RepositorySpec::default();
        for (access, expires, renews, expected) in [
            (Access::Full, None, false, (Access::Full, None)),
            (Access::AppendOnly, soon, false, (Access::AppendOnly, soon)),
            (Access::Full, None, false, (Access::AppendOnly, soon)),
            (Access::Full, later, false, (Access::AppendOnly, soon)),
            (Access::Full, later, true, (Access::AppendOnly, later)),
        ] {
            add(&mut spec, &[Grant { key: key.clone(), access, expires }], renews).unwrap();
            let grant = spec.keys().valid.remove(0);
            assert_eq!(((grant.access, grant.expires), spec.key_entries().count()), (expected, 1));
        }
    }
}
