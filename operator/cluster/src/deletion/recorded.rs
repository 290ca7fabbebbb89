//! Reads the records on a repository's PVC and PVs.

use borg_contract::values::keys::KeyList;
use borg_crds::names::MetadataExt;
use k8s_openapi::api::core::v1::PersistentVolume;

use super::records::{Deletion, HomeNamespace, Record, SavedResource};
use crate::plan::RepositoryObjects;

impl RepositoryObjects {
    /// Whether `volume` comes from the current namespace, and not from an earlier one with the same name.
    pub fn is_home_of(&self, volume: &PersistentVolume) -> bool {
        let home = HomeNamespace::any(volume).map(|home| home.namespace_uid);
        self.namespace.as_ref().is_some_and(|namespace| home.as_deref() == Some(namespace.uid_str()))
    }

    /// The authoritative deletion record: the PVC's, or the PV's if there is no PVC.
    pub fn deletion(&self) -> Option<Deletion> {
        match self.own_claim() {
            Some(claim) => Deletion::original(claim),
            None => Deletion::original(self.retained_volume(None)?),
        }
    }

    /// The resource's spec and metadata, or else the copy that was last saved.
    pub fn declared(&self) -> Option<SavedResource> {
        let saved = || match self.own_claim() {
            Some(claim) => SavedResource::any(claim),
            None => SavedResource::any(self.retained_volume(None)?),
        };
        self.resource.as_ref().and_then(|resource| SavedResource::of(resource).ok()).or_else(saved)
    }

    pub fn declared_keys(&self) -> KeyList {
        self.declared().map(|saved| saved.spec.keys()).unwrap_or_default()
    }

    /// Whether a PVC was restored before its Secret. Creating a new Secret would stop the restore tool from bringing
    /// back the original host key.
    pub fn awaits_restored_secret(&self) -> bool {
        self.secret.is_none() && self.own_claim().is_some_and(SavedResource::is_copied)
    }
}
