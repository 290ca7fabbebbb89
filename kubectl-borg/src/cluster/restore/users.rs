//! The pods that use a restore's PVC, and the commands that stop them.

use std::{collections::BTreeMap, time::Duration};

use anyhow::{Result, bail};
use borg_cluster::workloads::placement;
use borg_crds::names::MetadataExt;
use k8s_openapi::api::core::v1::Pod;
use kube::api::ListParams;

use super::Restoration;
use crate::{
    cluster::{Cluster, schedule::jobs::JobSlot, waiting::Waiter},
    terminal::output,
};

/// The workload may have been scaled down just now, and its pod is then deleted within this time.
const SCALING: Duration = Duration::from_secs(2);

impl Restoration {
    /// Waits for the pods that are ending. A pod that waits for the PVC counts, because it would start during the restore.
    pub(super) async fn ensure_no_users(&self, cluster: &Cluster, claim: &str) -> Result<()> {
        let mut waiter = Waiter::new(self.origin.route.deadline());
        while self.path.is_empty() && !self.dry_run {
            let pods = cluster.call(cluster.api::<Pod>().list(&ListParams::default())).await?.items;
            let (ending, staying): (Vec<_>, Vec<_>) =
                placement::all_users_of(claim, &pods).into_iter().partition(|pod| pod.is_deleting());
            if let Some(pod) = staying.first() {
                let cause = format!("The pod {} is using the PVC {claim}.", pod.name_str());
                if waiter.has_lasted(&cause, SCALING) {
                    bail!(
                        "nothing was restored, because the pod {} uses the PVC {claim}, and would see its files change under it. {}",
                        pod.name_str(),
                        advice(&staying, &pods, &|words| cluster.kubectl(words))
                    );
                }
                waiter.pause(&cause).await?;
                continue;
            }
            let Some(pod) = ending.first() else { break };
            waiter.pause(&format!("The pod {} has not ended yet.", pod.name_str())).await?;
        }
        Ok(())
    }

    /// The kubelet applies no fsGroup to a local volume that the lookup's pod still has mounted.
    pub(super) async fn until_unmounted(&self, cluster: &Cluster, slot: &JobSlot<'_>, claim: &str) -> Result<()> {
        let (mut waiter, own) = (
            Waiter::new(self.origin.route.deadline()),
            ListParams::default().labels(&format!("job-name={}", slot.name)),
        );
        let mounts = |pod: &&Pod| placement::volume_for(claim, pod).is_some();
        while let Some(pod) = cluster.call(cluster.api::<Pod>().list(&own)).await?.iter().find(mounts) {
            waiter.pause(&format!("The pod {} has not ended yet.", pod.name_str())).await?;
        }
        Ok(())
    }

    pub(super) async fn warn_of_users(&self, cluster: &Cluster, claim: &str) -> Result<()> {
        let pods = cluster.call(cluster.api::<Pod>().list(&ListParams::default())).await?.items;
        if let Some(pod) = placement::user_of(claim, &pods) {
            output::warning(&format!(
                "the PVC {claim} is in use. The pod {} is using it, and can overwrite restored files or read a mix of \
                 old and new ones. Stop the pod first, or restart it afterwards.",
                pod.name_str()
            ));
        }
        Ok(())
    }
}

/// The kind and the name of what would make the pod again. A Deployment's ReplicaSet has the template's hash in its name.
fn workload(pod: &Pod) -> (&str, &str) {
    let Some(owner) = pod.metadata.owner_references.iter().flatten().find(|owner| owner.controller == Some(true))
    else {
        return ("Pod", pod.name_str());
    };
    let deployment = pod.label("pod-template-hash").and_then(|hash| owner.name.strip_suffix(hash)?.strip_suffix('-'));
    match deployment {
        Some(name) if owner.kind == "ReplicaSet" => ("Deployment", name),
        _ => (&owner.kind, &owner.name),
    }
}

fn advice(users: &[&Pod], all: &[Pod], kubectl: &dyn Fn(&str) -> String) -> String {
    let workloads = BTreeMap::from_iter(users.iter().map(|pod| (workload(pod), pod.name_str())));
    let describe = |((kind, name), pod): ((&str, &str), &str)| {
        let object = format!("{}/{name}", kind.to_lowercase());
        let patch = |json: &str| format!("patch {object} --type merge -p '{json}'");
        let replicas = all
            .iter()
            .filter(|pod| workload(pod) == (kind, name) && !pod.is_deleting() && !placement::has_ended(pod))
            .count();
        let (stop, start) = match kind {
            "Deployment" | "StatefulSet" | "ReplicaSet" | "ReplicationController" => {
                (format!("scale {object} --replicas 0"), format!("scale {object} --replicas {replicas}"))
            }
            "DaemonSet" => {
                let selector = |value| {
                    patch(&format!(
                        r#"{{"spec":{{"template":{{"spec":{{"nodeSelector":{{"borg.kopf.dev/stopped":{value}}}}}}}}}}}"#
                    ))
                };
                (selector(r#""true""#), selector("null"))
            }
            "Job" => (patch(r#"{"spec":{"suspend":true}}"#), patch(r#"{"spec":{"suspend":false}}"#)),
            "Pod" => {
                return format!(
                    "Stop it with `{}`, and apply its manifest again after the restore.",
                    kubectl(&format!("delete pod {pod}"))
                );
            }
            _ => return format!("Stop it through its {kind} {name}, and start it again after the restore."),
        };
        format!("Stop it with `{}`, and after the restore start it with `{}`.", kubectl(&stop), kubectl(&start))
    };
    Vec::from_iter(workloads.into_iter().map(describe)).join(" ")
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn each_workload_is_stopped_in_its_own_way_and_gets_its_replicas_back() {
        let pod = |kind: &str, owner: &str| -> Pod {
            let owners =
                json!([{"apiVersion": "v1", "kind": kind, "name": owner, "uid": "1", "controller": kind != "Node"}]);
            serde_json::from_value(
                json!({"metadata": {"name": "one", "labels": {"pod-template-hash": "5d4"}, "ownerReferences": owners}}),
            )
            .unwrap()
        };
        for (kind, owner, expected) in [
            (
                "ReplicaSet",
                "web-5d4",
                "scale deployment/web --replicas 0`, and after the restore start it with `scale deployment/web --replicas 2`",
            ),
            ("StatefulSet", "db-5d4", "`scale statefulset/db-5d4 --replicas 2`"),
            (
                "DaemonSet",
                "logs",
                r#"'{"spec":{"template":{"spec":{"nodeSelector":{"borg.kopf.dev/stopped":null}}}}}'`"#,
            ),
            ("Job", "import", r#"`patch job/import --type merge -p '{"spec":{"suspend":true}}'`"#),
            ("Cluster", "pg", "through its Cluster pg"),
            ("Node", "a", "`delete pod one`"),
        ] {
            let all = [pod(kind, owner), pod(kind, owner), pod("StatefulSet", "other")];
            let text = advice(&[&all[0]], &all, &str::to_owned);
            assert!(text.contains(expected), "{text}");
        }
    }
}
