//! Explains why a pod's volume cannot be mounted. Kubernetes reports that only in events.

use borg_contract::values::text::{printable, truncate};
use borg_crds::names::MetadataExt;
use k8s_openapi::api::core::v1::{Event, Pod};

const MAX_EVENT_BYTES: usize = 500;

/// Whether `pod` has a node, but the kubelet has not got as far as its network, which comes after its volumes.
pub fn may_wait_for_volume(pod: &Pod) -> bool {
    let has_node = pod.spec.as_ref().is_some_and(|spec| spec.node_name.is_some());
    let is_waiting =
        pod.status.as_ref().is_some_and(|status| status.phase.as_deref() == Some("Pending") && status.pod_ip.is_none());
    has_node && is_waiting && !pod.is_deleting()
}

/// The most telling failure among a pod's `events`, with what to do about it if that is known.
pub fn mount_failure(events: &[Event]) -> Option<String> {
    let is_about_volume =
        |event: &&Event| matches!(event.reason.as_deref(), Some("FailedMount" | "FailedAttachVolume"));
    let rank = |event: &&Event| {
        // The kubelet repeats this summary, which has no cause in it.
        let is_summary = event.message.as_ref().is_some_and(|text| text.starts_with("Unable to attach or mount"));
        (!is_summary, event.last_timestamp.clone())
    };
    let message = events.iter().filter(is_about_volume).max_by_key(rank)?.message.as_ref()?;
    let shown = truncate(&printable(message), MAX_EVENT_BYTES);
    Some(format!("A volume cannot be mounted: {}.{}", shown.trim_end_matches('.'), advice(message)))
}

/// A sentence that begins with a space, or nothing.
pub fn advice(failure: &str) -> &'static str {
    if failure.contains("device already mounted") {
        " This storage driver lets only one pod at a time mount a volume. With OpenEBS LVM or ZFS, set spec.shared to \
         \"yes\" on the volume's LVMVolume or ZFSVolume. Otherwise back up a dump instead of the PVC."
    } else if failure.contains("Multi-Attach") || failure.contains("Waiting for detach") {
        " The volume is still attached to another node. If that node is switched off, release its volumes with \
         `kubectl taint node NODE node.kubernetes.io/out-of-service=nodeshutdown:NoExecute`."
    } else {
        ""
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn failure(events: &[(&str, &str)]) -> Option<String> {
        let event = |(reason, message): &(&str, &str)| {
            serde_json::from_value(json!({"reason": reason, "message": message})).unwrap()
        };
        mount_failure(&events.iter().map(event).collect::<Vec<_>>())
    }

    #[test]
    fn the_cause_is_shown_rather_than_the_kubelets_summary() {
        let summary = ("FailedMount", "Unable to attach or mount volumes: timed out waiting for the condition");
        let attached = failure(&[("FailedAttachVolume", "Multi-Attach error for volume \"pvc-1\""), summary]).unwrap();
        assert!(attached.contains("\"pvc-1\". The volume is still attached"), "{attached}");
        let unshared = failure(&[("FailedMount", "verifyMount: device already mounted at [/var/lib/kubelet]")]);
        assert!(unshared.unwrap().contains("spec.shared"));
        assert!(failure(&[summary]).unwrap().contains("timed out"));
        assert_eq!(failure(&[("FailedScheduling", "no room")]), None);
    }

    #[test]
    fn a_dead_node_is_recognised_in_the_words_of_every_version() {
        for start in ["Multi-Attach error", "Waiting for detach"] {
            let event = format!("{start} for volume \"pvc-1\" Volume is already exclusively attached to one node");
            assert!(advice(&event).contains("out-of-service"), "{start}");
        }
    }
}
