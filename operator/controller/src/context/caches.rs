//! Watches the custom resources, all PVCs and pods, and the objects that have one of the operator's labels.

use std::{fmt::Debug, sync::Arc, time::Duration};

use borg_cluster::{
    plan::RepositoryObjects,
    workloads::{filling::Filling, passphrase_copy::PassphraseCopy},
};
use borg_contract::names::{RepositoryId, ScheduleId};
use borg_crds::{
    names::{FILL_TASK, MetadataExt, PASSPHRASE_COPY, REPOSITORY, SCHEDULE, ScheduleMarks, TASK, reserved_for},
    repository::{DEFINITION_NAME, StoredRepository},
    schedule::StoredSchedule,
};
use k8s_openapi::{
    api::{
        apps::v1::Deployment,
        batch::v1::{CronJob, Job},
        core::v1::{PersistentVolume, PersistentVolumeClaim, Pod, Secret, Service},
    },
    apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition,
};
use kube::{
    Client, Resource,
    core::PartialObjectMeta,
    runtime::{
        reflector::Store,
        watcher::{Config, Event},
    },
};

use super::{application_claims::ApplicationClaims, claim_users::ClaimUsers, destination::Concerned};
use crate::runtime::{
    cache::{get, is_ready, matching, watch, watch_changes, watch_without_store},
    queue::Queue,
};

/// What to reconcile.
#[derive(Clone, Debug, Eq, Hash, PartialEq)]
pub enum Subject {
    Repository(RepositoryId),
    Schedule(ScheduleId),
    /// A PVC that is to be filled from a backup.
    Claim {
        namespace: String,
        name: String,
    },
}

impl Subject {
    /// The usual rest between two reconciles. A run changes its Job and its pod in bursts, and each reconcile
    /// of a schedule makes about ten requests.
    pub fn pause(&self) -> Duration {
        match self {
            Self::Schedule(_) => Duration::from_millis(250),
            Self::Repository(_) | Self::Claim { .. } => Duration::ZERO,
        }
    }
}

pub type Definition = PartialObjectMeta<CustomResourceDefinition>;

pub struct Caches {
    resources: Store<StoredRepository>,
    schedules: Store<StoredSchedule>,
    claims: Store<PersistentVolumeClaim>,
    /// `None` without volume protection.
    volumes: Option<Store<PersistentVolume>>,
    secrets: Store<Secret>,
    services: Store<Service>,
    deployments: Store<Deployment>,
    pods: Store<Pod>,
    pub claim_users: ClaimUsers,
    pub application_claims: ApplicationClaims,
    /// Metadata only, because the operator never reads a passphrase from a copy.
    passphrase_copies: Store<PartialObjectMeta<Secret>>,
}

impl Caches {
    pub fn start(client: &Client, volume_protection: bool, queue: &Queue<Subject>) -> Self {
        let ours = || Config::default().labels(REPOSITORY);
        let schedules = watch(client, queue, Config::default(), |schedule: &StoredSchedule| {
            let id = schedule.id();
            let parent = schedule.parent().map(|name| ScheduleId::new(&id.namespace, name));
            let schedules = parent.into_iter().chain([id]).map(Subject::Schedule);
            schedules.chain(schedule.repository().map(Subject::Repository)).collect()
        });
        let application_claims = ApplicationClaims::default();
        let (all, names) = (schedules.clone(), application_claims.clone());
        watch_without_store(client, queue, move |event| {
            names.take_in(&event);
            match event {
                Event::Apply(claim) | Event::InitApply(claim) | Event::Delete(claim) => {
                    concerned_with_claim(&claim, &all)
                }
                Event::Init | Event::InitDone => Vec::new(),
            }
        });
        let claim_users = ClaimUsers::default();
        let (all, users) = (schedules.clone(), claim_users.clone());
        watch_without_store(client, queue, move |event| {
            users.take_in(event).iter().flat_map(|(namespace, claim)| schedules_of(namespace, claim, &all)).collect()
        });
        let all = schedules.clone();
        let resources = watch_changes(client, queue, Config::default(), move |before, resource: &StoredRepository| {
            let (id, concerned) = (resource.repository_id(), Concerned::by(before, resource));
            let users = all.state().into_iter().filter(|schedule| schedule.repository() == id);
            let woken = users.map(|schedule| schedule.id()).filter(|user| concerned.includes(&user.to_string()));
            woken.map(Subject::Schedule).chain(named_after(resource)).collect()
        });

        // A resource that is held by its finalizer gets no watch event when its CRD is deleted, so watch the CRD too.
        let all = resources.clone();
        let definition = Config::default().fields(&format!("metadata.name={DEFINITION_NAME}"));
        watch(client, queue, definition, move |_: &Definition| {
            all.state().iter().flat_map(|resource| named_after(&**resource)).collect()
        });
        wake_schedules_by::<CronJob>(client, queue);
        wake_schedules_by::<Job>(client, queue);
        wake_schedules_by::<Pod>(client, queue);
        wake_schedules_by::<Secret>(client, queue);
        wake_schedules_by::<PersistentVolumeClaim>(client, queue);

        let of_volume = |volume: &PersistentVolume| repositories(reserved_for(volume));
        let of_service =
            |service: &Service| repositories(labelled_for(service).into_iter().chain(service.repository_id()));
        let own_namespace = format!("metadata.namespace={}", client.default_namespace());
        let of_copy =
            |copy: &PartialObjectMeta<Secret>| repositories(PassphraseCopy::of(copy).map(|copy| copy.repository()));
        Self {
            passphrase_copies: watch(
                client,
                queue,
                Config::default().labels(PASSPHRASE_COPY).fields(&own_namespace),
                of_copy,
            ),
            claim_users,
            application_claims,
            resources,
            schedules,
            claims: watch(client, queue, ours(), named_after),
            volumes: volume_protection.then(|| watch(client, queue, ours(), of_volume)),
            secrets: watch(client, queue, ours(), named_after),
            services: watch(client, queue, ours(), of_service),
            deployments: watch(client, queue, ours(), named_after),
            pods: watch(client, queue, ours(), |pod| repositories(labelled_for(pod))),
        }
    }

    pub fn are_ready(&self) -> bool {
        is_ready(&self.resources)
            && is_ready(&self.schedules)
            && is_ready(&self.claims)
            && self.volumes.as_ref().is_none_or(is_ready)
            && is_ready(&self.secrets)
            && is_ready(&self.services)
            && is_ready(&self.deployments)
            && is_ready(&self.pods)
            && self.claim_users.is_ready()
            && is_ready(&self.passphrase_copies)
    }

    pub fn objects(&self, id: &RepositoryId) -> RepositoryObjects {
        let is_reserved = |volume: &PersistentVolume| reserved_for(volume).as_ref() == Some(id);
        RepositoryObjects {
            id: id.clone(),
            namespace: None,
            resource: get(&self.resources, &id.namespace, &id.name),
            claim: get(&self.claims, &id.namespace, &id.name),
            volumes: self.volumes.iter().flat_map(|volumes| matching(volumes, is_reserved)).collect(),
            secret: get(&self.secrets, &id.namespace, &id.name),
            service: get(&self.services, &id.namespace, &id.name),
            external_service: get(&self.services, &id.namespace, &id.external_service()),
            deployment: get(&self.deployments, &id.namespace, &id.name),
        }
    }

    pub fn pods(&self, id: &RepositoryId) -> Vec<Pod> {
        matching(&self.pods, |pod| {
            pod.metadata.namespace.as_ref() == Some(&id.namespace) && pod.label(REPOSITORY) == Some(&id.name)
        })
    }

    pub fn schedules_to(&self, id: &RepositoryId) -> Vec<StoredSchedule> {
        matching(&self.schedules, |schedule| schedule.repository().as_ref() == Some(id))
    }

    /// The schedules that a selector's schedule has created.
    pub fn children_of(&self, id: &ScheduleId) -> Vec<StoredSchedule> {
        matching(&self.schedules, |found| found.metadata.namespace.as_ref() == Some(&id.namespace) && id.owns(found))
    }

    pub fn has_schedule(&self, id: &ScheduleId) -> bool {
        get(&self.schedules, &id.namespace, &id.name).is_some()
    }

    /// The copies of passphrases for the repository, without their data.
    pub fn passphrase_copies(&self, id: &RepositoryId) -> Vec<Secret> {
        let is_for_it = |copy: &PartialObjectMeta<Secret>| {
            copy.label(PASSPHRASE_COPY) == Some(&id.name)
                && PassphraseCopy::of(copy).is_some_and(|copy| copy.repository() == *id)
        };
        let copies = matching(&self.passphrase_copies, is_for_it).into_iter();
        copies.map(|copy| Secret { metadata: copy.metadata, ..Secret::default() }).collect()
    }

    pub fn schedules(&self) -> Vec<StoredSchedule> {
        matching(&self.schedules, |_| true)
    }

    /// Every repository, with only its BorgBackupRepository, PVC and PVs filled in.
    pub fn repositories(&self) -> Vec<RepositoryObjects> {
        let volumes = self.volumes.iter().flat_map(|volumes| matching(volumes, |_| true));
        RepositoryObjects::group(matching(&self.resources, |_| true), matching(&self.claims, |_| true), volumes)
    }
}

fn named_after<K: Resource>(object: &K) -> Vec<Subject> {
    repositories(object.repository_id())
}

fn repositories(ids: impl IntoIterator<Item = RepositoryId>) -> Vec<Subject> {
    ids.into_iter().map(Subject::Repository).collect()
}

/// Reconciling a schedule reads its child objects from the API server, so this watch keeps only their metadata.
fn wake_schedules_by<K: Clone + Debug + Resource<DynamicType = ()> + Send + Sync + 'static>(
    client: &Client,
    queue: &Queue<Subject>,
) {
    watch(client, queue, Config::default().labels(SCHEDULE), |child: &PartialObjectMeta<K>| {
        let owners = child.metadata.owner_references.iter().flatten();
        let mut filled =
            owners.filter(|owner| owner.kind == "PersistentVolumeClaim" && child.label(TASK) == Some(FILL_TASK));
        let subject = |schedule: ScheduleId| match filled.next() {
            Some(claim) => Subject::Claim { namespace: schedule.namespace, name: claim.name.clone() },
            None => Subject::Schedule(schedule),
        };
        Vec::from_iter(child.schedule_id().map(subject))
    });
}

/// The PVC's schedules, and the PVC itself if it is to be filled.
fn concerned_with_claim(claim: &PersistentVolumeClaim, schedules: &Store<StoredSchedule>) -> Vec<Subject> {
    let (namespace, name) = (claim.metadata.namespace.clone().unwrap_or_default(), claim.name_str().to_owned());
    let mut subjects = schedules_of(&namespace, &name, schedules);
    subjects.extend(Filling::of(claim).map(|_| Subject::Claim { namespace, name }));
    subjects
}

/// The schedules that back the PVC up or might select it.
fn schedules_of(namespace: &str, claim: &str, schedules: &Store<StoredSchedule>) -> Vec<Subject> {
    let is_concerned = |schedule: &Arc<StoredSchedule>| {
        schedule.metadata.namespace.as_deref() == Some(namespace)
            && schedule
                .spec()
                .is_ok_and(|spec| spec.claim_selector().is_some() || spec.read_claims().any(|read| read == claim))
    };
    schedules.state().into_iter().filter(is_concerned).map(|schedule| Subject::Schedule(schedule.id())).collect()
}

fn labelled_for(object: &impl Resource) -> Option<RepositoryId> {
    Some(RepositoryId::new(object.meta().namespace.as_ref()?, object.label(REPOSITORY)?))
}
