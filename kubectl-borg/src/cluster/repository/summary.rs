//! A repository as `list` and `status` show it. Its JSON form is a public interface.

use borg_cluster::{
    deletion::{
        ListingEntry,
        records::{Record, SavedResource},
    },
    plan::RepositoryObjects,
    workloads::claims::{capacity, storage_class, volume_name},
};
use borg_contract::{offsite::Protection, reason::Reason, values::keys::KeyList};
use borg_crds::{
    names::MetadataExt,
    repository::{Endpoint, ScheduleKey, State, condition},
};
use jiff::Timestamp;
use kube::Resource;
use serde::Serialize;

use super::host_key;
use crate::terminal::output::{UNKNOWN, ago};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Summary {
    pub namespace: String,
    pub name: String,
    pub state: State,
    pub url: String,
    pub storage: Option<String>,
    pub capacity: Option<String>,
    pub storage_class_name: Option<String>,
    pub volume_name: Option<String>,
    pub used_bytes: Option<i64>,
    /// `used_bytes` in human-readable form, with the percentage that is used.
    #[serde(skip)]
    pub used: Option<String>,
    pub last_write: Option<Timestamp>,
    /// `None` while the server cannot be reached.
    pub stale: Option<bool>,
    /// `None` while the server cannot be reached.
    pub full: Option<bool>,
    /// False while damage is known, and `None` before the first check.
    pub verified: Option<bool>,
    /// Whether the only known problem is that the server has lost its history.
    #[serde(skip)]
    pub is_history_lost: bool,
    #[serde(skip)]
    pub is_server_too_old: bool,
    /// The URL of the off-site copy.
    pub offsite_url: Option<String>,
    /// The condition `Offsite`. `None` before the first checkpoint, and while the server cannot be reached.
    pub offsite: Option<bool>,
    pub last_checkpoint_time: Option<Timestamp>,
    pub offsite_protection: Option<Protection>,
    pub external: Option<Endpoint>,
    pub key_count: usize,
    pub host_key: Option<String>,
    pub grace_period: Option<String>,
    pub purge_at: Option<Timestamp>,
    pub created_at: Option<Timestamp>,
}

impl Summary {
    /// One summary for the repository, then one for each additional retained PersistentVolume.
    pub fn all(objects: &RepositoryObjects) -> Vec<Self> {
        ListingEntry::all(objects).iter().map(|standing| Self::new(objects, standing)).collect()
    }

    /// The state, followed by any problem that the user must not miss, as in `Ready (full)`.
    pub fn describe_state(&self) -> String {
        let damage = if self.is_history_lost { "history lost" } else { "damaged" };
        let notes = [
            (self.verified == Some(false)).then_some(damage),
            self.is_server_too_old.then_some("server too old"),
            (self.full == Some(true)).then_some("full"),
            (self.offsite == Some(false)).then_some("off-site failing"),
        ];
        let notes: Vec<&str> = notes.into_iter().flatten().collect();
        if notes.is_empty() { self.state.to_string() } else { format!("{} ({})", self.state, notes.join(", ")) }
    }

    /// The off-site copy in a word or two, for a table.
    pub fn describe_offsite(&self) -> String {
        let state = match (&self.offsite_url, self.offsite, self.last_checkpoint_time) {
            (None, ..) => "<none>".to_owned(),
            (_, Some(false), _) => "failing".to_owned(),
            (_, Some(true), Some(time)) => format!("copied {}", ago(time)),
            _ => if self.used.is_some() { "no copy yet" } else { UNKNOWN }.to_owned(),
        };
        self.offsite_protection.map_or(state.clone(), |protection| format!("{state}, {}", protection.summary()))
    }

    fn new(objects: &RepositoryObjects, standing: &ListingEntry<'_>) -> Self {
        let is_own = standing.volume.is_none();
        let claim = if is_own { objects.own_claim() } else { None };
        let resource = if is_own { objects.resource.as_ref() } else { None };
        let volume = standing.volume.or_else(|| if claim.is_none() { objects.retained_volume(None) } else { None });
        let spec = standing.volume.map_or_else(|| objects.declared(), SavedResource::any).map(|saved| saved.spec);
        let oldest = [resource.map(Resource::meta), claim.map(Resource::meta), volume.map(Resource::meta)];
        let volume_class = || volume?.spec.as_ref()?.storage_class_name.as_deref();
        let status = resource.and_then(|resource| resource.status()).cloned().unwrap_or_default();
        Self {
            stale: status.truth_of(condition::STALE),
            full: status.truth_of(condition::FULL),
            verified: status.truth_of(condition::VERIFIED),
            is_history_lost: status.damage().is_some_and(|damage| damage.reason == Reason::HistoryLost),
            is_server_too_old: status.outdated_image.is_some(),
            offsite_url: spec.as_ref().and_then(|spec| Some(spec.offsite.as_ref()?.url.clone())),
            offsite: status.truth_of(condition::OFFSITE),
            last_checkpoint_time: status.offsite.as_ref().and_then(|offsite| offsite.last_checkpoint_time),
            offsite_protection: status.offsite.as_ref().and_then(|offsite| offsite.protection),
            used_bytes: status.used_bytes,
            used: status.used,
            last_write: status.last_write,
            external: status.external,
            namespace: objects.id.namespace.clone(),
            name: objects.id.name.clone(),
            state: standing.state,
            url: objects.id.url(),
            storage: spec.as_ref().map(|spec| spec.storage.clone()),
            capacity: claim.and_then(capacity).map(|size| size.to_string()),
            storage_class_name: claim.and_then(storage_class).or_else(volume_class).map(str::to_owned),
            volume_name: claim.and_then(volume_name).or(volume.map(MetadataExt::name_str)).map(str::to_owned),
            key_count: spec.as_ref().map_or(0, |spec| spec.keys().valid.len()),
            host_key: if is_own { host_key(objects).map(str::to_owned) } else { None },
            grace_period: spec.as_ref().map(|spec| spec.grace_period().to_string()),
            purge_at: standing.purge_at,
            created_at: oldest.into_iter().filter_map(|metadata| Some(metadata?.creation_timestamp.as_ref()?.0)).min(),
        }
    }
}

/// Every key with access: those of the spec, and those of schedules.
pub fn all_keys(objects: &RepositoryObjects) -> KeyList {
    let mut keys = objects.declared_keys();
    let status = objects.resource.as_ref().and_then(|resource| resource.status());
    keys.valid.extend(status.iter().flat_map(|status| &status.schedules).filter_map(ScheduleKey::grant));
    keys
}
