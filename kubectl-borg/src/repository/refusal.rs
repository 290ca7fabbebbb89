//! The words for a deletion request that cannot be met.

use anyhow::{Error, anyhow};
use borg_crds::{deletion::requests::RequestError, names::RepositoryId};

use crate::cluster::Cluster;

pub fn explain(cluster: &Cluster, id: &RepositoryId, refusal: RequestError) -> Error {
    let name = &id.name;
    match refusal {
        RequestError::NotFound => {
            anyhow!(
                "{name} has no claim, and no volume that you may see. Ask someone who may edit volumes to run this."
            )
        }
        RequestError::NotDeleted => anyhow!("{name} is not deleted. Run `{}` first.", cluster.command("delete", name)),
        RequestError::Purging => anyhow!("the purge of {name} has begun, and cannot be taken back."),
        RequestError::NoSavedSpec => anyhow!(
            "the saved settings of {name} cannot be read, though its data is there. \
             Apply its manifest, or run `{} --adopt`.",
            cluster.command("create", name)
        ),
        RequestError::WhichVolume(names) => {
            anyhow!("it is unclear which volume of {name} is meant. Pass --volume with one of: {}.", names.join(", "))
        }
        RequestError::HasClaim => anyhow!("{name} has its volume, and no other can take that place. Use another name."),
    }
}
