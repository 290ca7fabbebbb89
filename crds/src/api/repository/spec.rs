//! What users declare. The comments on fields become the descriptions in the CRD.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::{
    Affinity, LocalObjectReference, PodSecurityContext, ResourceRequirements, Toleration,
};
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::RepositoryStatus;
use crate::values::{
    keys::{Access, Grant, Key, KeyError, KeyList},
    period::{Period, parse_time},
    size::Size,
};

/// The size, keys and placement of a repository.
#[derive(Clone, CustomResource, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[kube(
    group = "kopf.dev",
    version = "v1",
    kind = "BorgBackupRepository",
    namespaced,
    shortname = "borgrepo",
    category = "borg",
    status = "RepositoryStatus",
    doc = "A volume, and an ssh server that allows only `borg serve` on it."
)]
#[serde(rename_all = "camelCase")]
pub struct RepositorySpec {
    /// The size of the volume, from 128Mi to 1Ei, which is also the quota. It can grow but not shrink.
    pub storage: String,

    /// SSH public keys with full access, one an entry. A bad one is left out and named in the KeysValid condition.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub authorized_keys: Vec<String>,

    /// Keys that are append-only or expire. A key that is listed twice gets the narrower access and the earlier expiry.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub restricted_keys: Vec<RestrictedKey>,

    /// How long the repository may go without a client's write before the Stale condition is true, such as 36h.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stale_after: Option<Period>,

    /// The server's image, which must hold borg-server. The operator has a default.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub image: Option<String>,

    /// The class of the volume, if not the cluster's default. It counts only when the claim is created.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub storage_class_name: Option<String>,

    /// Create (the default) makes a new claim. Existing waits for a claim of the same name and takes it over.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub claim_policy: Option<ClaimPolicy>,

    /// What happens when this resource is deleted.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub deletion: Option<DeletionPolicy>,

    /// The namespaces whose schedules and restores may use it, besides its own. Their keys are append-only.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub allowed_namespaces: Vec<String>,

    /// A second Service, for clients outside the cluster.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub service: Option<ServiceSettings>,

    /// Settings for the server's pod. A change restarts it once no client is connected.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pod: Option<PodSettings>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema, PartialEq, Serialize)]
pub struct RestrictedKey {
    /// An SSH public key.
    pub key: String,

    /// Full (the default), or AppendOnly: whatever the key deletes stays on the volume and can be rolled back.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub access: Option<Access>,

    /// When the key stops working and its sessions end, as in 2027-06-01T00:00:00Z. A bare date means its start in UTC.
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
    /// How long the data is kept after the deletion or a later write: 30d by default, or Never to purge only by hand.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub grace_period: Option<Period>,

    /// Hold keeps this resource as Terminating until the purge. Remove lets it go at once.
    /// The default is Hold, but Remove under Argo CD, Flux or Helm.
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
    /// LoadBalancer or NodePort. With ClusterIP there is no second Service.
    pub r#type: ServiceType,

    /// The load balancer's port. The default is 2222, since port 22 can be the nodes' own ssh.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = 65535))]
    pub external_port: Option<i32>,

    /// The port on every node, if Kubernetes is not to choose it.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = 65535))]
    pub node_port: Option<i32>,

    /// The name or address that clients are told to use, if not the load balancer's or the node's.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(regex(pattern = "^[A-Za-z0-9:][-A-Za-z0-9.:]*$"), length(max = 253))]
    pub external_host: Option<String>,

    /// The networks that the load balancer admits, such as 192.0.2.0/24.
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
    /// The container's requests and limits. By default it requests 10m of CPU and 64Mi of memory, and has no limits.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub resources: Option<ResourceRequirements>,

    /// As in a pod.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub node_selector: Option<BTreeMap<String, String>>,

    /// As in a pod.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tolerations: Option<Vec<Toleration>>,

    /// As in a pod.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub affinity: Option<Affinity>,

    /// As in a pod.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub image_pull_secrets: Option<Vec<LocalObjectReference>>,

    /// As in a pod.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub priority_class_name: Option<String>,

    /// Laid over the default, which runs as user and group 1000, or as those that OpenShift assigns.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub security_context: Option<PodSecurityContext>,

    /// More labels for the pod. The operator's own take precedence.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub labels: Option<BTreeMap<String, String>>,

    /// Annotations for the pod.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub annotations: Option<BTreeMap<String, String>>,
}

impl RepositorySpec {
    /// `None` only for a spec that got past the CRD's rules.
    pub fn size(&self) -> Option<Size> {
        Size::from_quantity(&self.storage)
    }

    pub fn keys(&self) -> KeyList {
        KeyList::parse(&self.authorized_keys, &self.restricted_keys)
    }

    /// The key of every entry, as it is written.
    pub fn key_entries(&self) -> impl Iterator<Item = &String> {
        self.authorized_keys.iter().chain(self.restricted_keys.iter().map(|entry| &entry.key))
    }

    pub fn remove_key_entries(&mut self, is_doomed: impl Fn(&str) -> bool) {
        self.authorized_keys.retain(|key| !is_doomed(key));
        self.restricted_keys.retain(|entry| !is_doomed(&entry.key));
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

    /// The settings of the second Service, if there is to be one.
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

impl RestrictedKey {
    pub fn grant(&self) -> Result<Grant, KeyError> {
        let key = Key::from_entry(&self.key)?;
        let expires = self.expires.as_deref().map(|text| parse_time(text).ok_or(KeyError::Expiry)).transpose()?;
        Ok(Grant { key, access: self.access.unwrap_or(Access::Full), expires })
    }
}

impl KeyList {
    pub fn parse(authorized: &[String], restricted: &[RestrictedKey]) -> Self {
        let mut list = Self::default();
        for (index, entry) in authorized.iter().enumerate() {
            list.take("authorizedKeys", index, entry, Key::from_entry(entry).map(Grant::full));
        }
        let mut barred = Vec::new();
        for (index, entry) in restricted.iter().enumerate() {
            let grant = entry.grant();
            // A restriction that cannot be read must not leave the key with the full access of another entry.
            barred.extend(Key::from_entry(&entry.key).ok().filter(|_| grant.is_err()));
            list.take("restrictedKeys", index, &entry.key, grant);
        }
        list.valid.retain(|grant| !barred.iter().any(|key| key.is_same(&grant.key)));
        list
    }
}
