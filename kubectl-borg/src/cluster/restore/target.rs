//! The PVC that a restore writes into.

use anyhow::{Context, Result, bail};
use borg_cluster::workloads::{
    claims::volume_name,
    description::{lasting, restored_mark},
    filling::Filling,
};
use borg_contract::job::{ArchiveChoice, JobReport, description::DescribedClaim};
use borg_crds::names::{CREATED_BY, FILLED_VOLUME, MetadataExt, REPOSITORY, RESTORED, SCHEDULE, SCRATCH};
use k8s_openapi::api::core::v1::PersistentVolumeClaim;
use serde_json::json;

use super::{Restoration, fence::Fence};
use crate::{
    cluster::Cluster,
    terminal::{output, prompt},
};

pub struct Destination {
    pub claim: String,
    pub choice: ArchiveChoice,
    /// With --all and in `recover`, the PVC as its archive describes it.
    pub original: Option<DescribedClaim>,
}

#[derive(Debug, thiserror::Error)]
#[error("it holds files that are not from the backup, and nothing is overwritten.")]
pub struct HoldsData;

impl Restoration {
    /// Asks before data is overwritten. --yes answers that question, and overrides no refusal.
    pub(super) async fn confirm(
        &self,
        cluster: &Cluster,
        target: &PersistentVolumeClaim,
        found: &JobReport,
    ) -> Result<()> {
        let claim = target.name_str();
        let (archive, holds_data) = (found.archive.as_deref().unwrap_or_default(), found.target_holds_data);
        if self.recovers && holds_data && !self.yes {
            bail!(HoldsData);
        }
        let is_a_copy = target.annotation(SCRATCH).is_some();
        if let Some(other) =
            found.claim.as_ref().filter(|described| holds_data && described.name != claim && !is_a_copy)
        {
            let mismatch = format!("the archive {archive} is of the PVC {}, and not of {claim}.", other.name);
            if self.exact && self.origin.archive.is_none() {
                bail!(
                    "nothing was restored, because {mismatch} To replace the files of {claim} with it anyway, pass --archive {archive}."
                );
            }
            output::warning(&mismatch);
        }
        // The search for the archive may have waited for hours.
        self.ensure_no_users(cluster, claim).await?;
        self.warn_of_users(cluster, claim).await?;
        let others = if self.exact {
            "Other files will be removed, unless the backup left them out"
        } else {
            "No file is removed"
        };
        let consequence = format!(
            "The PVC {claim} holds data. Files from the archive {archive} will replace files of the same name. {others}."
        );
        prompt::confirm_by_name(&consequence, claim, self.yes || !holds_data)
    }

    /// Lets runs read the PVC again. If it has all of an archive, it continues that archive's series.
    pub(super) async fn mark_as_restored(
        &self,
        cluster: &Cluster,
        fence: &Fence<'_>,
        claim: &PersistentVolumeClaim,
        destination: &Destination,
        archive: &JobReport,
    ) -> Result<()> {
        let (name, is_whole) = (claim.name_str(), self.path.is_empty());
        let mut labels =
            destination.original.as_ref().map(|original| lasting(original.labels.clone())).unwrap_or_default();
        labels.retain(|label, _| claim.label(label).is_none());
        let is_filled = is_whole && Filling::of(claim) == Some(Filling::Bypassed);
        let filled = is_filled.then(|| (FILLED_VOLUME, volume_name(claim).map(str::to_owned)));
        let continuation = if is_whole { archive.continuation.clone() } else { None };
        let restored = continuation.map(|continuation| (RESTORED, Some(restored_mark(claim.uid_str(), continuation))));
        let marking = async {
            if !labels.is_empty() {
                cluster.patch::<PersistentVolumeClaim>(name, json!({"metadata": {"labels": labels}})).await?;
            }
            fence.lower(filled.into_iter().chain(restored).collect()).await
        };
        marking.await.with_context(|| {
            format!("the files are restored, but the PVC {name} did not get its labels and annotations")
        })
    }
}

/// Restoring into a repository's PVC would overwrite backups, and files in a cache PVC are deleted with the cache.
pub fn ensure_writable(claim: &PersistentVolumeClaim) -> Result<()> {
    let owner = match claim.annotation(CREATED_BY) {
        Some(schedule) if claim.label(SCHEDULE).is_some() => format!("is the cache of {schedule}"),
        _ if claim.label(REPOSITORY).is_some() => "holds a BorgBackupRepository".to_owned(),
        _ if Filling::of(claim) == Some(Filling::Waiting) => {
            "waits for the operator to fill it from a backup".to_owned()
        }
        _ => return Ok(()),
    };
    bail!("the PVC {} {owner}, so nothing is restored into it. Choose another PVC with --to-claim.", claim.name_str())
}
