//! The spec of a BorgBackupRepository. The comments on fields become the descriptions in the CRD.

use std::collections::BTreeMap;

use borg_contract::{
    offsite::OffsiteSpec,
    safeguards::Safeguards,
    values::{
        keys::{Access, Grant, Key, KeyError, KeyList},
        period::{Period, parse_time},
        size::Size,
    },
};
use k8s_openapi::{
    api::core::v1::{Affinity, LocalObjectReference, PodSecurityContext, ResourceRequirements, Toleration},
    apimachinery::pkg::api::resource::Quantity,
};
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::RepositoryStatus;

/// The size of the repository, the SSH keys that may use it, and the settings of its server.
#[derive(Clone, CustomResource, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[kube(
    group = "kopf.dev",
    version = "v1",
    kind = "BorgBackupRepository",
    namespaced,
    shortname = "borgrepo",
    category = "borg",
    status = "RepositoryStatus",
    doc = "A BorgBackup repository, stored on a PersistentVolumeClaim and served over SSH with only `borg serve`."
)]
#[serde(rename_all = "camelCase")]
pub struct RepositorySpec {
    /// The size of the repository's PersistentVolumeClaim (PVC), from 128Mi to 1Ei.
    /// This is also the repository's quota. You can increase it, but not decrease it.
    pub storage: String,

    /// SSH public keys that have full access, one key per entry.
    /// An invalid entry is ignored and reported in the KeysValid condition.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub authorized_keys: Vec<String>,

    /// SSH public keys that are append-only or that expire.
    /// A key that is listed twice gets the more restricted access and the earlier expiry.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub restricted_keys: Vec<RestrictedKey>,

    /// The Stale condition becomes true if no client has written to the repository for this long, such as 36h.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stale_after: Option<Period>,

    /// How often the server reads every segment in the background to find damage, and reads the off-site copy back.
    /// Defaults to 30d. Never turns it off.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub verify_every: Option<Period>,

    /// For how long `kubectl borg rollback` can undo anything that any client has done, such as 7d.
    /// Every client is then append-only, and the server compacts once in each such period.
    /// By default, what clients delete and compact is kept for 7 days, unless a backup needs its space. Never turns that off.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub undo_window: Option<Period>,

    /// The container image of the server, which must contain borg-server. Defaults to the operator's setting.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub image: Option<String>,

    /// The StorageClass of the PVC. Defaults to the cluster's default StorageClass.
    /// Changing it has no effect once the PVC exists.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub storage_class_name: Option<String>,

    /// Where the PVC comes from. Create (the default) creates a new PVC.
    /// Existing waits for a PVC with the same name as the repository, and adopts it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub claim_policy: Option<ClaimPolicy>,

    /// What happens when this BorgBackupRepository is deleted.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub deletion: Option<DeletionPolicy>,

    /// Other namespaces whose schedules and restores may use this repository. They get append-only access.
    /// The repository's own namespace is always allowed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub allowed_namespaces: Vec<String>,

    /// A copy of the repository in an S3 bucket, which is brought up to date after each commit.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub offsite: Option<OffsiteSpec>,

    /// Settings for an additional Service that lets clients outside the cluster connect.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub service: Option<ServiceSettings>,

    /// Settings for the server's pod. After a change, the pod restarts as soon as no client is connected.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pod: Option<PodSettings>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema, PartialEq, Serialize)]
pub struct RestrictedKey {
    /// An SSH public key.
    pub key: String,

    /// Full (the default) or AppendOnly.
    /// Data that an append-only key deletes stays on the volume, and a rollback can bring it back.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub access: Option<Access>,

    /// When the key stops working and its open sessions are closed, such as 2027-06-01T00:00:00Z.
    /// A date without a time means 00:00 UTC on that day.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub expires: Option<String>,
}

#[derive(Clone, Copy, Debug, Deserialize, JsonSchema, PartialEq, Serialize)]
pub enum ClaimPolicy {
    Create,
    Existing,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct DeletionPolicy {
    /// How long the data is kept after the deletion before it is purged (erased permanently). Defaults to 30d.
    /// A write to the repository restarts the period. With Never, only `kubectl borg purge` erases the data.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub grace_period: Option<Period>,

    /// What happens to the BorgBackupRepository object during the grace period. The data is kept either way.
    /// Hold keeps the object in Terminating until the purge. Remove lets Kubernetes remove it immediately.
    /// Defaults to Hold, or to Remove if Argo CD, Flux or Helm manages the object.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub resource: Option<ResourcePolicy>,
}

#[derive(Clone, Copy, Debug, Deserialize, JsonSchema, PartialEq, Serialize)]
pub enum ResourcePolicy {
    Hold,
    Remove,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ServiceSettings {
    /// LoadBalancer or NodePort. With ClusterIP, no additional Service is created.
    pub r#type: ServiceType,

    /// The port of the load balancer. Defaults to 2222, because the nodes may use port 22 for their own SSH server.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = 65535))]
    pub external_port: Option<i32>,

    /// The port to open on every node. By default, Kubernetes chooses one, and with loadBalancerSourceRanges there is none.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = 65535))]
    pub node_port: Option<i32>,

    /// The host name or IP address that clients are told to connect to.
    /// Defaults to the address of the load balancer or of the node.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(regex(pattern = "^[A-Za-z0-9:][-A-Za-z0-9.:]*$"), length(max = 253))]
    pub external_host: Option<String>,

    /// The client networks that may connect through the load balancer, such as 192.0.2.0/24.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub load_balancer_source_ranges: Option<Vec<String>>,

    /// Annotations for the Service.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub annotations: Option<BTreeMap<String, String>>,
}

#[derive(Clone, Copy, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
pub enum ServiceType {
    #[default]
    ClusterIP,
    NodePort,
    LoadBalancer,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct PodSettings {
    /// The resource requests and limits of each container. Defaults to requests of 10m CPU and 64Mi memory, and no limits.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub resources: Option<ResourceRequirements>,

    /// The node labels that the pod requires, as in a pod's spec.nodeSelector.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub node_selector: Option<BTreeMap<String, String>>,

    /// The taints that the pod tolerates, as in a pod's spec.tolerations.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tolerations: Option<Vec<Toleration>>,

    /// The pod's scheduling constraints, as in a pod's spec.affinity.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub affinity: Option<Affinity>,

    /// The Secrets for pulling the pod's images, as in a pod's spec.imagePullSecrets.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub image_pull_secrets: Option<Vec<LocalObjectReference>>,

    /// The name of the pod's PriorityClass, as in a pod's spec.priorityClassName.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub priority_class_name: Option<String>,

    /// The pod's security context. The fields that you set override the defaults.
    /// By default, the pod runs as user and group 1000, or as the user and group that OpenShift assigns.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub security_context: Option<PodSecurityContext>,

    /// Additional labels for the pod. They cannot override the labels that the operator sets.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub labels: Option<BTreeMap<String, String>>,

    /// Annotations for the pod.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub annotations: Option<BTreeMap<String, String>>,
}

impl RepositorySpec {
    /// `None` if the spec sets nothing.
    pub fn safeguards(&self) -> Option<Safeguards> {
        let (verify_every, undo_window) = (self.verify_every.clone(), self.undo_window.clone());
        (verify_every.is_some() || undo_window.is_some()).then_some(Safeguards {
            version: 1,
            verify_every,
            undo_window,
        })
    }

    /// Returns `None` only for a spec that bypassed the CRD's validation rules.
    pub fn size(&self) -> Option<Size> {
        Size::from_quantity(&self.storage)
    }

    pub fn image_or<'a>(&'a self, default: &'a str) -> &'a str {
        self.image.as_deref().filter(|image| !image.is_empty()).unwrap_or(default)
    }

    pub fn keys(&self) -> KeyList {
        key_list(&self.authorized_keys, &self.restricted_keys)
    }

    /// The unparsed key text of every entry in both lists.
    pub fn key_entries(&self) -> impl Iterator<Item = &String> {
        self.authorized_keys.iter().chain(self.restricted_keys.iter().map(|entry| &entry.key))
    }

    pub fn remove_key_entries(&mut self, should_remove: impl Fn(&str) -> bool) {
        self.authorized_keys.retain(|key| !should_remove(key));
        self.restricted_keys.retain(|entry| !should_remove(&entry.key));
    }

    pub fn add_key_entry(&mut self, grant: &Grant) {
        let key = grant.key.to_string();
        if grant.is_restricted() {
            let expires = grant.expires.map(|time| time.to_string());
            self.restricted_keys.push(RestrictedKey { key, access: Some(grant.access), expires });
        } else {
            self.authorized_keys.push(key);
        }
    }

    /// The settings of the external Service, if the spec asks for one.
    pub fn exposure(&self) -> Option<&ServiceSettings> {
        self.service.as_ref().filter(|service| service.r#type != ServiceType::ClusterIP)
    }

    pub fn grace_period(&self) -> Period {
        self.deletion.as_ref().and_then(|deletion| deletion.grace_period.clone()).unwrap_or_else(Period::default_grace)
    }

    pub fn takes_existing_claim(&self) -> bool {
        self.claim_policy == Some(ClaimPolicy::Existing)
    }
}

impl PodSettings {
    pub fn resources_or_default(&self) -> ResourceRequirements {
        let requests =
            [("cpu", "10m"), ("memory", "64Mi")].map(|(name, amount)| (name.into(), Quantity(amount.into())));
        self.resources.clone().unwrap_or(ResourceRequirements { requests: Some(requests.into()), ..Default::default() })
    }
}

impl RestrictedKey {
    pub fn grant(&self) -> Result<Grant, KeyError> {
        let key = Key::from_entry(&self.key)?;
        let expires = self.expires.as_deref().map(|text| parse_time(text).ok_or(KeyError::Expiry)).transpose()?;
        Ok(Grant { key, access: self.access.unwrap_or(Access::Full), expires })
    }
}

pub fn key_list(authorized: &[String], restricted: &[RestrictedKey]) -> KeyList {
    let mut list = KeyList::default();
    for (index, entry) in authorized.iter().enumerate() {
        list.take("authorizedKeys", index, entry, Key::from_entry(entry).map(Grant::full));
    }
    let mut barred = Vec::new();
    for (index, entry) in restricted.iter().enumerate() {
        let grant = entry.grant();
        // If a restricted entry is invalid, the same key must not get full access through another entry.
        if grant.is_err() {
            barred.extend(Key::from_entry(&entry.key).ok());
        }
        list.take("restrictedKeys", index, &entry.key, grant);
    }
    list.valid.retain(|grant| !barred.iter().any(|key| key.is_same(&grant.key)));
    list
}
