//! The PVC that a restore writes into.

use std::collections::BTreeMap;

use anyhow::{Context, Result, anyhow, bail};
use borg_cluster::{
    plan::Write,
    workloads::{
        claims,
        claims::{new_claim, volume_name},
        filling::Filling,
        limits, placement,
    },
};
use borg_contract::{
    job::{ArchiveChoice, JobReport, description::DescribedClaim},
    values::size::Size,
};
use borg_crds::{
    names::{CREATED_BY, FILLED_VOLUME, MetadataExt, REPOSITORY, RESTORING, SCHEDULE},
    schedule::ScheduleSpec,
};
use k8s_openapi::api::core::v1::{PersistentVolumeClaim, Pod};
use kube::api::{ListParams, Patch, PatchParams};
use serde_json::json;

use super::flags::Restore;
use crate::{
    cluster::{Cluster, MANAGER},
    terminal::{output, prompt},
};

pub struct Destination {
    pub claim: String,
    pub choice: ArchiveChoice,
    /// With --all, the PVC as its archive describes it.
    pub original: Option<DescribedClaim>,
}

impl Restore {
    /// Asks before data is overwritten. With --yes there is no prompt, but a PVC that is in use still causes a warning.
    pub(super) async fn confirm(&self, cluster: &Cluster, claim: &str, archive: &str, holds_data: bool) -> Result<()> {
        // The pods are listed again, because the search for the archive may have waited for hours.
        let pods = cluster.call(cluster.api::<Pod>().list(&ListParams::default())).await?.items;
        if let Some(pod) = placement::user_of(claim, &pods) {
            output::warning(&format!(
                "the PVC {claim} is in use. The pod {} is using it, and can overwrite restored files or read a mix of \
                 old and new ones. Stop the pod first, or restart it afterwards.",
                pod.name_str()
            ));
        }
        let others = if self.exact {
            "Other files will be removed, unless the backup left them out"
        } else {
            "Other files are kept"
        };
        let consequence = format!(
            "The PVC {claim} holds data. Files from the archive {archive} will replace files of the same name. {others}."
        );
        prompt::confirm_by_name(&consequence, claim, self.yes || !holds_data)
    }

    pub(super) async fn create_claim(
        &self,
        cluster: &Cluster,
        spec: &ScheduleSpec,
        destination: &Destination,
        archive: &JobReport,
    ) -> Result<()> {
        let (name, original) = (&destination.claim, destination.original.as_ref());
        let source = match spec.claim_name() {
            Some(source) => cluster.get(source).await?.as_ref().map(claims::describe),
            None => original.cloned(),
        };
        let [bytes, files] =
            [archive.original_bytes, archive.files].map(|count| count.unwrap_or_default().unsigned_abs());
        if let Some(size) = self.storage.filter(|size| size.0 < bytes) {
            output::warning(&format!(
                "the archive holds {}, so a PVC of {size} is large enough only if the files are sparse.",
                Size(bytes).approximate()
            ));
        }
        let source_size = source.as_ref().and_then(|source| Size::from_quantity(&source.storage));
        // The files did fit into the original, unless its storage enforced no size.
        let same = source_size.filter(|size| original.is_some() && bytes <= size.0);
        let fitting = same.unwrap_or_else(|| size_for(bytes, files, source_size));
        let size = self.storage.unwrap_or(fitting.max(limits::smallest_claim(&cluster.limit_ranges().await?)));
        let class = source.and_then(|source| source.storage_class_name).filter(|class| !class.is_empty());
        let class = self.storage_class.clone().or(class);
        let mut claim = new_claim(cluster.metadata(name), size, class.clone());
        if let Some(original) = original {
            let usable = cluster.expect_storage(size, class.as_deref()).await;
            usable.map_err(|error| {
                anyhow!("{error:#} To give the PVCs another StorageClass, pass --storage-class CLASS.")
            })?;
            claim.spec.get_or_insert_default().access_modes = Some(writable_modes(&original.access_modes));
        }
        // A backup of this PVC would continue the archives that it is being restored from.
        if original.is_some() || self.name.as_ref().is_some_and(|maker| maker.claim.as_ref() == Some(name)) {
            claim.annotate(RESTORING, "true");
        }
        cluster.write(&Write::Create(claim.into())).await?;
        output::note(&format!("Created the PVC {name} with {size}"));
        Ok(())
    }

    /// Only now may a selector or a stalled schedule back the PVC up.
    pub(super) async fn mark_as_restored(&self, cluster: &Cluster, destination: &Destination) -> Result<()> {
        let Some(claim) = cluster.get::<PersistentVolumeClaim>(&destination.claim).await? else { return Ok(()) };
        let mut labels = destination.original.as_ref().map(DescribedClaim::labels_to_restore).unwrap_or_default();
        labels.retain(|name, _| claim.label(name).is_none());
        let is_filled = Filling::of(&claim) == Some(Filling::Bypassed) && self.path.is_empty();
        let filled = is_filled.then(|| (FILLED_VOLUME, volume_name(&claim)));
        let annotations =
            BTreeMap::from_iter(filled.into_iter().chain(claim.annotation(RESTORING).map(|_| (RESTORING, None))));
        if labels.is_empty() && annotations.is_empty() {
            return Ok(());
        }
        let patch = Patch::Merge(json!({"metadata": {"labels": labels, "annotations": annotations}}));
        let (api, params) = (
            cluster.api::<PersistentVolumeClaim>(),
            PatchParams { field_manager: Some(MANAGER.to_owned()), ..PatchParams::default() },
        );
        let patched = cluster.call(api.patch(&destination.claim, &params, &patch)).await;
        patched.map(drop).with_context(|| {
            format!("the files are restored, but the PVC {} did not get its labels and annotations", destination.claim)
        })
    }
}

fn writable_modes(modes: &[String]) -> Vec<String> {
    let is_read_only = modes.iter().all(|mode| mode == "ReadOnlyMany");
    modes.iter().cloned().chain(is_read_only.then(|| "ReadWriteOnce".to_owned())).collect()
}

/// Restoring into a repository's PVC would overwrite backups, and files in a cache PVC are deleted with the cache.
pub fn expect_writable(claim: &PersistentVolumeClaim) -> Result<()> {
    let owner = match claim.annotation(CREATED_BY).filter(|_| claim.label(SCHEDULE).is_some()) {
        Some(schedule) => format!("is the cache of {schedule}"),
        None if claim.label(REPOSITORY).is_some() => "holds a BorgBackupRepository".to_owned(),
        None if Filling::of(claim) == Some(Filling::Waiting) => {
            "waits for the operator to fill it from a backup".to_owned()
        }
        None => return Ok(()),
    };
    bail!("the PVC {} {owner}, so nothing is restored into it. Choose another PVC with --to-claim.", claim.name_str())
}

/// Adds 20% for the file system, and 20 KiB for each file: a file takes whole blocks and an inode, and ext4 has one
/// inode per 16 KiB.
///
/// Some storage drivers cannot make a volume of less than 1Gi, so a smaller size is chosen only if the source has one.
fn size_for(bytes: u64, files: u64, source: Option<Size>) -> Size {
    let needed = bytes.saturating_add(bytes / 5).saturating_add(files.saturating_mul(20 << 10)).clamp(1, Size::MAX.0);
    match source {
        Some(source) if needed <= source.0 => source,
        Some(source) if source.0 < 1 << 30 => Size(needed.next_multiple_of(64 << 20)),
        _ => Size(needed.next_multiple_of(1 << 30)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_new_pvc_is_as_large_as_the_source_unless_the_archive_needs_more() {
        let size = |mebibytes: u64, source: Option<u64>| {
            size_for(mebibytes << 20, 10, source.map(|mebibytes| Size(mebibytes << 20))).to_string()
        };
        let sizes =
            [size(1, Some(128)), size(120, Some(128)), size(1, None), size(2000, Some(2048)), size(1, Some(5120))];
        assert_eq!(sizes, ["128Mi", "192Mi", "1Gi", "3Gi", "5Gi"]);
    }
}
