//! Reads the events that say why a pod's volumes cannot be mounted.

use std::{collections::BTreeMap, time::Duration};

use borg_cluster::workloads::mounts::{may_wait_for_volume, mount_failure};
use borg_contract::values::period::after;
use borg_crds::names::MetadataExt;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::{Event, Pod};
use kube::{Api, Client, api::ListParams};
use tracing::debug;

/// Most pods have their volumes by then, and so cost no request.
const USUAL_MOUNT: Duration = Duration::from_secs(10);

#[derive(Clone, Debug, Default)]
pub struct MountFailures(pub BTreeMap<String, String>);

impl MountFailures {
    /// Events only explain a status, so a failure to read them does not fail the reconcile.
    pub async fn read(client: &Client, pods: impl Iterator<Item = &Pod>, now: Timestamp) -> Self {
        let is_late = |pod: &&Pod| {
            may_wait_for_volume(pod)
                && pod.metadata.creation_timestamp.as_ref().is_some_and(|time| after(time.0, USUAL_MOUNT) <= now)
        };
        let mut failures = BTreeMap::new();
        for pod in pods.filter(is_late) {
            let api = Api::<Event>::namespaced(client.clone(), pod.metadata.namespace.as_deref().unwrap_or_default());
            let own = ListParams::default().fields(&format!("involvedObject.uid={},type=Warning", pod.uid_str()));
            match api.list(&own).await {
                Ok(events) => {
                    failures.extend(mount_failure(&events.items).map(|text| (pod.uid_str().to_owned(), text)))
                }
                Err(error) => debug!(%error, "cannot list a pod's events"),
            }
        }
        Self(failures)
    }

    pub fn of(&self, pod: &Pod) -> Option<String> {
        self.0.get(pod.uid_str()).cloned()
    }
}
