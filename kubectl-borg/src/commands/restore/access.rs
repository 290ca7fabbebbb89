//! How a restore's pods get in: with a schedule's key, or with that of one which exists only for them.

use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use borg_crds::{
    marks::Marks,
    pods::DefaultUser,
    repository::PodSettings,
    schedule::{Destination, ScheduleId, ScheduleSpec, SecretKey, StoredSchedule, order::Order, runner::Runner},
    write::Write,
};
use k8s_openapi::api::core::v1::Secret;
use kube::Resource;

use crate::{
    cluster::{Cluster, Presence},
    schedules,
    waiting::Waiter,
};

const PATIENCE: Duration = Duration::from_mins(5);

pub struct Access {
    pub spec: ScheduleSpec,
    id: ScheduleId,
    is_temporary: bool,
}

impl Access {
    pub async fn of_schedule(cluster: &Cluster, name: &str) -> Result<Self> {
        let schedule = cluster.schedule(name).await;
        let schedule =
            schedule.map_err(|error| anyhow!("{error:#} Without a schedule, pass --from and --passphrase-file."))?;
        let spec = schedule.spec().map_err(|cause| anyhow!("{name} is malformed: {cause}."))?.clone();
        Ok(Self { spec, id: schedule.id(), is_temporary: false })
    }

    /// It is subject to the repository's `allowedNamespaces` like any schedule, and owns its copy of the passphrase.
    pub async fn temporary(cluster: &Cluster, name: &str, repository: &Destination, passphrase: &str) -> Result<Self> {
        if let Some(trouble) = Presence::of_operator(cluster).await?.trouble() {
            bail!("{trouble}");
        }
        let id = ScheduleId::new(&cluster.namespace, name);
        let reference = SecretKey { name: name.to_owned(), key: None };
        let spec =
            ScheduleSpec { destination: repository.clone(), passphrase_secret_ref: reference, ..Default::default() };
        let access = Self { spec, id, is_temporary: true };
        access.give_up(cluster).await?;
        let mut waiter = Waiter::new(PATIENCE);
        while cluster.get::<Secret>(name).await?.is_some() {
            waiter.pause(&format!("The Secret {name} of an earlier restore is still there.")).await?;
        }

        let mut schedule = StoredSchedule::new(cluster.metadata(name), access.spec.clone());
        schedule.metadata = cluster.write(&Write::Create(schedule.clone().into())).await?.metadata().clone();
        let mut secret = schedules::passphrase_secret(cluster, &access.spec.passphrase_secret_ref, passphrase);
        secret.metadata.owner_references = Some(Vec::from_iter(schedule.owner_ref(&())));
        cluster.write(&Write::Create(secret.into())).await?;
        Ok(access)
    }

    pub async fn until_in_force(&self, cluster: &Cluster) -> Result<()> {
        schedules::until(cluster, &self.id.name, &mut Waiter::new(PATIENCE), |status| status.has_access).await?;
        let name = &self.spec.passphrase_secret_ref.name;
        let missing = || format!("the Secret {name} is gone. Pass --from and --passphrase-file.");
        cluster.get::<Secret>(name).await?.with_context(missing).map(drop)
    }

    pub async fn runner(
        &self,
        cluster: &Cluster,
        settings: &PodSettings,
        user: DefaultUser,
        order: &Order,
    ) -> Result<Runner> {
        let schedule = cluster.schedule(&self.id.name).await?;
        let image =
            schedule.status().and_then(|status| status.image.as_deref()).context("the schedule names no image.")?;
        let mut settings = settings.clone();
        // A network policy that lets the schedule's runs out then lets this out too.
        settings.labels.get_or_insert_default().extend(self.id.labels());
        Ok(Runner::new(image, settings, user, order).with_access(&self.id, &self.spec.passphrase_secret_ref))
    }

    pub async fn give_up(&self, cluster: &Cluster) -> Result<()> {
        let own = |found: &StoredSchedule| self.is_temporary && found.spec().is_ok_and(|spec| spec.source.is_none());
        if let Some(schedule) = cluster.get(&self.id.name).await?.filter(own).filter(|found| !found.is_deleting()) {
            cluster.write(&Write::Delete(schedule.into())).await?;
        }
        Ok(())
    }
}
