//! Finds repositories, including deleted ones of which only a PVC or a PV is left.

use anyhow::{Context, Result, anyhow, bail};
use borg_cluster::{client, deletion::Stage, plan::RepositoryObjects, workloads::pods::DefaultUser};
use borg_contract::{
    names::{RepositoryId, ScheduleId},
    values::text::is_dotted_name,
};
use borg_crds::{
    names::{MetadataExt, REPOSITORY},
    repository::StoredRepository,
    schedule::StoredSchedule,
};
use k8s_openapi::api::core::v1::{Namespace, PersistentVolume, PersistentVolumeClaim};
use kube::{Api, api::ListParams};

use super::{ApiError, Cluster, IfPermitted};
use crate::terminal::{UsageError, output};

impl Cluster {
    /// Reads the BorgBackupRepository and its PVC, and also its PVs and namespace if the user may read them.
    pub async fn objects(&self, id: &RepositoryId) -> Result<RepositoryObjects> {
        // Read the PVC and PVs first. A write that is conditional on their resourceVersion is then never planned from
        // an older BorgBackupRepository.
        let claim = self.call(client::child(&self.client, id)).await;
        let volumes = self.call(client::volumes(&self.client, id, claim.as_ref().ok().and_then(Option::as_ref))).await;
        // If several permissions are missing, report the one for the BorgBackupRepository.
        let resource = self.call(client::resource(&self.client, id)).await?;
        let (claim, volumes) = (claim?, volumes.if_permitted()?.unwrap_or_default());
        let mut objects = RepositoryObjects { resource, claim, volumes, ..RepositoryObjects::empty(id.clone()) };
        let namespace = self.namespace_object().await;
        let needs_namespace = objects.retained_volumes().next().is_some();
        objects.namespace = if needs_namespace { namespace? } else { namespace.if_permitted()?.flatten() };
        Ok(objects)
    }

    /// Like [`Self::objects`], but fails with the likely cause if there is no such repository.
    pub async fn find(&self, id: &RepositoryId) -> Result<RepositoryObjects> {
        let objects = self.objects(id).await?;
        if Stage::of(&objects) == Stage::Absent {
            return Err(self.not_found(id).await);
        }
        Ok(objects)
    }

    pub async fn not_found(&self, id: &RepositoryId) -> anyhow::Error {
        let everywhere: Api<StoredRepository> = Api::all(self.client.clone());
        let same_name = ListParams::default().fields(&format!("metadata.name={}", id.name));
        let namesakes = self.call(everywhere.list(&same_name)).await.map(|list| list.items).unwrap_or_default();
        let RepositoryId { namespace, name } = id;
        match (self.namespace_object().await, namesakes.into_iter().find_map(|found| found.metadata.namespace)) {
            (Ok(None), None) => ApiError::NoNamespace(namespace.clone()).into(),
            (Ok(None), Some(other)) => anyhow!(
                "the namespace {namespace} does not exist. There is a repository {name} in the namespace {other}; \
                 pass `-n {other}`."
            ),
            (_, Some(other)) => {
                anyhow!(
                    "the namespace {namespace} has no repository {name}. There is one in the namespace {other}; pass \
                     `-n {other}`."
                )
            }
            _ => anyhow!(
                "the namespace {namespace} has no repository {name}. Run `kubectl borg list -n {namespace}` to see \
                 its repositories, or choose another namespace with -n."
            ),
        }
    }

    /// Lists the repositories in the namespace, or in all namespaces.
    pub async fn list(&self, all_namespaces: bool) -> Result<Vec<RepositoryObjects>> {
        let client = || self.client.clone();
        let (resources, claims): (Api<StoredRepository>, Api<PersistentVolumeClaim>) = if all_namespaces {
            (Api::all(client()), Api::all(client()))
        } else {
            (Api::namespaced(client(), &self.namespace), Api::namespaced(client(), &self.namespace))
        };
        let volumes: Api<PersistentVolume> = Api::all(client());
        let (all, ours) = (ListParams::default(), ListParams::default().labels(REPOSITORY));
        let (resources, claims, volumes) = tokio::join!(
            self.call(resources.list(&all)),
            self.call(claims.list(&ours)),
            self.call(volumes.list(&ours))
        );
        let (resources, claims, volumes) = (resources?, claims?, volumes.if_permitted()?);
        if all_namespaces && volumes.is_none() {
            output::warning(
                "you are not allowed to list PersistentVolumes, so repositories in deleted namespaces are not shown.",
            );
        }
        let mut snapshots = RepositoryObjects::group(resources, claims, volumes.into_iter().flatten());
        snapshots.retain(|objects| all_namespaces || objects.id.namespace == self.namespace);
        if snapshots.is_empty() && !all_namespaces && matches!(self.namespace_object().await, Ok(None)) {
            bail!(ApiError::NoNamespace(self.namespace.clone()));
        }
        Ok(snapshots)
    }

    pub async fn default_user(&self) -> Result<DefaultUser, ApiError> {
        Ok(DefaultUser::of(self.namespace_object().await.if_permitted()?.flatten().as_ref()))
    }

    /// Whether the namespace enforces Pod Security `restricted`. False if the user may not read the namespace.
    pub async fn is_restricted(&self) -> Result<bool, ApiError> {
        let namespace = self.namespace_object().await.if_permitted()?.flatten();
        Ok(namespace
            .is_some_and(|namespace| namespace.label("pod-security.kubernetes.io/enforce") == Some("restricted")))
    }

    pub async fn namespace_object(&self) -> Result<Option<Namespace>, ApiError> {
        self.call(Api::all(self.client.clone()).get_opt(&self.namespace)).await
    }
}

impl Cluster {
    /// The name of the schedule that a user means. That of a PVC stands for its only schedule, unless a schedule has it.
    pub async fn schedule_meant(&self, typed: &str) -> Result<String> {
        if !is_dotted_name(typed) || self.get::<StoredSchedule>(typed).await?.is_some() {
            return Ok(typed.to_owned());
        }
        let all = self.call(self.api::<StoredSchedule>().list(&ListParams::default())).await.if_permitted()?;
        let own = all.into_iter().flatten().filter(|one| one.spec().is_ok_and(|spec| spec.claim_name() == Some(typed)));
        match Vec::from_iter(own.map(|one| one.id().known_as().to_owned())).as_slice() {
            [] => Ok(typed.to_owned()),
            [only] => Ok(only.clone()),
            several => bail!(UsageError(format!(
                "several schedules back up the PVC {typed}. Name one of them: {}.",
                several.join(", ")
            ))),
        }
    }

    /// `name` can be `PARENT/PVC`.
    pub async fn schedule(&self, name: &str) -> Result<StoredSchedule> {
        let id = ScheduleId::parse(&self.namespace, name);
        ScheduleId::validate_name(&id.name).map_err(|cause| anyhow!(cause))?;
        self.get(&id.name).await?.with_context(|| {
            format!(
                "the namespace {0} has no schedule {name}. Run `kubectl borg schedule list -n {0}` to see its \
                 schedules, or choose another namespace with -n.",
                self.namespace
            )
        })
    }
}
