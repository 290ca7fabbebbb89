//! What the commands share that read or change a BorgBackupRepository.

pub mod exposure;
pub mod refusal;
pub mod safeguards;
pub mod space;
pub mod summary;

use anyhow::Result;
use borg_cluster::{deletion::requests, plan::RepositoryObjects};
use borg_contract::{
    names::RepositoryId,
    values::{
        period::Period,
        size::{Size, SizeError},
    },
};
use borg_crds::names::{HOST_KEY, MetadataExt};

use super::{Cluster, change::ChangeFlags};
use crate::{cluster::ConnectionFlags, terminal::output};

/// Like `Cluster::command`, for messages that are written before there is a connection to the cluster.
pub fn command_line(connection: &ConnectionFlags, verb: &str, name: &str) -> String {
    super::command_with(&connection.arguments(), verb, name)
}

pub fn repository_size(text: &str) -> Result<Size, SizeError> {
    text.parse::<Size>()?.for_repository()
}

pub fn warn_if_short(grace_period: Option<&Period>) {
    if let Some(short) = grace_period.filter(|period| period.is_under_a_day()) {
        output::warning(&format!("a grace period of {short} leaves little time to notice a mistaken deletion."));
    }
}

/// The server's public host key, from the status or, if the BorgBackupRepository was deleted, from the PVC.
pub fn host_key(objects: &RepositoryObjects) -> Option<&str> {
    let reported = objects.resource.as_ref().and_then(|resource| resource.status()?.host_key.as_deref());
    reported.or_else(|| objects.own_claim()?.annotation(HOST_KEY))
}

/// A sentence for `delete` and `purge` that begins with a space, or nothing if the repository has no off-site copy.
pub fn left_alone(objects: &RepositoryObjects) -> String {
    let offsite = objects.declared().and_then(|saved| saved.spec.offsite);
    offsite.map(|offsite| format!(" The off-site copy in {} is left as it is.", offsite.url)).unwrap_or_default()
}

/// Carries out [`requests::withdraw`], and returns whether there was a BorgBackupRepository to delete.
pub async fn withdraw(cluster: &Cluster, change: &ChangeFlags, id: &RepositoryId, volume: &str) -> Result<bool> {
    let Some(step) = requests::withdraw(&cluster.objects(id).await?, volume) else { return Ok(false) };
    change.write(cluster, &step.write).await.map(|_| true)
}
