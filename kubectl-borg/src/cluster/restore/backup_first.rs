//! Backs up what a restore in place is about to overwrite, with the PVC's own schedule.

use anyhow::{Result, anyhow};
use borg_cluster::workloads::{description::describe, placement};
use borg_contract::job::{BackupRequest, JobRequest};
use borg_crds::{names::MetadataExt, schedule::StoredSchedule};
use k8s_openapi::api::core::v1::{PersistentVolumeClaim, Pod};
use kube::api::ListParams;

use super::{Restoration, fence};
use crate::{
    cluster::{
        Cluster,
        schedule::jobs::{Access, JobSlot},
    },
    terminal::output,
};

impl Restoration {
    /// Returns the archive. There is none if the PVC has no schedule, or none of the paths.
    pub(super) async fn back_up_first(
        &self,
        cluster: &Cluster,
        slot: &JobSlot<'_>,
        claim: &PersistentVolumeClaim,
        restored: &str,
    ) -> Result<Option<String>> {
        let name = claim.name_str();
        let is_own = |schedule: &StoredSchedule| schedule.spec().is_ok_and(|spec| spec.claim_name() == Some(name));
        let own = fence::readers(cluster, name).await?.into_iter().filter(is_own);
        let Some(schedule) = own.max_by_key(|one| one.status().is_some_and(|status| status.has_access)) else {
            output::note(&format!("The PVC {name} has no schedule, so its present files are not backed up first."));
            return Ok(None);
        };
        let archive = self.run_backup(cluster, slot, claim, &schedule, restored).await.map_err(|error| {
            anyhow!("nothing was restored, because the PVC {name} could not be backed up first: {error:#} To restore without that backup, pass --backup-first=false.")
        })?;
        if let Some(archive) = &archive {
            let paths: String = self
                .path
                .iter()
                .map(|path| format!(" --path {}", shlex::try_quote(&path.to_string()).unwrap_or_default()))
                .collect();
            let restore = cluster.command("restore", schedule.id().known_as());
            output::note(&format!(
                "To undo this restore within 30 days, run `{restore} --to-claim {name} --exact --archive {archive}{paths}`."
            ));
        }
        Ok(archive)
    }

    async fn run_backup(
        &self,
        cluster: &Cluster,
        slot: &JobSlot<'_>,
        claim: &PersistentVolumeClaim,
        schedule: &StoredSchedule,
        restored: &str,
    ) -> Result<Option<String>> {
        let access = Access::of(schedule)?;
        access.obtain(cluster, &slot.deadline).await?;
        let backup = BackupRequest {
            claim: Some(describe(claim, &schedule.id().series())),
            ..schedule.backup_request(&access.spec)
        };
        let (mut settings, user) = (self.origin.pod_settings(&access)?, cluster.default_user().await?);
        if self.run_as.as_ref().is_some_and(|given| given.run_as_user == Some(0)) {
            settings.security_context.get_or_insert_default().run_as_user = Some(0);
        }
        let pods = cluster.call(cluster.api::<Pod>().list(&ListParams::default())).await?.items;
        placement::join(&mut settings, claim, &pods);
        let request =
            JobRequest::BackupBeforeRestore { backup, archive: restored.to_owned(), paths: self.path.clone() };
        let builder = self.origin.builder(cluster, &access, &settings, user, &request).await?;
        // It leaves the PVC as it is, so it ends with this command.
        let job = slot
            .start(builder.reading(claim.name_str(), placement::attaches_read_only(claim, &pods, user)), true)
            .await?;
        let report = slot.follow(&job).await?;
        slot.remove().await.map(|()| report.archive)
    }
}
