//! Gives the plugin's Jobs access to a repository. They use the ssh key of an existing schedule, or of a temporary
//! schedule that is created for a restore.

use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use borg_cluster::{
    plan::Write,
    workloads::{job::JobBuilder, limits, passphrase_copy::GIVEN, pods::DefaultUser},
};
use borg_contract::{job::JobRequest, names::ScheduleId};
use borg_crds::{
    names::{MetadataExt, ScheduleMarks},
    repository::{PodSettings, condition::STALLED},
    schedule::{DESTINATION_DELETED, ScheduleSpec, ScheduleStatus, SecretKey, StoredSchedule},
};
use k8s_openapi::api::{batch::v1::Job, core::v1::Secret};
use kube::Resource;
use serde_json::json;

use crate::cluster::{
    Cluster, Deadline, IfPermitted, Presence,
    schedule::{lookup, passphrases},
    waiting::Waiter,
};

const PATIENCE: Duration = Duration::from_mins(5);

pub struct Access {
    pub spec: ScheduleSpec,
    id: ScheduleId,
    origin: Origin,
}

#[derive(PartialEq)]
enum Origin {
    /// One of the user's schedules, which is left as it is.
    UsersSchedule,
    /// A schedule without a source that this command creates and deletes, together with a Secret for the passphrase.
    Temporary { passphrase: Vec<u8> },
}

impl Access {
    pub fn of(schedule: &StoredSchedule) -> Result<Self> {
        let spec = schedule
            .spec()
            .map_err(|cause| anyhow!("the BorgBackupSchedule {} is malformed: {cause}.", schedule.name_str()))?;
        Ok(Self { spec: spec.clone(), id: schedule.id(), origin: Origin::UsersSchedule })
    }

    /// The temporary schedule is subject to the repository's `allowedNamespaces`, and owns its passphrase Secret.
    pub fn temporary(cluster: &Cluster, name: &str, like: &ScheduleSpec, passphrase: Vec<u8>) -> Self {
        let reference = SecretKey { name: name.to_owned(), key: None };
        let spec =
            ScheduleSpec { pod: like.pod.clone(), ..ScheduleSpec::access_only(like.destination.clone(), reference) };
        Self { spec, id: ScheduleId::new(&cluster.namespace, name), origin: Origin::Temporary { passphrase } }
    }

    /// Returns once the repository accepts the schedule's ssh key.
    pub async fn obtain(&self, cluster: &Cluster, deadline: &Deadline) -> Result<()> {
        if let Origin::Temporary { passphrase } = &self.origin {
            self.create(cluster, passphrase, deadline).await?;
        }
        let is_served = |status: &ScheduleStatus| {
            status.has_access && status.holds(STALLED).is_none_or(|stall| stall.reason != DESTINATION_DELETED)
        };
        lookup::until(cluster, self.id.known_as(), &mut Waiter::new(deadline.or_after(PATIENCE)), is_served).await?;
        let name = &self.spec.passphrase_secret_ref.name;
        let missing = || {
            format!(
                "the Secret {name} with the schedule's passphrase does not exist. You can restore without it by \
                 passing --from to `kubectl borg restore`."
            )
        };
        cluster.get::<Secret>(name).await?.with_context(missing).map(drop)
    }

    async fn create(&self, cluster: &Cluster, passphrase: &[u8], deadline: &Deadline) -> Result<()> {
        if let Some(trouble) = Presence::of_operator(cluster).await?.trouble() {
            bail!("{trouble}");
        }
        self.give_up(cluster).await?;
        let (name, mut waiter) = (&self.id.name, Waiter::new(deadline.or_after(PATIENCE)));
        while cluster.get::<Secret>(name).await?.is_some() {
            waiter.pause(&format!("The Secret {name} of an earlier restore has not been deleted yet.")).await?;
        }
        let mut schedule = StoredSchedule::new(cluster.own_metadata(name), self.spec.clone());
        schedule.metadata = cluster.write(&Write::Create(schedule.clone().into())).await?.metadata().clone();
        let mut secret = passphrases::secret(cluster, &self.spec.passphrase_secret_ref, passphrase, GIVEN);
        secret.metadata.labels = cluster.own_metadata(name).labels;
        secret.metadata.owner_references = Some(Vec::from_iter(schedule.owner_ref(&())));
        cluster.write(&Write::Create(secret.into())).await?;
        Ok(())
    }

    /// Makes `job` the owner of a temporary schedule, so that the schedule and its Secret are deleted with the Job even
    /// if this command is killed. `None` removes the owner.
    pub async fn end_with(&self, cluster: &Cluster, job: Option<&Job>) -> Result<()> {
        if self.origin != Origin::UsersSchedule {
            let owners = Vec::from_iter(job.and_then(|job| job.owner_ref(&())));
            cluster
                .patch::<StoredSchedule>(&self.id.name, json!({"metadata": {"ownerReferences": owners}}))
                .await
                .if_permitted()?;
        }
        Ok(())
    }

    /// Builds a Job that mounts no PVC, and has the same pod settings as the schedule's runs.
    pub async fn plain_builder(&self, cluster: &Cluster, request: &JobRequest) -> Result<JobBuilder> {
        self.builder(cluster, &self.spec.pod.clone().unwrap_or_default(), cluster.default_user().await?, request).await
    }

    pub async fn builder(
        &self,
        cluster: &Cluster,
        settings: &PodSettings,
        user: DefaultUser,
        request: &JobRequest,
    ) -> Result<JobBuilder> {
        let image = self.image(cluster).await?;
        let mut settings = settings.clone();
        if settings.resources.is_none() {
            settings.resources = limits::required_resources(&cluster.limit_ranges().await?);
        }
        // With the same labels, a NetworkPolicy that allows the schedule's runs also allows this Job.
        settings.labels.get_or_insert_default().extend(self.id.labels());
        let builder =
            JobBuilder::new(&image, settings, user, request).with_access(&self.id, &self.spec.passphrase_secret_ref);
        Ok(builder.with_service_account(self.spec.service_account_name.as_deref()))
    }

    pub async fn image(&self, cluster: &Cluster) -> Result<String> {
        let image = cluster.schedule(&self.id.name).await?.status().and_then(|status| status.image.clone());
        image.context("the operator has not reported an image in the schedule's status.")
    }

    /// Deletes the temporary schedule, if there is one.
    pub async fn give_up(&self, cluster: &Cluster) -> Result<()> {
        let own = |found: &StoredSchedule| {
            self.origin != Origin::UsersSchedule && found.spec().is_ok_and(ScheduleSpec::is_access_only)
        };
        if let Some(schedule) = cluster.get(&self.id.name).await?.filter(own).filter(|found| !found.is_deleting()) {
            cluster.write(&Write::Delete(schedule.into())).await?;
        }
        Ok(())
    }
}
