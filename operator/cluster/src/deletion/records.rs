//! The records that are stored as JSON in annotations on PVCs and PVs, so that they stay with the data.
//!
//! Each record is stamped with the uid of the object that it was written on. A different uid reveals a restored copy.

use std::collections::BTreeMap;

use borg_contract::{names::RepositoryId, values::keys::holds_private_key};
use borg_crds::{
    names::{FINALIZER, MetadataExt, gitops, metadata_of},
    repository::{RepositorySpec, StoredRepository},
};
use jiff::Timestamp;
use kube::core::{ObjectMeta, Resource};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::json;

/// An object's annotations are limited to 256 KiB in total. The rest is left for other records and tools.
const MAX_SAVED_BYTES: usize = 224 << 10;

#[derive(Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
struct Stamped<T> {
    written_on: String,
    #[serde(flatten)]
    record: T,
}

/// A value that is stored in an annotation. A record that cannot be parsed counts as absent.
pub trait Record: DeserializeOwned + Serialize {
    const ANNOTATION: &str;

    /// The record, if it was written on this object and not copied from another.
    fn original(object: &impl Resource) -> Option<Self> {
        stamped(object).filter(|stamped| stamped.written_on == object.uid_str()).map(|stamped| stamped.record)
    }

    /// The record, even if it came with a restored copy.
    fn any(object: &impl Resource) -> Option<Self> {
        stamped(object).map(|stamped| stamped.record)
    }

    fn is_copied(object: &impl Resource) -> bool {
        stamped::<Self>(object).is_some_and(|stamped| stamped.written_on != object.uid_str())
    }

    fn write(&self, object: &mut impl Resource) {
        let stamped = Stamped { written_on: object.uid_str().to_owned(), record: self };
        object.annotate(Self::ANNOTATION, json!(stamped).to_string());
    }

    fn erase(object: &mut impl Resource) {
        object.remove_annotation(Self::ANNOTATION);
    }
}

fn stamped<T: Record>(object: &impl Resource) -> Option<Stamped<T>> {
    serde_json::from_str(object.annotation(T::ANNOTATION)?).ok()
}

/// The state of a repository's deletion. A record on a restored copy is ignored.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
#[serde(tag = "state", rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum Deletion {
    Scheduled(Deadline),
    /// `undelete` has started. The named resource may still be Terminating, but does not get a new deadline.
    Cancelled {
        resource_uid: String,
    },
    /// The data stays until somebody purges it.
    Kept {
        resource_uid: String,
    },
    /// This state is final. `requested` is true for `kubectl borg purge`, and false when the grace period ran out.
    Purging {
        requested: bool,
    },
}

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Deadline {
    pub resource_uid: String,
    pub deleted_at: Timestamp,
    pub purge_at: Timestamp,
    /// The deadline was found overdue and was postponed. This happens only once.
    #[serde(default)]
    pub postponed: bool,
    /// Only on a PV: the deadline is paused, because a PVC or a live resource is using or waiting for the PV.
    #[serde(default)]
    pub suspended: bool,
}

impl Record for Deletion {
    const ANNOTATION: &str = "borg.kopf.dev/deletion";
}

impl Deletion {
    /// Whether this record already covers the deletion of `resource`.
    pub fn concerns(&self, resource: &StoredRepository) -> bool {
        match self {
            Self::Scheduled(Deadline { resource_uid, .. })
            | Self::Cancelled { resource_uid }
            | Self::Kept { resource_uid } => resource_uid == resource.uid_str(),
            Self::Purging { .. } => true,
        }
    }
}

/// A PV's reclaim policy before it was set to `Retain`. It is stored only on the PV, where tenants cannot edit it.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Protection {
    pub reclaim_policy: String,
}

impl Record for Protection {
    const ANNOTATION: &str = "borg.kopf.dev/protection";
}

/// The namespace that may get a PV back without permissions on PVs. A later namespace with the same name may not.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct HomeNamespace {
    pub namespace_uid: String,
}

impl Record for HomeNamespace {
    const ANNOTATION: &str = "borg.kopf.dev/home";
}

/// The data needed to recreate a BorgBackupRepository. Its name and namespace are never taken from this record.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct SavedResource {
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub labels: BTreeMap<String, String>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub annotations: BTreeMap<String, String>,
    pub spec: RepositorySpec,
}

impl Record for SavedResource {
    const ANNOTATION: &str = "borg.kopf.dev/saved";
}

impl SavedResource {
    /// What to save of `resource`, or why it cannot be saved.
    pub fn of(resource: &StoredRepository) -> Result<Self, String> {
        let mut spec = resource.spec()?.clone();
        // A private key pasted by mistake must not be copied to the PVC and the cluster-scoped PV.
        spec.remove_key_entries(holds_private_key);
        let saved =
            Self { labels: own(&resource.metadata.labels), annotations: own(&resource.metadata.annotations), spec };
        if json!(saved).to_string().len() > MAX_SAVED_BYTES {
            return Err(format!("the spec, labels and annotations exceed {} KiB", MAX_SAVED_BYTES / 1024));
        }
        Ok(saved)
    }

    /// The resource to create. It has the finalizer from the start, so that no deletion goes unrecorded.
    pub fn revive(self, repository: &RepositoryId) -> StoredRepository {
        let metadata = ObjectMeta {
            labels: Some(self.labels),
            annotations: Some(self.annotations),
            finalizers: Some(vec![FINALIZER.to_owned()]),
            ..metadata_of(repository)
        };
        StoredRepository::new(metadata, self.spec)
    }
}

/// The labels or annotations that are the user's own.
fn own(marks: &Option<BTreeMap<String, String>>) -> BTreeMap<String, String> {
    let is_bookkeeping = |name: &str| {
        ["borg.kopf.dev/", "kopf.zalando.org/", "kubectl.kubernetes.io/"].iter().any(|p| name.starts_with(p))
    };
    let mut marks = marks.clone().unwrap_or_default();
    marks.retain(|name, value| !is_bookkeeping(name) && !gitops::is_tracking_mark(name, value));
    marks
}
