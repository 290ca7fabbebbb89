//! One restore into one PVC: a Job that looks for the archive, and then a Job that extracts it.

use std::fmt;

use anyhow::{Context, Result, bail};
use borg_cluster::workloads::{
    claims::has_volume,
    job::JobBuilder,
    placement,
    pods::{DefaultUser, run_as_reader},
};
use borg_contract::{
    job::{ArchiveChoice, DATA_DIR, ExtractRequest, JobRequest, RestoreWish},
    names::allow_root_command,
    values::text::sha256,
};
use borg_crds::{
    names::{MetadataExt, RESTORING},
    repository::PodSettings,
    schedule::StoredSchedule,
};
use k8s_openapi::{
    DeepMerge,
    api::core::v1::{PersistentVolumeClaim, Pod},
};
use kube::api::ListParams;
use serde::Serialize;

use super::{Restoration, fence::Fence, node, target, target::Destination};
use crate::{
    cluster::{
        Cluster,
        schedule::jobs::{Access, JobFailed, JobSlot, PodRefused, Reader},
    },
    terminal::{
        interruption::{Interrupted, unless_interrupted},
        output,
    },
};

/// This is printed by `-o json`, so its fields are a public format.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Restored {
    archive: String,
    pub claim: String,
    original_bytes: Option<i64>,
    /// How many files and directories --exact has removed.
    removed_count: usize,
    /// The archive of what the restore has overwritten.
    previous_archive: Option<String>,
    warning: String,
}

impl fmt::Display for Restored {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Restored {} into the PVC {}.", self.archive, self.claim)?;
        if self.removed_count > 0 { write!(f, " Paths that were removed: {}.", self.removed_count) } else { Ok(()) }
    }
}

impl Restoration {
    /// `None` after a dry run, which prints its own result.
    pub async fn restore_into_claim(
        &self,
        cluster: &Cluster,
        schedule: Option<&StoredSchedule>,
        destination: &Destination,
    ) -> Result<Option<Restored>> {
        let (name, purpose) = (job_name(&destination.claim), format!("a restore into the PVC {}", destination.claim));
        let slot = JobSlot::new(cluster, name, purpose, self.origin.route.deadline());
        slot.ensure_free().await?;
        let attempt = async |access: &Access| self.attempt(cluster, access, &slot, destination).await;
        Box::pin(self.origin.route.with_access(cluster, schedule, &slot.name, attempt)).await
    }

    /// Restores, and then cleans up whatever the outcome was. An extraction that is still running is left to finish.
    async fn attempt(
        &self,
        cluster: &Cluster,
        access: &Access,
        slot: &JobSlot<'_>,
        destination: &Destination,
    ) -> Result<Option<Restored>> {
        let (fence, claim) = (Fence::new(cluster, &self.path, self.recovers), &destination.claim);
        let outcome = unless_interrupted(Box::pin(self.restore(cluster, access, slot, &fence, destination))).await;
        let has_failed_with = |is_cause: fn(&anyhow::Error) -> bool| outcome.as_ref().is_err_and(is_cause);
        if has_failed_with(anyhow::Error::is::<PodRefused>) {
            slot.remove().await?;
            fence.may_have_written.set(false);
        }
        fence.abandon().await?;
        slot.clean_up().await?;
        if outcome.is_err() && slot.is_busy().await? {
            output::note(&format!(
                "The restore into the PVC {claim} continues in the cluster. {} No run reads the PVC until you repeat \
                 this command, or see the Job succeed and run `kubectl annotate pvc {claim} -n {} {RESTORING}-`.",
                slot.how_to_follow(),
                cluster.namespace
            ));
            return outcome;
        }
        access.give_up(cluster).await?;
        if has_failed_with(anyhow::Error::is::<Interrupted>) && !self.dry_run {
            output::note(&format!(
                "The restore into the PVC {claim} was stopped before it was complete. Run this command again to \
                 restore."
            ));
        }
        outcome
    }

    async fn restore(
        &self,
        cluster: &Cluster,
        access: &Access,
        slot: &JobSlot<'_>,
        fence: &Fence<'_>,
        destination: &Destination,
    ) -> Result<Option<Restored>> {
        let claim = &destination.claim;
        let target: Option<PersistentVolumeClaim> = cluster.get(claim).await?;
        target.iter().try_for_each(target::ensure_writable)?;
        if !self.dry_run && !cluster.may("patch", "persistentvolumeclaims").await? {
            bail!(
                "nothing was restored. A restore marks its PVC until it is complete, so you need the permission to patch \
                 persistentvolumeclaims in the namespace {}.",
                cluster.namespace
            );
        }
        self.ensure_no_users(cluster, claim).await?;
        access.obtain(cluster, &slot.deadline).await?;
        let pods = cluster.call(cluster.api::<Pod>().list(&ListParams::default())).await?.items;
        let mut settings = self.origin.pod_settings(access)?;
        settings.security_context.get_or_insert_default().merge_from(self.run_as.clone().unwrap_or_default());
        target.iter().for_each(|target| placement::join(&mut settings, target, &pods));
        let default_user = cluster.default_user().await?;
        let builder = async |settings: &PodSettings, request: JobRequest| {
            ensure_allowed_user(cluster, settings).await?;
            self.origin.builder(cluster, access, settings, default_user, &request).await
        };
        let reading = |target: Option<&PersistentVolumeClaim>, builder: JobBuilder| match target {
            Some(target) => builder.reading(claim, placement::attaches_read_only(target, &pods, default_user)),
            None => builder,
        };
        let url = access.spec.repository(&cluster.namespace).url();
        let look_up = async |settings: &PodSettings, target: Option<&PersistentVolumeClaim>, choice: ArchiveChoice| {
            let lookup = reading(target, builder(settings, JobRequest::Inspect { url: url.clone(), choice }).await?);
            let lookup = slot.start(lookup, true).await?;
            access.end_with(cluster, Some(&lookup)).await?;
            let found = slot.follow(&lookup).await.context("nothing was restored")?;
            access.end_with(cluster, None).await?;
            slot.remove().await.map(|()| found)
        };

        output::note(
            "Looking for the archive. If a backup is running, this waits for it to finish. Nothing is restored yet.",
        );
        let is_unfinished = target.as_ref().is_some_and(|target| target.annotation(RESTORING).is_some());
        let restore = destination.choice.restore.clone().map(|wish| RestoreWish { is_unfinished, ..wish });
        let choice = ArchiveChoice {
            is_for_exact_restore: self.exact,
            expects_no_other_files: !self.exact && !self.merge && !self.dry_run,
            // Where the cluster assigns users, no owner can be chosen.
            expects_own_files: self.run_as.is_none() && default_user == DefaultUser::Fixed && !self.dry_run,
            restore,
            ..destination.choice.clone()
        };
        // The pod that first mounts a PVC can decide its node, so that waits until the archive is known.
        let bound = target.as_ref().filter(|target| has_volume(target));
        let mut found = look_up(&settings, bound, choice.clone()).await?;
        let archive = found.archive.clone().context("the Job that looks for the archive did not report one.")?;
        if !found.message.is_empty() {
            output::warning(&found.message);
        }

        if self.run_as.is_none() {
            run_as_reader(&mut settings, found.reader.as_ref(), default_user);
        }
        let request = ExtractRequest { archive: archive.clone(), paths: self.path.clone(), is_exact: self.exact };
        if self.dry_run {
            let standby = reading(bound, builder(&settings, JobRequest::StandBy).await?);
            return self
                .preview(&Reader::start(cluster, access, slot, standby).await?, request, claim)
                .await
                .map(|()| None);
        }
        ensure_allowed_user(cluster, &settings).await?;
        let (target, is_unseen) = match &target {
            Some(target) => (target.clone(), bound.is_none()),
            None => self.create_claim(cluster, &access.spec, destination, &found, fence.mark_of_new_claim()).await?,
        };
        node::choose(cluster, &mut settings, &target, found.claim.as_ref().filter(|original| original.name == *claim))
            .await?;
        if is_unseen {
            let choice = ArchiveChoice { archive: Some(archive.clone()), ..choice };
            found.target_holds_data = look_up(&settings, Some(&target), choice).await?.target_holds_data;
        }
        let extraction = builder(&settings, JobRequest::Extract { url: url.clone(), request }).await?;
        self.confirm(cluster, &target, &found).await?;
        if slot.deadline.left().is_zero() {
            bail!("timed out after {}s, before anything was restored.", slot.deadline.length.as_secs());
        }
        fence.raise(&target, &slot.deadline).await?;
        let previous_archive = match found.target_holds_data && self.backup_first {
            true => self.back_up_first(cluster, slot, &target, &archive).await?,
            false => None,
        };
        self.ensure_no_users(cluster, claim).await?;
        let extraction = if found.target_holds_data { extraction } else { extraction.owning_its_volumes() };
        if !found.target_holds_data {
            self.until_unmounted(cluster, slot, claim).await?;
        }
        fence.may_have_written.set(true);
        let extraction = slot.start(extraction.with_claim(claim, DATA_DIR, false), false).await?;
        access.end_with(cluster, Some(&extraction)).await?;
        let done = slot.follow(&extraction).await.map_err(|error| match error.downcast_ref() {
            Some(JobFailed(report)) if report.is_target_unchanged => {
                fence.may_have_written.set(false);
                error.context(format!("nothing was restored, and the PVC {claim} is unchanged"))
            }
            _ => error.context(format!(
                "the restore into the PVC {claim} is incomplete, and no run reads the PVC until one is complete"
            )),
        })?;
        self.mark_as_restored(cluster, fence, &target, destination, &found).await?;

        if !done.message.is_empty() {
            output::warning(&done.message);
        }
        let warning = format!("{} {}", found.message, done.message).trim().to_owned();
        let (original_bytes, removed_count) = (found.original_bytes, done.removed_count);
        Ok(Some(Restored { archive, claim: claim.clone(), original_bytes, removed_count, previous_archive, warning }))
    }
}

/// The name is derived from the PVC's, so that two restores never write to the same PVC at once.
pub fn job_name(claim: &str) -> String {
    format!("borg-restore-{:.10}", sha256(claim))
}

/// Refuses root in a restricted namespace, where Kubernetes would accept the Job but never create its pod.
async fn ensure_allowed_user(cluster: &Cluster, settings: &PodSettings) -> Result<()> {
    let is_root = settings.security_context.as_ref().is_some_and(|context| context.run_as_user == Some(0));
    if is_root && cluster.is_restricted().await? {
        bail!(
            "nothing was restored. This restore runs as root, to give the files their owners back, but the namespace \
             {} enforces Pod Security restricted. Run {} first, or pass --run-as 1000 to give every file to that \
             user.",
            cluster.namespace,
            allow_root_command(&cluster.namespace)
        );
    }
    Ok(())
}
