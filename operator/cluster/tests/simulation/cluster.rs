//! Simulates the parts of Kubernetes that deletion depends on: resource versions, finalizers, binding and reclaiming.

use borg_cluster::{
    plan::{Object, RepositoryObjects, Write},
    workloads::claims::{is_bound, volume_name},
};
use borg_contract::names::RepositoryId;
use borg_crds::{
    names::{MetadataExt, reserved_for},
    repository::StoredRepository,
};
use jiff::Timestamp;
use k8s_openapi::{
    api::core::v1::{Namespace, ObjectReference, PersistentVolume, PersistentVolumeClaim, PersistentVolumeSpec},
    apimachinery::pkg::apis::meta::v1::Time,
};
use kube::{Resource, core::ObjectMeta};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Definition {
    Since(Timestamp),
    Ending,
    Absent,
}

pub struct Cluster {
    /// All objects in the cluster, including other tenants' PVs.
    pub objects: RepositoryObjects,
    pub definition: Definition,
    pub now: Timestamp,
    serial: u64,
}

impl Cluster {
    pub fn new() -> Self {
        let now = "2030-01-01T00:00:00Z".parse().unwrap();
        let objects = RepositoryObjects::empty(RepositoryId::new("home", "photos"));
        let mut cluster = Self { objects, definition: Definition::Since(now), now, serial: 0 };
        cluster.create_namespace();
        cluster
    }

    pub fn create_namespace(&mut self) -> bool {
        self.apply(&Write::Create(Namespace::default().into())).is_some()
    }

    /// Returns the object as written, or `None` if the API server refuses.
    pub fn apply(&mut self, write: &Write) -> Option<Object> {
        let mut object = write.object().clone();
        let current = self.current(&object);
        match write {
            Write::Create(_) => {
                let has_namespace = self.objects.namespace.as_ref().is_some_and(|namespace| !namespace.is_deleting());
                let is_admitted = match object {
                    Object::Namespace(_) | Object::Volume(_) => true,
                    Object::Resource(_) => has_namespace && matches!(self.definition, Definition::Since(_)),
                    _ => has_namespace,
                };
                (is_admitted && current.is_none()).then_some(())?;
                object.metadata_mut().uid = Some(format!("uid-{}", self.serial));
            }
            Write::Update { before, .. } => {
                (current?.metadata().resource_version == before.metadata().resource_version).then_some(())?;
            }
            Write::Delete(_) | Write::DeleteInForeground(_) => {
                object = current.filter(|current| current.metadata().uid == object.metadata().uid)?;
                object.metadata_mut().deletion_timestamp.get_or_insert(Time(self.now));
            }
        }
        self.serial += 1;
        object.metadata_mut().resource_version = Some(self.serial.to_string());
        self.objects.absorb(object.clone());
        self.objects.secret.take_if(|child| child.is_deleting());
        self.objects.service.take_if(|child| child.is_deleting());
        self.objects.deployment.take_if(|child| child.is_deleting());
        Some(object)
    }

    pub fn current(&self, like: &Object) -> Option<Object> {
        let objects = &self.objects;
        match like {
            Object::Resource(_) => objects.resource.clone().map(Object::from),
            Object::Claim(_) => objects.claim.clone().map(Object::from),
            Object::Volume(volume) => self.volume(volume.name_str()).cloned().map(Object::from),
            Object::Secret(_) => objects.secret.clone().map(Object::from),
            Object::Service(_) => objects.service.clone().map(Object::from),
            Object::Deployment(_) => objects.deployment.clone().map(Object::from),
            Object::Namespace(_) => objects.namespace.clone().map(Object::from),
            _ => None,
        }
    }

    pub fn volume(&self, name: &str) -> Option<&PersistentVolume> {
        self.objects.volumes.iter().find(|volume| volume.name_str() == name)
    }

    /// The PV that the PVC is really bound to, whoever the PVC belongs to.
    pub fn claimed_volume(&self) -> Option<&PersistentVolume> {
        let claim = self.objects.claim.as_ref()?;
        self.objects.volumes.iter().find(|volume| is_bound(volume, claim))
    }

    pub fn edit<K: Clone + Into<Object> + PartialEq>(
        &mut self,
        object: Option<K>,
        change: impl FnOnce(&mut K),
    ) -> bool {
        object.and_then(|object| self.apply(&Write::edit(&object, change)?)).is_some()
    }

    pub fn delete<K: Into<Object> + Resource>(&mut self, object: Option<K>) -> bool {
        let object = object.filter(|object| !object.is_deleting());
        object.and_then(|object| self.apply(&Write::Delete(object.into()))).is_some()
    }

    pub fn new_volume(&mut self, claim: ObjectReference, reclaim_policy: &str) -> String {
        let name = format!("volume-{}", self.serial);
        let spec = PersistentVolumeSpec {
            claim_ref: Some(claim),
            persistent_volume_reclaim_policy: Some(reclaim_policy.to_owned()),
            ..PersistentVolumeSpec::default()
        };
        let metadata = ObjectMeta { name: Some(name.clone()), ..ObjectMeta::default() };
        self.apply(&Write::Create(PersistentVolume { metadata, spec: Some(spec), status: None }.into()));
        name
    }

    /// Binds a pending PVC to a new PV, or to the PV that it names if that PV is reserved for it.
    pub fn bind(&mut self, reclaim_policy: &str) {
        let Some(claim) = self.objects.claim.clone().filter(|claim| !claim.is_deleting()) else { return };
        let name = volume_name(&claim).map(str::to_owned);
        let name = name.unwrap_or_else(|| self.new_volume(claim.object_ref(&()), reclaim_policy));
        let is_reserved = |volume: &&PersistentVolume| {
            let uid = &volume.spec.as_ref().unwrap().claim_ref.as_ref().unwrap().uid;
            reserved_for(volume) == claim.repository_id() && (uid.is_none() || *uid == claim.metadata.uid)
        };
        let Some(volume) = self.volume(&name).filter(is_reserved).cloned() else { return };
        self.edit(Some(volume), |volume| {
            volume.spec.as_mut().unwrap().claim_ref.as_mut().unwrap().uid.clone_from(&claim.metadata.uid);
            volume.status.get_or_insert_default().phase = Some("Bound".to_owned());
        });
        self.edit(Some(claim), |claim: &mut PersistentVolumeClaim| {
            claim.spec.get_or_insert_default().volume_name = Some(name);
            claim.status.get_or_insert_default().phase = Some("Bound".to_owned());
        });
    }

    /// A Terminating PVC is removed once no server uses it.
    pub fn finish_claim(&mut self) -> bool {
        self.objects.deployment.is_none() && self.objects.claim.take_if(|claim| claim.is_deleting()).is_some()
    }

    /// Releases or erases the PVs whose PVC was deleted, and returns the names of the erased ones.
    pub fn reclaim(&mut self) -> Vec<String> {
        let mut erased = Vec::new();
        for volume in self.objects.volumes.clone() {
            let spec = volume.spec.as_ref().unwrap();
            let uid = spec.claim_ref.as_ref().unwrap().uid.as_deref();
            let is_ours = reserved_for(&volume).as_ref() == Some(&self.objects.id);
            if !is_ours || uid.is_none() || uid == self.objects.claim.as_ref().map(MetadataExt::uid_str) {
                continue;
            }
            if spec.persistent_volume_reclaim_policy.as_deref() == Some("Delete") {
                self.objects.volumes.retain(|other| other.name_str() != volume.name_str());
                erased.push(volume.name_str().to_owned());
            } else {
                self.edit(Some(volume), |volume| volume.status.get_or_insert_default().phase = Some("Released".into()));
            }
        }
        erased
    }

    /// Advances the deletion of the namespace or the CRD by one object. Returns whether that object was the resource.
    pub fn sweep(&mut self, claim_first: bool) -> bool {
        let resource: Option<StoredRepository> = self.objects.resource.clone();
        if self.objects.namespace_is_ending() {
            (self.objects.deployment, self.objects.service, self.objects.secret) = (None, None, None);
            if (claim_first || self.objects.live_resource().is_none()) && self.delete(self.objects.claim.clone()) {
                return false;
            }
            if resource.is_none() && self.objects.claim.is_none() {
                self.objects.namespace = None;
            }
        } else if self.definition != Definition::Ending {
            return false;
        }
        if resource.is_none() && self.definition == Definition::Ending {
            self.definition = Definition::Absent;
        }
        self.delete(resource)
    }
}
