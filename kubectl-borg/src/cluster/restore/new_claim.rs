//! Creates the PVC of a restore: the original again, or a scratch copy.

use anyhow::{Result, anyhow};
use borg_cluster::{
    plan::{Object, Write},
    workloads::{
        claims::{new_claim, requested_size, storage_class, volume_name},
        description::describe,
        limits,
    },
};
use borg_contract::{
    job::{JobReport, description::DescribedClaim},
    names::ScheduleId,
    values::size::Size,
};
use borg_crds::{
    names::{MetadataExt, RESTORING, SCRATCH},
    schedule::ScheduleSpec,
};
use k8s_openapi::api::core::v1::{PersistentVolume, PersistentVolumeClaim};
use kube::{Api, api::ListParams};
use serde_json::json;

use super::{Restoration, original, original::Circumstances, target::Destination};
use crate::{
    cluster::{Cluster, IfPermitted, MANAGER},
    terminal::output,
};

impl Restoration {
    /// Returns the PVC, and whether it may get a volume that holds data already.
    pub(super) async fn create_claim(
        &self,
        cluster: &Cluster,
        spec: &ScheduleSpec,
        destination: &Destination,
        archive: &JobReport,
        mark: &str,
    ) -> Result<(PersistentVolumeClaim, bool)> {
        let (name, described) = (&destination.claim, destination.original.as_ref().or(archive.claim.as_ref()));
        let original = described.filter(|described| described.name == *name);
        let live = match spec.claim_name() {
            Some(source) => cluster.get(source).await?.map(|claim| describe(&claim, "")),
            None => None,
        };
        let described = if spec.source.is_some() { described } else { None };
        let model = original.or(live.as_ref()).or(described);
        let [bytes, files] =
            [archive.original_bytes, archive.files].map(|count| count.unwrap_or_default().unsigned_abs());
        let model_size = model.and_then(|model| Size::from_quantity(&model.storage));
        let (ample, smallest) =
            (size_for(bytes, files, model_size), limits::smallest_claim(&cluster.limit_ranges().await?));
        let volumes =
            cluster.call(Api::all(cluster.client.clone()).list(&ListParams::default())).await.if_permitted()?;
        let volumes = volumes.as_ref().map(|list| list.items.as_slice());
        let mut claim = match original {
            Some(original) => self.original_again(cluster, original, archive, ample, smallest, volumes).await?,
            None => {
                let class = model.and_then(|model| model.storage_class_name.clone()).filter(|class| !class.is_empty());
                let size = self.storage.unwrap_or(ample.max(smallest));
                new_claim(cluster.metadata(name), size, self.storage_class.clone().or(class))
            }
        };
        let size = requested_size(&claim).unwrap_or_default();
        if size.0 < bytes {
            output::warning(&format!(
                "the archive holds {}, so a PVC of {size} is large enough only if the files are sparse, or if its storage \
                 enforces no size. Otherwise delete the PVC {name}, and restore it with --storage SIZE.",
                Size(bytes).approximate()
            ));
        }
        let meant = destination.choice.restore.as_ref().and_then(|wish| wish.of.as_ref());
        let is_scratch = original.is_none() && meant != Some(name);
        if is_scratch {
            claim.annotate(SCRATCH, "true");
        }
        claim.annotate(RESTORING, mark);
        // The API server fills in the default StorageClass.
        if let Object::Claim(created) = cluster.write(&Write::Create(claim.clone().into())).await? {
            claim = *created;
        }
        if original.is_some() {
            // A server-side apply, as by Helm or Flux, may not change the fields that another manager owns.
            let only_marks = json!({"manager": MANAGER, "operation": "Update", "apiVersion": "v1", "fieldsType": "FieldsV1",
                "fieldsV1": {"f:metadata": {"f:annotations": {}}}});
            cluster.patch::<PersistentVolumeClaim>(name, json!({"metadata": {"managedFields": [only_marks]}})).await?;
        }
        let aside = if is_scratch {
            ". It is a scratch copy, which a selector leaves out unless it asks for a label that you add"
        } else {
            ""
        };
        output::note(&format!("Created the PVC {name} with {size}{aside}"));
        Ok((claim, volumes.is_none_or(|all| all.iter().any(original::is_available))))
    }

    async fn original_again(
        &self,
        cluster: &Cluster,
        original: &DescribedClaim,
        archive: &JobReport,
        ample: Size,
        smallest: Size,
        volumes: Option<&[PersistentVolume]>,
    ) -> Result<PersistentVolumeClaim> {
        let here = Circumstances {
            namespace: &cluster.namespace,
            former_namespace: &ScheduleId::of_series(archive.archive.as_deref().unwrap_or_default()).namespace,
            storage: self.storage,
            class: self.storage_class.as_deref(),
            ample,
            smallest,
            volumes,
        };
        let (claim, differences) = original::recreate(original, &here)?;
        // The class of a volume that was made by hand need not exist.
        let is_provisioned =
            volume_name(&claim).is_none() && claim.spec.as_ref().is_some_and(|spec| spec.selector.is_none());
        let class = if is_provisioned { storage_class(&claim) } else { None };
        let usable = cluster.ensure_storage(requested_size(&claim).unwrap_or_default(), class).await;
        usable.map_err(|error| anyhow!("{error:#} To use another StorageClass, pass --storage-class CLASS."))?;
        if !differences.is_empty() {
            output::warning(&format!(
                "the PVC {} will differ from the original in what Kubernetes does not let a manifest change: {}. Change \
                 its manifest to match, or delete the PVC, apply the manifest first, and restore into that PVC.",
                original.name,
                differences.join("; ")
            ));
        }
        Ok(claim)
    }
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
