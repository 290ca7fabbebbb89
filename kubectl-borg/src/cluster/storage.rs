//! Refuses a PVC that the cluster would never provide, before anything waits for it.

use anyhow::{Result, bail};
use borg_cluster::workloads::limits;
use borg_contract::values::size::Size;
use borg_crds::names::MetadataExt;
use k8s_openapi::api::storage::v1::StorageClass;
use kube::{Api, api::ListParams};

use super::{Cluster, IfPermitted};

impl Cluster {
    /// Skips each check that the user lacks the permission for.
    pub async fn ensure_storage(&self, size: Size, class: Option<&str>) -> Result<()> {
        let (smallest, namespace) = (limits::smallest_claim(&self.limit_ranges().await?), &self.namespace);
        if size < smallest {
            bail!("a LimitRange in the namespace {namespace} refuses a PVC of {size}. Choose {smallest} or more.");
        }
        let Some(wanted) = class.filter(|name| !name.is_empty()) else { return Ok(()) };
        let api: Api<StorageClass> = Api::all(self.client.clone());
        let Some(classes) = self.call(api.list(&ListParams::default())).await.if_permitted()? else { return Ok(()) };
        let names: Vec<&str> = classes.iter().map(MetadataExt::name_str).collect();
        if !names.contains(&wanted) {
            bail!("there is no StorageClass {wanted}. Choose one of: {}.", names.join(", "));
        }
        Ok(())
    }
}
