//! Reads the objects that are needed to reconcile a schedule.

use std::{collections::BTreeSet, time::Duration};

use borg_cluster::{
    client::Namespaced,
    plan::{Object, RepositoryObjects},
    workloads::{
        pods::DefaultUser,
        progress::{ended_beside_sidecar, job_report, phase_of, pod_problem},
    },
};
use borg_contract::{
    job::{
        JobReport,
        kept::{KEPT_ARCHIVES_FILE, KeptArchives},
    },
    names::ScheduleId,
    values::{period::after, text::is_dotted_name},
};
use borg_crds::{
    names::{DRILL_TASK, MetadataExt, PASSPHRASE_COPY, SCHEDULE, ScheduleMarks, TASK},
    schedule::{Phase, ScheduleSpec, StoredSchedule},
};
use jiff::Timestamp;
use k8s_openapi::api::{
    batch::v1::{CronJob, Job},
    core::v1::{PersistentVolumeClaim, Pod, Secret},
};
use kube::{Api, Client, Resource, api::ListParams};

use crate::{
    access::{access, admitted, is_reported},
    context::Operator,
    runtime::{jobs, mount_failures::MountFailures},
};

/// A sidecar that ends by itself does so within this time, and Kubernetes can then retry a failed run.
const SIDECAR_PATIENCE: Duration = Duration::from_secs(10);

#[cfg_attr(test, derive(Clone))]
pub struct Observed {
    pub id: ScheduleId,
    pub schedule: StoredSchedule,
    /// The default if the spec is malformed.
    pub spec: ScheduleSpec,
    pub image: String,
    pub user: DefaultUser,
    /// From the caches.
    pub destination: RepositoryObjects,
    pub source: Option<PersistentVolumeClaim>,
    /// The PVCs that the dump mounts.
    pub dump_claims: Vec<PersistentVolumeClaim>,
    /// Whether this schedule is left out because the destination has reached its limit of schedules.
    pub is_over_the_limit: bool,
    pub passphrase: Option<Secret>,
    /// Whether another schedule may give the empty destination a passphrase, while this one has none.
    pub has_rival: bool,
    pub namespace_uid: String,
    /// The namespace for copies of passphrases, or `None` if copies are turned off.
    pub operator_namespace: Option<String>,
    /// The copies for the destination, without their data.
    pub passphrase_copies: Vec<Secret>,
    /// The PVCs that the schedule's Jobs mount and that are being deleted.
    pub ending_claims: Vec<String>,
    pub secret: Option<Secret>,
    pub cache: Option<PersistentVolumeClaim>,
    pub cron_job: Option<CronJob>,
    pub drill_cron_job: Option<CronJob>,
    /// With a selector, every PVC in the namespace.
    pub claims: Vec<PersistentVolumeClaim>,
    /// The schedules that this one has created for its selector. From the caches.
    pub children: Vec<StoredSchedule>,
    /// The names that this schedule's children would have, but that other schedules have.
    pub taken_names: Vec<String>,
    /// The Jobs with the schedule's label.
    pub jobs: Vec<Job>,
    /// The schedule's pods. From the caches, also the essentials of the pods that use its source.
    pub pods: Vec<Pod>,
    pub mount_failures: MountFailures,
    pub now: Timestamp,
}

impl Observed {
    /// `None` if the schedule does not exist or is being deleted.
    pub async fn live(operator: &Operator, id: &ScheduleId) -> kube::Result<Option<Self>> {
        let client = &operator.client;
        let schedule: Option<StoredSchedule> = get(client, id, Some(&id.name)).await?;
        let Some(schedule) = schedule.filter(|schedule| !schedule.is_deleting()) else { return Ok(None) };
        let spec = schedule.spec().cloned().unwrap_or_default();
        let own = ListParams::default().labels(&format!("{SCHEDULE}={}", id.name));
        // Read the Jobs before their pods, so that a finished Job is never seen without its pod's report.
        let jobs = Api::<Job>::namespaced(client.clone(), &id.namespace).list(&own).await?.items;
        let pod_api = Api::<Pod>::namespaced(client.clone(), &id.namespace);
        let (secret_name, cache_name, drill_name) = (id.access_secret(), id.cache(), id.drill());
        let namespaces = Api::all(client.clone());
        let (namespace, source, passphrase, secret, cache, cron_job, drill_cron_job, claims, pods) = tokio::try_join!(
            namespaces.get_opt(&id.namespace),
            get(client, id, spec.claim_name()),
            get::<Secret>(client, id, Some(&spec.passphrase_secret_ref.name)),
            get(client, id, Some(&secret_name)),
            get(client, id, Some(&cache_name)),
            get(client, id, Some(&id.name)),
            get(client, id, Some(&drill_name)),
            claims_to_select_from(client, id, &spec),
            pod_api.list(&own),
        )?;
        let mut dump_claims = Vec::new();
        for name in spec.read_claims().filter(|name| spec.claim_name().is_none() && is_dotted_name(name)) {
            dump_claims.extend(get::<PersistentVolumeClaim>(client, id, Some(name)).await?);
        }
        let children = operator.caches.children_of(id);
        let is_taken =
            |child: &ScheduleId| operator.caches.has_schedule(child) && children.iter().all(|own| own.id() != *child);
        let taken_names =
            claims.iter().map(|claim| id.child(claim.name_str())).filter(is_taken).map(|child| child.name).collect();
        let destination = operator.caches.objects(&spec.repository(&id.namespace));
        let is_over_the_limit = !is_reported(&schedule, &destination) && {
            let others = operator.caches.schedules_to(&destination.id);
            let is_among = |known: &StoredSchedule| known.metadata.uid == schedule.metadata.uid;
            others.iter().any(is_among) && !admitted(&destination, &others).iter().any(|(known, _)| is_among(known))
        };
        let is_empty = destination.resource.as_ref().and_then(|resource| resource.status()?.is_empty());
        let has_rival = passphrase.is_none()
            && is_empty == Some(true)
            && operator.caches.schedules_to(&destination.id).iter().any(|other| {
                other.has_other_passphrase_than(&schedule) && access(&destination, &other.id().namespace).is_some()
            });
        let ending_claims = ending_claims(client, id, &jobs, source.iter().chain(&cache).collect()).await?;
        let mount_failures = MountFailures::read(client, pods.iter(), Timestamp::now()).await;
        let sources: Vec<&str> = claims.iter().map(MetadataExt::name_str).chain(spec.claim_name()).collect();
        let mut others = operator.caches.claim_users.around(&id.namespace, &sources);
        others.retain(|pod| pod.label(SCHEDULE) != Some(&id.name));
        Ok(Some(Self {
            mount_failures,
            id: id.clone(),
            image: operator.options.server_image.clone(),
            user: DefaultUser::of(namespace.as_ref()),
            namespace_uid: namespace.map(|namespace| namespace.uid_str().to_owned()).unwrap_or_default(),
            operator_namespace: operator.options.passphrase_copies.then(|| client.default_namespace().to_owned()),
            passphrase_copies: operator.caches.passphrase_copies(&destination.id),
            destination,
            is_over_the_limit,
            ending_claims,
            passphrase,
            has_rival,
            pods: pods.into_iter().chain(others).collect(),
            now: Timestamp::now(),
            schedule,
            spec,
            source,
            dump_claims,
            secret,
            cache,
            cron_job,
            drill_cron_job,
            claims,
            children,
            taken_names,
            jobs,
        }))
    }

    pub fn absorb(&mut self, object: Object) {
        match object {
            Object::Schedule(child) if child.id() != self.id => {
                self.children.retain(|known| known.id() != child.id());
                self.children.push(*child);
            }
            Object::Schedule(schedule) => self.schedule = *schedule,
            Object::Secret(copy) if copy.label(PASSPHRASE_COPY).is_some() => {
                self.passphrase_copies.push(Secret { metadata: copy.metadata, ..Secret::default() });
            }
            Object::Secret(secret) => self.secret = Some(*secret),
            Object::Claim(claim) => self.cache = Some(*claim),
            Object::CronJob(cron_job) if cron_job.name_str() != self.id.name => self.drill_cron_job = Some(*cron_job),
            Object::CronJob(cron_job) => self.cron_job = Some(*cron_job),
            Object::Job(job) => {
                self.jobs.retain(|known| known.metadata.name != job.metadata.name);
                self.jobs.push(*job);
            }
            _ => {}
        }
    }

    /// Returns `object` if it belongs to this schedule and is not being deleted.
    pub fn own<'a, K: Resource>(&self, object: Option<&'a K>) -> Option<&'a K> {
        object.filter(|object| self.id.owns(*object) && !object.is_deleting())
    }

    /// The reports of the schedule's runs and prunes whose pods are still there.
    pub fn reports(&self) -> impl Iterator<Item = JobReport> {
        let own = self.pods.iter().filter(|pod| {
            pod.label(SCHEDULE) == Some(&self.id.name)
                && pod.metadata.creation_timestamp >= self.schedule.metadata.creation_timestamp
        });
        own.filter_map(job_report)
    }

    /// The latest that a run or a prune has reported of the schedule's archives.
    pub fn kept_archives(&self) -> Option<KeptArchives> {
        let stored = self.own(self.secret.as_ref()).and_then(|secret| secret.data.as_ref()?.get(KEPT_ARCHIVES_FILE));
        let stored = stored.and_then(|json| KeptArchives::parse(&json.0));
        self.reports().filter_map(|report| report.kept).chain(stored).max_by_key(|kept| kept.time)
    }

    pub fn job(&self, name: &str) -> Option<&Job> {
        self.jobs.iter().find(|job| job.name_str() == name)
    }

    /// The Job's pods, newest first.
    pub fn pods_of(&self, job: &Job) -> Vec<&Pod> {
        jobs::pods_of(job, &self.pods)
    }

    /// The Job's phase, or that of its borg container if a sidecar keeps the Job from ending.
    pub fn phase_of(&self, job: &Job) -> Phase {
        let is_final = |(phase, time): &_| *phase == Phase::Completed || after(*time, SIDECAR_PATIENCE) <= self.now;
        self.ended_beside_sidecar(job).filter(is_final).map_or(phase_of(job), |(phase, _)| phase)
    }

    pub fn ended_beside_sidecar(&self, job: &Job) -> Option<(Phase, Timestamp)> {
        ended_beside_sidecar(self.pods_of(job).first()?)
    }

    pub fn finish_time(&self, job: &Job) -> Option<Timestamp> {
        let beside_sidecar = if self.phase_of(job) != Phase::Running { self.ended_beside_sidecar(job) } else { None };
        jobs::finish_time(job).or(beside_sidecar.map(|(_, time)| time))
    }

    /// What a pod without a report is waiting for, or how it failed.
    pub fn problem_of(&self, pod: &Pod) -> Option<String> {
        self.mount_failures.of(pod).or_else(|| pod_problem(pod))
    }

    /// The backup Jobs, without those of an earlier schedule with the same name.
    pub fn runs(&self) -> impl Iterator<Item = &Job> {
        self.jobs_for(None).filter(|job| job.name_str() != self.id.cache())
    }

    pub fn drills(&self) -> impl Iterator<Item = &Job> {
        self.jobs_for(Some(DRILL_TASK))
    }

    fn jobs_for(&self, task: Option<&str>) -> impl Iterator<Item = &Job> {
        self.jobs.iter().filter(move |job| {
            self.id.owns(*job)
                && job.label(TASK) == task
                && job.metadata.creation_timestamp >= self.schedule.metadata.creation_timestamp
        })
    }
}

/// The PVCs that the pods of `job` mount.
pub fn claims_of(job: &Job) -> impl Iterator<Item = &str> {
    let volumes = job.spec.iter().flat_map(|spec| &spec.template.spec).flat_map(|pod| pod.volumes.iter().flatten());
    volumes.filter_map(|volume| Some(volume.persistent_volume_claim.as_ref()?.claim_name.as_str()))
}

/// A Job can mount PVCs besides the `known` ones: a dump's volumes, or the source of an earlier spec.
async fn ending_claims(
    client: &Client,
    id: &ScheduleId,
    jobs: &[Job],
    known: Vec<&PersistentVolumeClaim>,
) -> kube::Result<Vec<String>> {
    let mut ending = Vec::new();
    for name in jobs.iter().flat_map(claims_of).collect::<BTreeSet<_>>() {
        let is_ending = match known.iter().find(|claim| claim.name_str() == name) {
            Some(claim) => claim.is_deleting(),
            None if !is_dotted_name(name) => false,
            None => {
                get::<PersistentVolumeClaim>(client, id, Some(name)).await?.is_some_and(|claim| claim.is_deleting())
            }
        };
        ending.extend(is_ending.then(|| name.to_owned()));
    }
    Ok(ending)
}

async fn claims_to_select_from(
    client: &Client,
    id: &ScheduleId,
    spec: &ScheduleSpec,
) -> kube::Result<Vec<PersistentVolumeClaim>> {
    if spec.claim_selector().is_none() {
        return Ok(Vec::new());
    }
    Ok(Api::namespaced(client.clone(), &id.namespace).list(&ListParams::default()).await?.items)
}

async fn get<K: Namespaced>(client: &Client, id: &ScheduleId, name: Option<&str>) -> kube::Result<Option<K>> {
    let Some(name) = name.filter(|name| !name.is_empty()) else { return Ok(None) };
    Api::namespaced(client.clone(), &id.namespace).get_opt(name).await
}
