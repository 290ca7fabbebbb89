//! The node of a PVC that has no volume yet. With some StorageClasses, the first pod decides it for good.

use anyhow::Result;
use borg_cluster::workloads::{
    claims::{storage_class, volume_name},
    placement::{self, SELECTED_NODE},
};
use borg_contract::{
    job::description::DescribedClaim,
    values::text::{is_dotted_name, printable},
};
use borg_crds::{names::MetadataExt, repository::PodSettings};
use k8s_openapi::api::{
    core::v1::{Node, PersistentVolumeClaim},
    storage::v1::StorageClass,
};
use kube::Api;

use crate::{
    cluster::{Cluster, IfPermitted},
    terminal::output,
};

/// Sends the restore's pods to the node that the archive's PVC had, or else says that they choose one.
pub async fn choose(
    cluster: &Cluster,
    settings: &mut PodSettings,
    claim: &PersistentVolumeClaim,
    original: Option<&DescribedClaim>,
) -> Result<()> {
    if volume_name(claim).or(claim.annotation(SELECTED_NODE)).is_some() || binds_at_once(cluster, claim).await? {
        return Ok(());
    }
    let name = claim.name_str();
    let of_nodes = settings.affinity.as_ref().and_then(|affinity| affinity.node_affinity.as_ref());
    let is_placed_by_user =
        of_nodes.is_some_and(|rules| rules.required_during_scheduling_ignored_during_execution.is_some());
    let selector = settings.node_selector.clone().unwrap_or_default();
    let is_selected = |node: &Node| selector.iter().all(|(label, value)| node.label(label) == Some(value));
    let recorded = original
        .and_then(|original| original.node.as_deref())
        .filter(|node| is_dotted_name(node) && !is_placed_by_user);
    if let Some(node) = recorded {
        match cluster.call(Api::<Node>::all(cluster.client.clone()).get_opt(node)).await.if_permitted()? {
            Some(Some(found)) if takes_pods(&found) && is_selected(&found) => {
                output::note(&format!(
                    "The PVC {name} gets its volume on the node {}, where the original had it.",
                    printable(node)
                ));
                placement::only_on_node(settings, node);
                return Ok(());
            }
            Some(_) => {}
            None => placement::prefer_node(settings, node),
        }
    }
    output::note(&format!(
        "The restore is the first to use the PVC {name}, so it chooses the node of its volume. If the application must run \
         elsewhere, delete the PVC and restore with --pod '{{nodeSelector: {{kubernetes.io/hostname: NODE}}}}'."
    ));
    Ok(())
}

/// False if the user may not read the StorageClass.
async fn binds_at_once(cluster: &Cluster, claim: &PersistentVolumeClaim) -> Result<bool> {
    let Some(name) = storage_class(claim).filter(|name| !name.is_empty()) else { return Ok(true) };
    let class = cluster.call(Api::<StorageClass>::all(cluster.client.clone()).get_opt(name)).await.if_permitted()?;
    Ok(class.is_some_and(|class| {
        class.and_then(|class| class.volume_binding_mode).as_deref() != Some("WaitForFirstConsumer")
    }))
}

fn takes_pods(node: &Node) -> bool {
    let mut conditions = node.status.iter().flat_map(|status| status.conditions.iter().flatten());
    node.spec.as_ref().is_none_or(|spec| spec.unschedulable != Some(true))
        && conditions.any(|found| found.type_ == "Ready" && found.status == "True")
}
