//! The error messages for a `delete`, `undelete` or `purge` request that is refused.

use anyhow::{Error, anyhow};
use borg_cluster::deletion::requests::RequestError;
use borg_contract::names::RepositoryId;

use crate::cluster::Cluster;

pub fn explain(cluster: &Cluster, id: &RepositoryId, refusal: RequestError) -> Error {
    let name = &id.name;
    match refusal {
        RequestError::NotFound => {
            anyhow!(
                "{name} has no PersistentVolumeClaim, and no PersistentVolume that you are allowed to see. Ask \
                 someone who may edit PersistentVolumes to run this command."
            )
        }
        RequestError::NotDeleted => anyhow!("{name} is not deleted. Run `{}` first.", cluster.command("delete", name)),
        RequestError::Purging => anyhow!("the purge of {name} has already started, and cannot be cancelled."),
        RequestError::NoSavedSpec => anyhow!(
            "the data of {name} still exists, but the saved copy of its BorgBackupRepository cannot be read. Apply \
             the original manifest again, or run `{} --adopt`.",
            cluster.command("create", name)
        ),
        RequestError::WhichVolume(names) => {
            anyhow!(
                "cannot tell which retained PersistentVolume of {name} you mean. Pass --volume with one of: {}.",
                names.join(", ")
            )
        }
        RequestError::HasClaim => anyhow!(
            "{name} already has a PersistentVolumeClaim, so it cannot be given a different volume. To get a retained \
             PersistentVolume back under another name, run `{} --volume VOLUME --new-name NEW_NAME`.",
            cluster.command("undelete", name)
        ),
        RequestError::NameTaken => anyhow!(
            "the namespace already has a repository or a PersistentVolumeClaim of the name that --new-name gives. Choose \
             another name."
        ),
    }
}
