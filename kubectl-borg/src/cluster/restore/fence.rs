//! Keeps runs away from a PVC from before a restore writes to it until that restore is complete.

use std::{
    cell::{Cell, RefCell},
    collections::BTreeMap,
};

use anyhow::{Context, Result};
use borg_cluster::workloads::{progress::phase_of, restoring};
use borg_contract::values::{archive_path::ArchivePath, text::sha256};
use borg_crds::{
    names::{MetadataExt, RESTORING, SCHEDULE, ScheduleMarks, TASK},
    schedule::{Phase, StoredSchedule},
};
use k8s_openapi::api::{
    batch::v1::{CronJob, Job},
    core::v1::PersistentVolumeClaim,
};
use kube::api::ListParams;
use serde_json::json;

use crate::{
    cluster::{Cluster, Deadline, IfPermitted, waiting::Waiter},
    terminal::output,
};

const WHOLE: &str = "true";
/// `recover` has found the PVC empty, and has begun to fill it. Only then may it overwrite the PVC's files.
pub const RECOVERING: &str = "recover";

pub struct Fence<'a> {
    cluster: &'a Cluster,
    /// The value of [`RESTORING`] for this restore. Only the same restore or a whole one removes it again.
    mark: String,
    /// The PVC as it was before the fence was raised.
    before: RefCell<Option<PersistentVolumeClaim>>,
    /// The operator suspends these CronJobs too, but it may be down.
    suspended: RefCell<Vec<String>>,
    pub may_have_written: Cell<bool>,
}

impl<'a> Fence<'a> {
    pub fn new(cluster: &'a Cluster, paths: &[ArchivePath], recovers: bool) -> Self {
        let mark = if recovers {
            RECOVERING.to_owned()
        } else if paths.is_empty() {
            WHOLE.to_owned()
        } else {
            format!("paths-{:.10}", sha256(&json!(paths).to_string()))
        };
        Self {
            cluster,
            mark,
            before: RefCell::default(),
            suspended: RefCell::default(),
            may_have_written: false.into(),
        }
    }

    /// A new PVC can be bound to a volume that holds data.
    pub fn mark_of_new_claim(&self) -> &str {
        if self.is_whole() { WHOLE } else { &self.mark }
    }

    fn is_whole(&self) -> bool {
        [WHOLE, RECOVERING].contains(&self.mark.as_str())
    }

    /// Returns once no run reads `claim`, and none can start.
    pub async fn raise(&self, claim: &PersistentVolumeClaim, deadline: &Deadline) -> Result<()> {
        let (cluster, name) = (self.cluster, claim.name_str());
        let mark = if self.is_whole() || claim.annotation(RESTORING).is_none_or(|earlier| earlier == self.mark) {
            &self.mark
        } else {
            WHOLE
        };
        self.before.replace(Some(claim.clone()));
        let marked = self.annotate(claim, [(RESTORING, Some(mark.to_owned()))].into()).await;
        marked.with_context(|| format!("nothing was restored, because the PVC {name} could not be annotated"))?;
        for schedule in readers(cluster, name).await? {
            let cron_job = cluster.get::<CronJob>(schedule.name_str()).await.if_permitted()?.flatten();
            let is_active = |own: &CronJob| own.spec.as_ref().is_some_and(|spec| spec.suspend != Some(true));
            if cron_job.is_some_and(|found| schedule.id().owns(&found) && is_active(&found)) {
                self.suspended.borrow_mut().push(schedule.name_str().to_owned());
                self.suspend(schedule.name_str(), true).await?;
            }
            let runs = ListParams::default().labels(&format!("{SCHEDULE}={},!{TASK}", schedule.name_str()));
            let is_run = |job: &Job| phase_of(job) == Phase::Running && job.name_str() != schedule.id().cache();
            let mut waiter = Waiter::new(deadline.clone());
            while cluster.call(cluster.api::<Job>().list(&runs)).await.if_permitted()?.iter().flatten().any(is_run) {
                let cancel = cluster.command("schedule cancel", schedule.id().known_as());
                waiter.pause(&format!("A run is reading the PVC {name}. To stop it, use `{cancel}`.")).await?;
            }
        }
        Ok(())
    }

    /// After a restore that has succeeded. The PVC gets `annotations` in the same write.
    pub async fn lower(&self, mut annotations: BTreeMap<&str, Option<String>>) -> Result<()> {
        let Some(claim) = self.before.take() else { return Ok(()) };
        let unfinished = claim.annotation(RESTORING).filter(|earlier| !self.is_whole() && *earlier != self.mark);
        if let Some(advice) = unfinished.and(restoring::unfinished(&claim)) {
            output::warning(&advice);
        }
        annotations.insert(RESTORING, unfinished.map(str::to_owned));
        self.release(&claim, annotations).await
    }

    /// After a restore that has failed. The fence stays unless the PVC is as it was.
    pub async fn abandon(&self) -> Result<()> {
        let Some(claim) = self.before.take() else { return Ok(()) };
        if self.may_have_written.get() {
            return Ok(());
        }
        self.release(&claim, [(RESTORING, claim.annotation(RESTORING).map(str::to_owned))].into()).await
    }

    async fn release(&self, claim: &PersistentVolumeClaim, annotations: BTreeMap<&str, Option<String>>) -> Result<()> {
        let is_free = annotations.get(RESTORING).is_some_and(Option::is_none);
        self.annotate(claim, annotations).await?;
        let suspended = self.suspended.take();
        if is_free {
            for name in &suspended {
                self.suspend(name, false).await?;
            }
        }
        Ok(())
    }

    async fn annotate(&self, claim: &PersistentVolumeClaim, annotations: BTreeMap<&str, Option<String>>) -> Result<()> {
        let patch = json!({"metadata": {"uid": claim.uid_str(), "annotations": annotations}});
        Ok(self.cluster.patch::<PersistentVolumeClaim>(claim.name_str(), patch).await?)
    }

    async fn suspend(&self, cron_job: &str, suspend: bool) -> Result<()> {
        Ok(self
            .cluster
            .patch::<CronJob>(cron_job, json!({"spec": {"suspend": suspend}}))
            .await
            .if_permitted()
            .map(drop)?)
    }
}

/// The schedules whose runs read the PVC.
pub async fn readers(cluster: &Cluster, claim: &str) -> Result<Vec<StoredSchedule>> {
    let all = cluster.call(cluster.api::<StoredSchedule>().list(&ListParams::default())).await.if_permitted()?;
    Ok(all
        .into_iter()
        .flatten()
        .filter(|one| one.spec().is_ok_and(|spec| spec.read_claims().any(|read| read == claim)))
        .collect())
}
