//! Reads the objects that are needed to fill a PVC.

use borg_cluster::{
    client::named,
    plan::{Object, RepositoryObjects},
    workloads::{
        claims::{storage_class, volume_name},
        filling,
        pods::DefaultUser,
    },
};
use borg_contract::{
    names::ScheduleId,
    values::text::{is_plain_name, sha256},
};
use borg_crds::{
    names::{FILL_TASK, MetadataExt, TASK},
    schedule::StoredSchedule,
};
use jiff::Timestamp;
use k8s_openapi::api::{
    batch::v1::Job,
    core::v1::{PersistentVolume, PersistentVolumeClaim, Pod},
    storage::v1::StorageClass,
};
use kube::{Api, Client, api::ListParams};

use crate::{context::Operator, runtime::mount_failures::MountFailures};

#[derive(Default)]
pub struct Observed {
    pub claim: PersistentVolumeClaim,
    /// The schedule that the PVC names.
    pub id: ScheduleId,
    /// That schedule, or its child for this PVC if the child backs up to another repository.
    pub schedule: Option<StoredSchedule>,
    /// From the caches.
    pub destination: RepositoryObjects,
    pub image: String,
    pub user: DefaultUser,
    pub staging: Option<PersistentVolumeClaim>,
    /// `None` if the operator may not read PVs and StorageClasses.
    pub storage: Option<Storage>,
    pub lookup: Option<Job>,
    pub extraction: Option<Job>,
    pub pods: Vec<Pod>,
    pub mount_failures: MountFailures,
    pub now: Timestamp,
}

#[derive(Default)]
pub struct Storage {
    pub binds_on_first_consumer: bool,
    /// The staging PVC's volume.
    pub volume: Option<PersistentVolume>,
}

/// The name of the staging PVC, and of the Job that restores into it.
pub fn staging_name(claim: &PersistentVolumeClaim) -> String {
    format!("borg-fill-{:.12}", sha256(claim.uid_str()))
}

pub fn lookup_name(claim: &PersistentVolumeClaim) -> String {
    format!("{}-lookup", staging_name(claim))
}

impl Observed {
    /// `None` if the PVC is gone or names no schedule. Garbage collection deletes what was created for it.
    pub async fn live(operator: &Operator, namespace: &str, name: &str) -> kube::Result<Option<Self>> {
        let client = &operator.client;
        let claim = named::<PersistentVolumeClaim>(client, namespace, name).await?.filter(|claim| !claim.is_deleting());
        let Some(claim) = claim else { return Ok(None) };
        let Some(id) = filling::named_schedule(&claim).map(|name| ScheduleId::new(namespace, name)) else {
            return Ok(None);
        };
        let schedule: Option<StoredSchedule> =
            if is_plain_name(&id.name) { named(client, namespace, &id.name).await? } else { None };
        let schedule = match schedule {
            Some(parent) if parent.has_selector() => holder_of_archives(client, parent, name).await?,
            schedule => schedule,
        };
        let (staging_name, lookup_name, namespaces) =
            (staging_name(&claim), lookup_name(&claim), Api::all(client.clone()));
        let (staging, lookup, extraction, home) = tokio::try_join!(
            named(client, namespace, &staging_name),
            named(client, namespace, &lookup_name),
            named(client, namespace, &staging_name),
            namespaces.get_opt(namespace),
        )?;
        // Read the pods after their Jobs, so that a finished Job is never seen without its pod's report.
        let filling = ListParams::default().labels(&format!("{TASK}={FILL_TASK}"));
        let pods = Api::<Pod>::namespaced(client.clone(), namespace).list(&filling).await?.items;
        let storage = match operator.options.volume_protection {
            true => Storage::read(client, &claim, staging.as_ref()).await?,
            false => None,
        };
        let own_pods = pods.iter().filter(|pod| pod.name_str().starts_with(&staging_name));
        Ok(Some(Self {
            mount_failures: MountFailures::read(client, own_pods, Timestamp::now()).await,
            destination: schedule
                .as_ref()
                .and_then(StoredSchedule::repository)
                .map(|id| operator.caches.objects(&id))
                .unwrap_or_default(),
            image: operator.options.server_image.clone(),
            user: DefaultUser::of(home.as_ref()),
            now: Timestamp::now(),
            claim,
            id,
            schedule,
            staging,
            storage,
            lookup,
            extraction,
            pods,
        }))
    }

    /// The schedule whose ssh key the Jobs use.
    pub fn key_owner(&self) -> ScheduleId {
        self.schedule.as_ref().map_or(self.id.clone(), StoredSchedule::id)
    }

    pub fn absorb(&mut self, object: Object) {
        match object {
            Object::Claim(claim) if claim.name_str() == self.claim.name_str() => self.claim = *claim,
            Object::Claim(staging) => self.staging = Some(*staging),
            Object::Job(job) if job.name_str() == lookup_name(&self.claim) => self.lookup = Some(*job),
            Object::Job(job) => self.extraction = Some(*job),
            Object::Volume(volume) => self.storage.get_or_insert_default().volume = Some(*volume),
            _ => {}
        }
    }
}

/// `None` while the PVC's archives are in another repository than the parent's, and its child has yet to be made again.
async fn holder_of_archives(
    client: &Client,
    parent: StoredSchedule,
    claim: &str,
) -> kube::Result<Option<StoredSchedule>> {
    let id = parent.id().child(claim);
    Ok(match named::<StoredSchedule>(client, &id.namespace, &id.name).await? {
        Some(child) if child.repository() != parent.repository() => Some(child),
        None if parent.former_child_elsewhere(claim).is_some() => None,
        _ => Some(parent),
    })
}

impl Storage {
    async fn read(
        client: &Client,
        claim: &PersistentVolumeClaim,
        staging: Option<&PersistentVolumeClaim>,
    ) -> kube::Result<Option<Self>> {
        let read = async {
            let mut storage = Self::default();
            if let Some(name) = storage_class(claim).filter(|name| !name.is_empty()) {
                let class = Api::<StorageClass>::all(client.clone()).get_opt(name).await?;
                let mode = class.and_then(|class| class.volume_binding_mode);
                storage.binds_on_first_consumer = mode.as_deref() == Some("WaitForFirstConsumer");
            }
            if let Some(name) = staging.and_then(volume_name) {
                storage.volume = Api::all(client.clone()).get_opt(name).await?;
            }
            Ok(Some(storage))
        };
        match read.await {
            Err(kube::Error::Api(status)) if status.code == 403 => Ok(None),
            outcome => outcome,
        }
    }
}
