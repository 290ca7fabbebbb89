//! When a saved object comes back, and in which form.

use base64::{Engine, engine::general_purpose::STANDARD};
use borg_cluster::workloads::description::lasting;
use borg_contract::job::objects::{list_at, remove_at, text_at};
use borg_crds::names::{PUBLIC_KEY, REHEARSAL, RUN_REQUESTED, SCRATCH, gitops::is_tracking_mark};
use k8s_openapi::DeepMerge;
use serde_json::{Value, json};

use super::saved::Saved;

/// In the order in which they come back.
#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub enum Stage {
    /// Kubernetes deletes a token's Secret whose ServiceAccount is missing.
    Accounts,
    Plain,
    Claims,
    /// These could keep the pods that restore the PVCs from running.
    Policies,
    Workloads,
    /// A parent would create its children without what users have changed in them.
    ChildSchedules,
    Schedules,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    Recovery,
    Rehearsal { starts: bool },
}

impl Saved {
    pub fn stage(&self) -> Stage {
        match self.kind.pair() {
            ("", "ServiceAccount") | ("rbac.authorization.k8s.io", "Role") => Stage::Accounts,
            ("", "Secret" | "ConfigMap" | "Service" | "Endpoints") | ("rbac.authorization.k8s.io", _) => Stage::Plain,
            ("", "PersistentVolumeClaim") => Stage::Claims,
            ("", "LimitRange" | "ResourceQuota") | ("networking.k8s.io", "NetworkPolicy") | ("policy", _) => {
                Stage::Policies
            }
            ("kopf.dev", _) if list_at(&self.json, "/metadata/ownerReferences").is_empty() => Stage::Schedules,
            ("kopf.dev", _) => Stage::ChildSchedules,
            _ => Stage::Workloads,
        }
    }

    /// Nothing in a custom resource shows which PVCs its operator would create.
    pub fn is_custom(&self) -> bool {
        self.kind.group.contains('.') && !self.kind.group.ends_with(".k8s.io")
    }

    pub fn has_replicas(&self) -> bool {
        matches!(
            self.kind.pair(),
            ("apps", "Deployment" | "StatefulSet" | "ReplicaSet") | ("", "ReplicationController")
        )
    }

    /// Whether the cluster makes this object by itself, or it was never meant to last.
    pub fn is_incidental(&self) -> bool {
        let is_of_pod =
            list_at(&self.json, "/metadata/ownerReferences").iter().any(|owner| text_at(owner, "/kind") == "Pod");
        (self.kind.pair() == ("", "ConfigMap") && self.name == "kube-root-ca.crt")
            || (self.is_claim() && (is_of_pod || self.annotation(SCRATCH).is_some()))
    }

    /// Why a rehearsal does without this object.
    pub fn reason_to_leave_out(&self, purpose: Purpose) -> Option<&'static str> {
        let Purpose::Rehearsal { starts } = purpose else { return None };
        match self.kind.pair() {
            ("", "Secret") if text_at(&self.json, "/type").starts_with("helm.sh/") => {
                Some("Helm could change the original through it")
            }
            (
                "",
                "Secret"
                | "ConfigMap"
                | "PersistentVolumeClaim"
                | "ServiceAccount"
                | "Service"
                | "LimitRange"
                | "ResourceQuota",
            ) => None,
            ("networking.k8s.io", "NetworkPolicy") | ("policy" | "autoscaling", _) => None,
            _ if self.has_replicas() => None,
            ("", "Pod") | ("apps", "DaemonSet") => (!starts).then_some("it cannot be created without starting it"),
            ("kopf.dev", _) => Some("a rehearsal makes no backups"),
            _ => Some("it could act outside the namespace"),
        }
    }

    /// What to send to the API server. Owners and field managers follow once everything is back.
    pub fn manifest(&self, namespace: &str, purpose: Purpose) -> Value {
        let mut json = self.json.clone();

        remove_at(&mut json, "", &["status"]);
        if let Some(metadata) = json.get_mut("metadata").and_then(Value::as_object_mut) {
            metadata.retain(|field, _| ["name", "labels", "annotations"].contains(&field.as_str()));
            metadata.insert("namespace".to_owned(), namespace.into());
        }
        match self.kind.pair() {
            ("", "Service") if text_at(&json, "/spec/clusterIP") != "None" => {
                remove_at(&mut json, "/spec", &["clusterIP", "clusterIPs", "ipFamilies"])
            }
            ("", "Secret") if text_at(&json, "/type") == "kubernetes.io/service-account-token" => {
                remove_at(&mut json, "", &["data"]);
                remove_at(&mut json, "/metadata/annotations", &["kubernetes.io/service-account.uid"]);
            }
            ("", "Pod") => remove_at(
                &mut json,
                "/spec",
                &["nodeName", "priority", "preemptionPolicy", "overhead", "ephemeralContainers"],
            ),
            ("", "PersistentVolumeClaim") => {
                if self.annotation("pv.kubernetes.io/bound-by-controller").is_some() || purpose != Purpose::Recovery {
                    remove_at(&mut json, "/spec", &["volumeName"]);
                }
                let annotations =
                    lasting(serde_json::from_value(json!(json.pointer("/metadata/annotations"))).unwrap_or_default());
                retain_marks(&mut json, "annotations", |name, _| annotations.contains_key(name));
            }
            ("batch", "Job") if json.pointer("/spec/manualSelector") != Some(&json!(true)) => {
                remove_at(&mut json, "/spec", &["selector"]);
                for labels in ["/metadata/labels", "/spec/template/metadata/labels"] {
                    remove_at(&mut json, labels, &["controller-uid", "batch.kubernetes.io/controller-uid"]);
                }
            }
            ("kopf.dev", _) => remove_at(&mut json, "/metadata/annotations", &[PUBLIC_KEY, RUN_REQUESTED]),
            _ => {}
        }
        if let Purpose::Rehearsal { starts } = purpose {
            self.confine(&mut json, starts);
        }
        json
    }

    fn confine(&self, json: &mut Value, starts: bool) {
        // Argo CD, Flux and Helm would take the copy for the original.
        for field in ["labels", "annotations"] {
            retain_marks(json, field, |name, value| !is_tracking_mark(name, value));
        }
        if self.has_replicas() && !starts {
            json.merge_from(json!({"metadata": {"annotations": {REHEARSAL: "stopped"}}, "spec": {"replicas": 0}}));
        }
        if self.kind.pair() == ("", "Service") {
            // An annotation can ask for a host name.
            retain_marks(json, "annotations", |_, _| false);
            without_node_ports(json);
            let of_balancer =
                ["loadBalancerIP", "loadBalancerClass", "loadBalancerSourceRanges", "allocateLoadBalancerNodePorts"];
            remove_at(json, "/spec", &[of_balancer.as_slice(), &["externalIPs", "externalTrafficPolicy"]].concat());
            if text_at(json, "/spec/type") != "ExternalName" {
                json.merge_from(json!({"spec": {"type": "ClusterIP"}}));
            }
        }
    }

    /// The API server's message, unless it may quote a value of this Secret.
    pub fn safe_to_show<'a>(&self, message: &'a str) -> &'a str {
        if self.kind.pair() != ("", "Secret") {
            return message;
        }
        let fields = ["data", "stringData"].into_iter().filter_map(|field| self.json.get(field)?.as_object());
        let stored = fields.flatten().filter_map(|(_, value)| value.as_str());
        let mut values =
            stored.flat_map(|value| [value.as_bytes().to_vec(), STANDARD.decode(value).unwrap_or_default()]);
        let is_quoted = |value: Vec<u8>| {
            let length = value.len().clamp(1, 6);
            value.windows(length).any(|part| message.as_bytes().windows(length).any(|found| found == part))
        };
        if values.any(is_quoted) {
            "the API server has refused it, with a message that may quote the Secret"
        } else {
            message
        }
    }
}

pub fn without_node_ports(service: &mut Value) {
    remove_at(service, "/spec", &["healthCheckNodePort"]);
    for port in service.pointer_mut("/spec/ports").and_then(Value::as_array_mut).into_iter().flatten() {
        remove_at(port, "", &["nodePort"]);
    }
}

fn retain_marks(json: &mut Value, field: &str, keeps: impl Fn(&str, &str) -> bool) {
    if let Some(marks) = json.pointer_mut(&format!("/metadata/{field}")).and_then(Value::as_object_mut) {
        marks.retain(|name, value| keeps(name, value.as_str().unwrap_or_default()));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const REHEARSAL_AT_REST: Purpose = Purpose::Rehearsal { starts: false };

    fn saved(api_version: &str, kind: &str, rest: Value) -> Saved {
        let mut json = json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": "a", "namespace": "shop"}});
        json.merge_from(rest);
        Saved::of(json)
    }

    #[test]
    fn nothing_of_the_former_cluster_is_sent() {
        let metadata =
            json!({"finalizers": ["x"], "ownerReferences": [{}], "generateName": "b", "labels": {"app": "a"}});
        let service = saved(
            "v1",
            "Service",
            json!({"metadata": metadata, "spec": {"clusterIP": "10.0.0.1", "ports": [{"nodePort": 30000}]}}),
        );
        let expected = saved(
            "v1",
            "Service",
            json!({"metadata": {"labels": {"app": "a"}}, "spec": {"ports": [{"nodePort": 30000}]}}),
        );
        assert_eq!(service.manifest("shop", Purpose::Recovery), expected.json);
        let headless = saved("v1", "Service", json!({"spec": {"clusterIP": "None"}}));
        assert_eq!(headless.manifest("shop", Purpose::Recovery), headless.json);
    }

    #[test]
    fn a_rehearsal_takes_nothing_from_the_original_and_starts_nothing() {
        let spec =
            json!({"type": "LoadBalancer", "externalIPs": ["192.0.2.1"], "ports": [{"port": 80, "nodePort": 30000}]});
        let service =
            saved("v1", "Service", json!({"metadata": {"annotations": {"dns.example/name": "shop"}}, "spec": spec}));
        let service = service.manifest("copy", REHEARSAL_AT_REST);
        assert_eq!(service["spec"], json!({"type": "ClusterIP", "ports": [{"port": 80}]}));
        assert_eq!(service["metadata"], json!({"name": "a", "namespace": "copy", "annotations": {}}));
        assert_eq!(
            saved("apps/v1", "Deployment", json!({})).manifest("copy", REHEARSAL_AT_REST)["spec"]["replicas"],
            0
        );
        for (version, kind) in [
            ("networking.k8s.io/v1", "Ingress"),
            ("batch/v1", "CronJob"),
            ("apps/v1", "DaemonSet"),
            ("v1", "Pod"),
            ("db.example/v1", "Database"),
        ] {
            assert!(saved(version, kind, json!({})).reason_to_leave_out(REHEARSAL_AT_REST).is_some(), "{kind}");
        }
    }

    #[test]
    fn no_message_quotes_a_secret() {
        let secret = saved("v1", "Secret", json!({"data": {"key": "aHVudGVyMgpzZWNvbmQ="}}));
        assert_eq!(secret.safe_to_show("exceeded quota"), "exceeded quota");
        for message in ["\"hunter2\\nsecond\" is weak", "invalid: aHVudGVyMgpz…"] {
            assert_ne!(secret.safe_to_show(message), message);
        }
    }
}
