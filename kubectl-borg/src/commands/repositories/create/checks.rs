//! Checks for problems that would keep a new repository from ever becoming ready.

use anyhow::{Result, bail};
use borg_cluster::{client, client::Namespaced, deletion::Stage, plan::RepositoryObjects};
use borg_contract::names::RepositoryId;
use borg_crds::names::MetadataExt;
use k8s_openapi::api::{
    apps::v1::Deployment,
    core::v1::{Secret, Service},
};

use super::Create;
use crate::cluster::{Cluster, IfPermitted};

impl Create {
    pub(super) async fn ensure_free_name(&self, cluster: &Cluster, objects: &RepositoryObjects) -> Result<()> {
        let id = &objects.id;
        let (name, undelete, purge) =
            (&id.name, cluster.command("undelete", &id.name), cluster.command("purge", &id.name));
        let has_only_volumes = objects.resource.is_none() && objects.claim.is_none();
        match Stage::of(objects) {
            Stage::Absent => {}
            Stage::Purging => {
                bail!(
                    "an earlier repository named {name} is being purged. Try again when `kubectl borg list -n {}` \
                     stops showing it.",
                    id.namespace
                )
            }
            Stage::Orphaned if self.adopt && objects.claim.is_some() => {}
            _ if self.start_empty && has_only_volumes => {}
            _ => bail!(
                "{name} is deleted, but its data is still there. Run `{undelete}` to bring it back, or `{purge}` to \
                 erase it."
            ),
        }
        match (self.adopt, &objects.claim) {
            (true, Some(_)) => Ok(()),
            (true, None) => bail!(
                "there is no PersistentVolumeClaim {name} to adopt. The repository must have the same name as the \
                 PVC."
            ),
            (false, Some(_)) => bail!(
                "a PersistentVolumeClaim named {name} exists already. Choose another name, or pass --adopt to use \
                 that PVC."
            ),
            (false, None) => {
                ensure_name_is_unused::<Service>(cluster, id).await?;
                ensure_name_is_unused::<Secret>(cluster, id).await?;
                ensure_name_is_unused::<Deployment>(cluster, id).await
            }
        }
    }
}

async fn ensure_name_is_unused<K: Namespaced>(cluster: &Cluster, id: &RepositoryId) -> Result<()> {
    let namesake: Option<K> = cluster.call(client::child(&cluster.client, id)).await.if_permitted()?.flatten();
    if namesake.is_some_and(|namesake| !namesake.belongs_to(id)) {
        bail!(
            "a {} named {} exists already, and the repository needs that name for its own. Choose another repository \
             name.",
            K::kind(&()),
            id.name
        );
    }
    Ok(())
}
