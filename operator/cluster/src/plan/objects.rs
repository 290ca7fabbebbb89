//! The Kubernetes objects that have one repository's name, and queries on them.

use std::collections::BTreeMap;

use borg_contract::{names::RepositoryId, values::size::Size};
use borg_crds::{
    names::{MetadataExt, PROVISIONED, reserved_for},
    repository::StoredRepository,
};
use k8s_openapi::api::{
    apps::v1::Deployment,
    core::v1::{Namespace, PersistentVolume, PersistentVolumeClaim, Secret, Service},
};
use kube::Resource;

use super::Object;
use crate::workloads::claims::{is_bound, storage_of, volume_name};

/// The objects are found by name, so some may belong to something else. [`Self::own`] filters those out.
#[derive(Clone, Debug, Default)]
pub struct RepositoryObjects {
    pub id: RepositoryId,
    /// `None` if the namespace does not exist, or was not read.
    pub namespace: Option<Namespace>,
    pub resource: Option<StoredRepository>,
    pub claim: Option<PersistentVolumeClaim>,
    /// The PVC's PV and the PVs with the repository's label. Empty without permission to read PVs.
    pub volumes: Vec<PersistentVolume>,
    pub secret: Option<Secret>,
    pub service: Option<Service>,
    pub external_service: Option<Service>,
    pub deployment: Option<Deployment>,
}

impl RepositoryObjects {
    pub fn empty(id: RepositoryId) -> Self {
        Self { id, ..Self::default() }
    }

    /// Groups listed objects by repository.
    pub fn group(
        resources: impl IntoIterator<Item = StoredRepository>,
        claims: impl IntoIterator<Item = PersistentVolumeClaim>,
        volumes: impl IntoIterator<Item = PersistentVolume>,
    ) -> Vec<Self> {
        let resources = resources.into_iter().map(|resource| (resource.repository_id(), Object::from(resource)));
        let claims = claims.into_iter().map(|claim| (claim.repository_id(), claim.into()));
        let volumes = volumes.into_iter().map(|volume| (reserved_for(&volume), volume.into()));
        let mut repositories: BTreeMap<RepositoryId, Self> = BTreeMap::new();
        for (id, object) in resources.chain(claims).chain(volumes).filter_map(|(id, object)| Some((id?, object))) {
            repositories.entry(id.clone()).or_insert_with(|| Self::empty(id)).absorb(object);
        }
        repositories.into_values().collect()
    }

    /// Adds or replaces an object with the version that the API server returned.
    pub fn absorb(&mut self, object: Object) {
        match object {
            Object::Resource(resource) => {
                let is_gone = resource.is_deleting() && resource.metadata.finalizers.iter().flatten().next().is_none();
                self.resource = (!is_gone).then_some(*resource);
            }
            Object::Claim(claim) => self.claim = Some(*claim),
            Object::Volume(volume) => {
                self.volumes.retain(|known| known.metadata.name != volume.metadata.name);
                self.volumes.push(*volume);
            }
            Object::Secret(secret) => self.secret = Some(*secret),
            Object::Service(service) if service.name_str() != self.id.name => self.external_service = Some(*service),
            Object::Service(service) => self.service = Some(*service),
            Object::Deployment(deployment) => self.deployment = Some(*deployment),
            Object::Namespace(namespace) => self.namespace = Some(*namespace),
            Object::Pod(_) | Object::Schedule(_) | Object::CronJob(_) | Object::Job(_) => {}
        }
    }

    /// `object`, if its `created-by` annotation names this repository.
    pub fn own<'a, K: Resource>(&self, object: &'a Option<K>) -> Option<&'a K> {
        object.as_ref().filter(|object| object.belongs_to(&self.id))
    }

    pub fn own_claim(&self) -> Option<&PersistentVolumeClaim> {
        self.own(&self.claim)
    }

    pub fn live_resource(&self) -> Option<&StoredRepository> {
        self.resource.as_ref().filter(|resource| !resource.is_deleting())
    }

    pub fn deleted_resource(&self) -> Option<&StoredRepository> {
        self.resource.as_ref().filter(|resource| resource.is_deleting())
    }

    /// The PV bound to our PVC. The PV's `claimRef` must match too, because a tenant can put any PV's name in a PVC.
    pub fn bound_volume(&self) -> Option<&PersistentVolume> {
        let claim = self.own_claim()?;
        self.volumes.iter().find(|volume| is_bound(volume, claim))
    }

    /// The repository's PVs that are reserved for its name but not bound to its PVC.
    pub fn retained_volumes(&self) -> impl Iterator<Item = &PersistentVolume> {
        self.volumes.iter().filter(|volume| {
            volume.belongs_to(&self.id)
                && reserved_for(volume).as_ref() == Some(&self.id)
                && !self.own_claim().is_some_and(|claim| is_bound(volume, claim))
        })
    }

    /// The retained PV that our PVC names but is not bound to, as after a tool such as Velero has restored the PVC.
    pub fn awaited_volume(&self) -> Option<&PersistentVolume> {
        let claim = self.own_claim().filter(|claim| !claim.is_deleting())?;
        self.retained_volume(Some(volume_name(claim)?))
    }

    /// The total capacity of the retained PVs. They have no PVC, so no ResourceQuota counts them.
    pub fn retained_size(&self) -> Size {
        let sizes = self.retained_volumes().filter_map(|volume| storage_of(volume.spec.as_ref()?.capacity.as_ref()));
        Size(sizes.fold(0, |sum, size| sum.saturating_add(size.0)))
    }

    /// The retained PV called `name`. Without a name, the PV that the resource had before, or else the only one.
    pub fn retained_volume(&self, name: Option<&str>) -> Option<&PersistentVolume> {
        let named = |name: &str| self.retained_volumes().find(|volume| volume.name_str() == name);
        if let Some(name) = name {
            return named(name);
        }
        let only = if self.retained_volumes().count() == 1 { self.retained_volumes().next() } else { None };
        self.resource.as_ref().and_then(|resource| named(resource.annotation(PROVISIONED)?)).or(only)
    }

    pub fn namespace_is_ending(&self) -> bool {
        self.namespace.as_ref().is_some_and(MetadataExt::is_deleting)
    }

    pub fn is_paused(&self) -> bool {
        self.resource.as_ref().is_some_and(MetadataExt::is_paused)
            || self.claim.as_ref().is_some_and(MetadataExt::is_paused)
            || self.bound_volume().is_some_and(MetadataExt::is_paused)
    }
}
