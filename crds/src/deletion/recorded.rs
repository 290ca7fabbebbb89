//! What the records on a repository's PVC and volumes say.

use k8s_openapi::api::core::v1::PersistentVolume;

use super::records::{Deletion, HomeNamespace, Record, SavedResource};
use crate::{names::MetadataExt, plan::RepositoryObjects, values::keys::KeyList};

impl RepositoryObjects {
    /// Whether `volume` comes from this very namespace, and not from an earlier one of the same name.
    pub fn is_home_of(&self, volume: &PersistentVolume) -> bool {
        let home = HomeNamespace::any(volume).map(|home| home.namespace_uid);
        self.namespace.as_ref().is_some_and(|namespace| home.as_deref() == Some(namespace.uid_str()))
    }

    /// The record that decides: the claim's, or without a claim the volume's.
    pub fn deletion(&self) -> Option<Deletion> {
        match self.own_claim() {
            Some(claim) => Deletion::original(claim),
            None => Deletion::original(self.retained_volume(None)?),
        }
    }

    /// What the resource declares, or else what was last saved of it.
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

    /// A restored claim has come before its Secret. A new Secret would keep the restore from bringing the host key.
    pub fn awaits_restored_secret(&self) -> bool {
        self.secret.is_none() && self.own_claim().is_some_and(SavedResource::is_copied)
    }
}
