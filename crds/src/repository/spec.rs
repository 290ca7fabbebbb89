//! What users declare. The comments on fields become the descriptions in the CRD.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::{
    Affinity, LocalObjectReference, PodSecurityContext, ResourceRequirements, Toleration,
};
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::RepositoryStatus;
use crate::{keys::KeyList, period::GracePeriod, size::Size};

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
    /// The size of the volume, from 128Mi up. It can grow but not shrink.
    pub storage: String,

    /// SSH public keys with full access, one an entry. A bad one is left out and named in the KeysValid condition.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub authorized_keys: Vec<String>,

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

    /// Settings for the server's pod. A change restarts it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pod: Option<PodSettings>,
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
    pub grace_period: Option<GracePeriod>,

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
pub struct PodSettings {
    /// The server container's requests and limits. By default it requests 10m of CPU and 64Mi of memory.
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

    /// Laid over the default, which runs as user and group 1000.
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
        KeyList::parse(&self.authorized_keys)
    }

    pub fn grace_period(&self) -> GracePeriod {
        self.deletion.as_ref().and_then(|deletion| deletion.grace_period.clone()).unwrap_or_default()
    }

    pub fn takes_existing_claim(&self) -> bool {
        self.claim_policy == Some(ClaimPolicy::Existing)
    }
}
