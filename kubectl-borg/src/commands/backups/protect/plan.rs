//! The repository and the schedules that one namespace is to have.

use anyhow::{Context, Result, anyhow, bail};
use borg_cluster::{
    client,
    deletion::Stage,
    plan::RepositoryObjects,
    workloads::{claims::requested_size, limits, selection::holds_application_data},
};
use borg_contract::{
    job::Retention,
    names::RepositoryId,
    offsite::{ObjectLock, OffsiteSpec, RestorePolicy},
    values::size::Size,
};
use borg_crds::{
    names::MetadataExt,
    repository::{PodSettings, RepositorySpec, StoredRepository},
    schedule::{Destination, Drill, Objects, ScheduleSpec, SecretKey, Source, StoredSchedule},
};
use k8s_openapi::api::{
    apps::v1::Deployment,
    core::v1::{PersistentVolumeClaim, Secret, Service},
};
use kube::{api::ListParams, core::ObjectMeta};
use serde_json::{Value, json};

use super::{Protect, start::Taken};
use crate::{
    cluster::{
        ApiError, Cluster, ConnectionFlags, IfPermitted, kit,
        objects::account,
        protection::{self, HOME, OBJECTS, VOLUMES},
    },
    local::kit::Kit,
    server::offsite::settings,
    terminal::UsageError,
};

const PASSPHRASE_SECRET: &str = "borg-passphrase";
const GIB: u64 = 1 << 30;

pub struct Plan {
    /// These two are in the namespace to protect, and in that of its repository.
    pub cluster: Cluster,
    pub home: Cluster,
    pub id: RepositoryId,
    /// What exists has a uid. The flags are applied to all.
    pub repository: (ObjectMeta, RepositorySpec),
    pub schedules: Vec<(ObjectMeta, ScheduleSpec)>,
}

impl Protect {
    pub(super) async fn plan(&self, connection: &ConnectionFlags, cluster: Cluster, taken: &mut Taken) -> Result<Plan> {
        let namespace = &cluster.namespace;
        match cluster.namespace_object().await.if_permitted()? {
            Some(None) => bail!(
                "it does not exist. If it was protected before, bring it back with `kubectl borg recover {namespace}`."
            ),
            Some(Some(found)) if found.is_deleting() => bail!("it is being deleted."),
            Some(Some(found))
                if !self.start_empty && !self.change.is_dry() && awaits_recovery(&cluster, found.uid_str()).await? =>
            {
                bail!(
                    "it was created again after it had been protected, so a backup now would save it without its earlier data. To bring \
  that back, run `kubectl borg recover {namespace}` until it succeeds. To back the namespace up as it is, pass --start-empty."
                )
            }
            _ => {}
        }
        let present = protection::present_repository(&cluster).await?;
        let home = present.as_ref().map(|id| &id.namespace).or(self.home.as_ref()).map_or(HOME, String::as_str);
        if let Some(id) = present.as_ref()
            && self.home.as_ref().is_some_and(|asked| asked != home)
        {
            bail!(
                "it is backed up to {id} already. Leave out --in, or first delete its schedules {VOLUMES} and {OBJECTS}."
            );
        }
        let home = cluster.in_namespace(connection, home);
        let objects = find_repository(&home, namespace, present).await.map_err(|error| match error.downcast_ref() {
            Some(ApiError::Forbidden(_)) => {
                anyhow!("{error:#} To keep the repository in a namespace of yours, pass `--in {namespace}`.")
            }
            _ => error,
        })?;
        // A tenant can make the schedules name any place, where an administrator must not put a repository or a bucket's keys.
        let is_chosen = self.home.is_some() || home.namespace == HOME;
        if !is_chosen && (objects.live_resource().is_none() || self.offsite.is_some() || self.access.is_given()) {
            bail!(
                "its schedules name the repository {}. If that and the bucket's credentials may be in that namespace, pass `--in {}`.",
                objects.id,
                home.namespace
            );
        }
        let (id, mut repository) = (objects.id.clone(), self.repository(&cluster, &home, objects).await?);
        let before = repository.1.offsite.clone();
        self.apply_to_repository(&id, namespace, &mut repository.1)?;
        if let Some(after) = repository.1.offsite.as_ref()
            && !self.change.is_dry()
        {
            settings::note_move(&id.name, before.as_ref(), after);
        }
        let schedules = self.schedules(&cluster, &id, taken).await?;
        Ok(Plan { cluster, home, id, repository, schedules })
    }

    async fn repository(
        &self,
        cluster: &Cluster,
        home: &Cluster,
        objects: RepositoryObjects,
    ) -> Result<(ObjectMeta, RepositorySpec)> {
        let (id, namespace) = (&objects.id, &cluster.namespace);
        if let Some(resource) = objects.live_resource() {
            let spec =
                resource.spec().map_err(|cause| anyhow!("the BorgBackupRepository {id} is malformed: {cause}."))?;
            if id.namespace != *namespace && !spec.allowed_namespaces.contains(namespace) {
                bail!(
                    "the repository {id} exists already, and is not for this namespace. Choose another place with --in, or hand it \
                     over with `{} --allow-namespace {namespace}`.",
                    home.command("set", &id.name)
                );
            }
            return Ok((resource.metadata.clone(), spec.clone()));
        }
        if Stage::of(&objects) != Stage::Absent {
            bail!(
                "the repository {id} is deleted, but its data is still there. To bring it back, run `{}`. To erase it, run `{}`.",
                home.command("undelete", &id.name),
                home.command("purge", &id.name)
            );
        }
        let claims = cluster.call(cluster.api::<PersistentVolumeClaim>().list(&ListParams::default())).await?;
        let sizes = claims.iter().filter(|claim| holds_application_data(claim)).filter_map(requested_size);
        let twice = sizes.fold(0_u64, |sum, size| sum.saturating_add(size.0.saturating_mul(2)));
        let size = Size(twice.clamp(GIB, Size::MAX.0).next_multiple_of(GIB));
        let (metadata, spec) = protection::new_repository(home, &id.name, namespace, size).await?;
        Ok((metadata, RepositorySpec { storage_class_name: self.storage_class.clone(), ..spec }))
    }

    pub(super) fn apply_to_repository(
        &self,
        id: &RepositoryId,
        namespace: &str,
        spec: &mut RepositorySpec,
    ) -> Result<()> {
        if let Some(size) = self.storage {
            spec.storage = size.to_string();
        }
        if let Some(url) = &self.offsite {
            let offsite = spec
                .offsite
                .get_or_insert_with(|| OffsiteSpec { restore: Some(RestorePolicy::IfEmpty), ..OffsiteSpec::default() });
            offsite.url = format!("{url}/{namespace}");
        }
        match &mut spec.offsite {
            Some(offsite) => {
                offsite.lock = self.lock.map(ObjectLock::from).or(offsite.lock);
                self.access.apply(&id.name, offsite)
            }
            None if self.lock.is_some() || self.access.is_given() => {
                bail!(UsageError("the flags for an off-site copy need --offsite URL.".to_owned()))
            }
            None => Ok(()),
        }
    }

    async fn schedules(
        &self,
        cluster: &Cluster,
        id: &RepositoryId,
        taken: &mut Taken,
    ) -> Result<Vec<(ObjectMeta, ScheduleSpec)>> {
        let (volumes, objects) =
            (cluster.get::<StoredSchedule>(VOLUMES).await?, cluster.get::<StoredSchedule>(OBJECTS).await?);
        let sibling = volumes.iter().chain(&objects).find_map(|found| found.spec().ok());
        let passphrase = sibling.map_or(SecretKey { name: PASSPHRASE_SECRET.to_owned(), key: None }, |spec| {
            spec.passphrase_secret_ref.clone()
        });
        let (start, resources) =
            (taken.start_for(&cluster.namespace), limits::required_resources(&cluster.limit_ranges().await?));
        let usual = ScheduleSpec {
            destination: Destination { name: id.name.clone(), namespace: Some(id.namespace.clone()) },
            passphrase_secret_ref: passphrase,
            schedule: Some(start.daily),
            keep: Some(7),
            retention: Some(Retention { daily: Some(7), weekly: Some(4), monthly: Some(6), ..Retention::default() }),
            drill: Some(Drill { schedule: Some(start.drill), ..Drill::default() }),
            pod: resources.is_some().then(|| PodSettings { resources, ..PodSettings::default() }),
            ..ScheduleSpec::default()
        };
        let of_volumes = ScheduleSpec {
            source: Some(Source { claim_selector: Some(Default::default()), ..Source::default() }),
            ..usual.clone()
        };
        let source = Some(Source { objects: Some(Objects {}), ..Source::default() });
        let of_objects = ScheduleSpec { source, service_account_name: Some(account::NAME.to_owned()), ..usual };
        let plan = |(name, found, new): (&str, Option<StoredSchedule>, ScheduleSpec)| {
            let role = |spec: &ScheduleSpec| {
                (spec.claim_selector().is_some(), spec.saves_objects(), spec.repository(&cluster.namespace))
            };
            let other = || {
                format!(
                    "it has a schedule {name} with another source or repository. Delete that with `{}`.",
                    cluster.command("schedule delete", name)
                )
            };
            let (metadata, mut spec) = match found {
                Some(found) => (
                    found.metadata.clone(),
                    found.spec().ok().filter(|spec| role(spec) == role(&new)).with_context(other)?.clone(),
                ),
                None => (cluster.metadata(name), new),
            };
            self.apply_to_schedule(&mut spec).map(|()| (metadata, spec))
        };
        [(VOLUMES, volumes, of_volumes), (OBJECTS, objects, of_objects)].into_iter().map(plan).collect()
    }

    pub(super) fn apply_to_schedule(&self, spec: &mut ScheduleSpec) -> Result<()> {
        self.keep.apply(spec);
        spec.schedule = self.cron.clone().or(spec.schedule.take());
        let timetable = spec.timetable().map_err(|error| UsageError(error.to_string()))?;
        timetable
            .map(drop)
            .context(UsageError("the schedules need a cron schedule. Pass one, as in --cron '0 3 * * *'.".to_owned()))
    }

    /// Everything but the Secrets, as `kubectl apply` takes it.
    pub(super) async fn manifests(
        &self,
        Plan { cluster, home, repository, schedules, .. }: &Plan,
    ) -> Result<Vec<Value>> {
        let mut manifests = Vec::new();
        if matches!(home.namespace_object().await, Ok(None)) {
            manifests.push(json!(protection::namespace(&home.namespace, [].into())));
        }
        manifests.push(json!(StoredRepository::new(
            home.metadata(repository.0.name.as_deref().unwrap_or_default()),
            repository.1.clone()
        )));
        if schedules.iter().any(|(_, spec)| account::is_used_by(spec)) {
            let (account, role, binding) = account::manifests(cluster, self.all_kinds).await?;
            manifests.extend([json!(account), json!(role), json!(binding)]);
        }
        let schedule = |(metadata, spec): &(ObjectMeta, ScheduleSpec)| {
            StoredSchedule::new(cluster.metadata(metadata.name.as_deref().unwrap_or_default()), spec.clone())
        };
        manifests.extend(schedules.iter().map(|one| json!(schedule(one))));
        Ok(manifests)
    }
}

/// Whether the kit knows another namespace of this name, and this one has neither been recovered nor backed up.
async fn awaits_recovery(cluster: &Cluster, uid: &str) -> Result<bool> {
    let (kit, name) = (Kit::read(&kit::path(cluster))?, kit::cluster_name(cluster));
    let mut entries = kit.protecting(&cluster.namespace, Some(name)).into_iter().filter(|entry| entry.cluster == name);
    let earlier =
        entries.next().filter(|entry| entry.repository_id.is_some()).and_then(|entry| entry.protects.as_ref());
    if earlier.is_none_or(|earlier| earlier.uid == uid) {
        return Ok(false);
    }
    let objects = cluster.get::<StoredSchedule>(OBJECTS).await?;
    Ok(objects.and_then(|schedule| schedule.status()?.last_success).is_none())
}

/// The repository that the namespace has, or else one of a name that is free.
async fn find_repository(home: &Cluster, namespace: &str, present: Option<RepositoryId>) -> Result<RepositoryObjects> {
    let names = present.map_or(protection::repository_names(namespace).into(), |id| vec![id.name]);
    let mut free = None;
    for name in &names {
        let objects = home.objects(&home.repository(name)?).await?;
        let is_own = objects
            .declared()
            .is_some_and(|saved| saved.spec.allowed_namespaces.iter().any(|allowed| allowed == namespace));
        if Stage::of(&objects) != Stage::Absent {
            // The second name can be the first of another namespace.
            if Some(name) == names.first() || is_own || home.namespace == namespace {
                return Ok(objects);
            }
        } else if free.is_none() && objects.claim.is_none() && !has_namesake(home, &objects.id).await? {
            free = Some(objects);
        }
    }
    free.with_context(|| {
        format!(
            "other objects in {} have the name {}, which its repository needs. Choose another place with --in.",
            home.namespace,
            names.join(" and ")
        )
    })
}

async fn has_namesake(home: &Cluster, id: &RepositoryId) -> Result<bool> {
    let (service, secret, deployment) = tokio::try_join!(
        home.call(client::child::<Service>(&home.client, id)),
        home.call(client::child::<Secret>(&home.client, id)),
        home.call(client::child::<Deployment>(&home.client, id))
    )?;
    Ok(service.is_some_and(|one| !one.belongs_to(id))
        || secret.is_some_and(|one| !one.belongs_to(id))
        || deployment.is_some_and(|one| !one.belongs_to(id)))
}
