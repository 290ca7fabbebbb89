//! What a BorgBackupSchedule backs up. The comments on fields become the descriptions in the CRD.

use borg_contract::job::ChangeDetection;
use k8s_openapi::{
    api::core::v1::{Container, Volume},
    apimachinery::pkg::apis::meta::v1::LabelSelector,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Source {
    /// The name of the PVC to back up, in the schedule's namespace. It is mounted read-only.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(regex(pattern = "^[a-z0-9][-.a-z0-9]*$"), length(max = 253))]
    pub claim_name: Option<String>,

    /// Selects the PVCs to back up by their labels, in the schedule's namespace. An empty selector selects all of them.
    /// The operator creates a child schedule for each PVC, up to 50, and starts them a minute apart.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub claim_selector: Option<LabelSelector>,

    /// Live reads the PVC itself. Clone reads a copy that the storage driver makes for each run.
    /// By default a run reads the PVC itself, and does not count as a backup if a database's files changed meanwhile.
    /// Setting Live accepts that risk.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub method: Option<Method>,

    /// A container that writes the files to back up into /dump. It has the same fields as a container in a pod.
    /// The files are archived only if the container succeeds.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub dump: Option<Container>,

    /// Backs up the objects of the schedule's namespace, as GROUP/KIND/NAME.yaml. Write it as {}.
    /// A run saves the kinds that spec.serviceAccountName may list, and names the others.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub objects: Option<Objects>,

    /// Gives each run a new volume for /dump. Without it, /dump is on the node's disk, and may hold up to 10Gi.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub dump_volume: Option<DumpVolume>,

    /// The volumes that the dump container's volumeMounts refer to, in the same format as in a pod.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(with = "Vec<serde_json::Map<String, serde_json::Value>>")]
    pub volumes: Vec<Volume>,

    /// The paths to back up, relative to the root of the source. Defaults to everything.
    /// The run fails if a path does not exist.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub paths: Vec<String>,

    /// Borg patterns for the files to exclude, relative to the root of the source, such as cache or *.tmp.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub excludes: Vec<String>,

    /// If true, the content of every directory that has a CACHEDIR.TAG file is left out.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub exclude_caches: bool,

    /// Which time tells Borg that a file has changed and must be read again. Defaults to Ctime, which misses no change.
    /// Mtime saves reading every file after Kubernetes has applied an fsGroup, but misses a change that keeps the
    /// file's size, inode and modification time. With the method Clone, Mtime ignores inodes too.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub change_detection: Option<ChangeDetection>,
}

#[derive(Clone, Copy, Debug, Deserialize, JsonSchema, PartialEq, Serialize)]
pub enum Method {
    Live,
    Clone,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct DumpVolume {
    /// The size of the volume, such as 200Gi.
    #[schemars(regex(pattern = "^[1-9][0-9]{0,17}(k|Ki|[MGTP]i?)?$"))]
    pub storage: String,

    /// The StorageClass of the volume. Defaults to the cluster's default StorageClass.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub storage_class_name: Option<String>,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
pub struct Objects {}

impl Source {
    pub fn is_cloned(&self) -> bool {
        self.method == Some(Method::Clone)
    }
}
