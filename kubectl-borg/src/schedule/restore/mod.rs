mod target;

use std::{path::PathBuf, time::Duration};

use anyhow::{Context, Result, anyhow, bail};
use borg_crds::{
    api::{repository::PodSettings, schedule::Destination},
    contract::job::{ArchiveChoice, DATA_DIR, JobRequest, User},
    names::{RepositoryId, ScheduleId, allow_root_command},
    values::{
        period::{Period, parse_time, parse_timeout},
        size::Size,
        text::{is_dotted_name, sha256},
    },
    workloads::{placement, pods::DefaultUser},
};
use clap::Args;
use jiff::Timestamp;
use k8s_openapi::{
    DeepMerge,
    api::core::v1::{PersistentVolumeClaim, Pod, PodSecurityContext},
};
use kube::api::ListParams;
use serde_json::{Value, json};

use super::{
    jobs::{Access, JobFailed, JobSlot, PodRefused},
    lookup, passphrases,
};
use crate::{
    cluster::{Cluster, ConnectionFlags},
    terminal::{
        UsageError,
        interruption::{Interrupted, unless_interrupted},
        output::{self, Format},
    },
};

#[derive(Args)]
#[command(
    after_help = "The restore runs as a Job in the cluster. If the PVC already holds data, the Job checks the free \
space and reads the whole archive before it overwrites anything. Files from the archive then replace files of the same \
name, and other files are kept. If you interrupt this command while it is looking for the archive, nothing is \
restored. Once it has printed \"Extracting\", the Job continues even if you interrupt the command.

Examples:
  kubectl borg restore db --to-claim db-data-restored
  kubectl borg restore db --before 2026-12-24
  kubectl borg restore db --from backups/main
  kubectl borg restore db --from backups/main --passphrase-file db.passphrase"
)]
pub struct Restore {
    /// The schedule that made the archives; with --from it need not exist, and may be written as NAMESPACE.NAME
    #[arg(required_unless_present = "from")]
    name: Option<String>,
    /// The PVC to restore into, which is created if it does not exist [default: NAME-restored]
    #[arg(long, value_name = "PVC")]
    to_claim: Option<String>,
    /// The name of the archive to restore [default: the newest complete archive]
    #[arg(long)]
    archive: Option<String>,
    /// Restore the newest archive made up to this time, date or age, such as 2026-12-24T12:00:00Z or 3d
    #[arg(long, value_name = "TIME", conflicts_with = "archive", value_parser = past)]
    before: Option<Timestamp>,
    /// The repository as NAME or NAMESPACE/NAME; use this if the schedule was deleted
    #[arg(long, value_name = "REPOSITORY", value_parser = lookup::destination)]
    from: Option<Destination>,
    /// A file with the repository's passphrase, or - for standard input [default: the operator's copy of a generated
    /// passphrase]
    #[arg(long, value_name = "FILE", requires = "from")]
    passphrase_file: Option<PathBuf>,
    /// The size of a new PVC [default: enough for the archive, and at least the size of the source PVC]
    #[arg(long, value_name = "SIZE")]
    storage: Option<Size>,
    /// The StorageClass of a new PVC [default: that of the source PVC, or the cluster's default]
    #[arg(long, value_name = "CLASS")]
    storage_class: Option<String>,
    /// The user that writes the files; only root (0) can restore other owners [default: the user that made the backup]
    #[arg(long, value_name = "UID[:GID]", value_parser = lookup::user)]
    run_as: Option<PodSecurityContext>,
    /// Settings for the Jobs' pods as JSON or YAML, in the format of a schedule's spec.pod, such as '{nodeSelector:
    /// {disk: ssd}}'
    #[arg(long, value_name = "SETTINGS", value_parser = lookup::pod_settings)]
    pod: Option<Value>,
    /// Accept an archive that fails borg's authentication, such as one that was renamed with Borg 1.2.4 or older
    #[arg(long)]
    allow_unauthenticated: bool,
    /// Do not ask for confirmation if the PVC holds data
    #[arg(short, long)]
    yes: bool,
    /// How long to wait, such as 10m [default: no limit]
    #[arg(long, value_name = "DURATION", value_parser = parse_timeout)]
    timeout: Option<Duration>,
    /// The output format
    #[arg(short, long, value_name = "FORMAT")]
    output: Option<Format>,
}

fn past(text: &str) -> Result<Timestamp> {
    let ago = || Timestamp::now().checked_sub(text.parse::<Period>().ok()?.length()?).ok();
    parse_time(text).or_else(ago).context("write a time as 2026-12-24T12:00:00Z, a date as 2026-12-24, or an age as 3d")
}

impl Restore {
    pub async fn run(self, connection: &ConnectionFlags) -> Result<()> {
        let stem = self.name.as_deref().or(self.from.as_ref().map(|from| &*from.name)).unwrap_or_default();
        let claim =
            self.to_claim.clone().unwrap_or_else(|| format!("{}-restored", stem.rsplit('.').next().unwrap_or(stem)));
        if !claim.starts_with(char::is_alphanumeric) || !is_dotted_name(&claim) {
            bail!(UsageError(format!(
                "\"{claim}\" is not a valid name for a PVC. Use lower-case letters, digits and hyphens."
            )));
        }
        let given = self.passphrase_file.as_deref().map(passphrases::read).transpose()?;
        let cluster = connection.connect().await?;
        // The Job's name is derived from the PVC's, so that two restores never write to the same PVC at once.
        let name = format!("borg-restore-{:.10}", sha256(&claim));
        let slot = JobSlot::new(&cluster, name, format!("a restore into the PVC {claim}"), self.timeout);
        slot.expect_free().await?;
        let Some(repository) = &self.from else {
            let schedule = cluster.schedule(stem).await;
            let schedule = schedule
                .map_err(|error| anyhow!("{error:#} To restore without a schedule, pass --from REPOSITORY."))?;
            return self.attempt(&cluster, &Access::of(&schedule)?, &slot, &claim).await;
        };
        let access = |passphrase| Access::temporary(&cluster, &slot.name, repository, passphrase);
        if let Some(passphrase) = given {
            return self.attempt(&cluster, &access(passphrase), &slot, &claim).await;
        }
        let mut outcome = Ok(());
        for copy in kept_passphrases(&cluster, repository).await? {
            output::note(&format!(
                "Using the passphrase that was generated in the namespace {}, from the operator's copy {}. Whoever \
                 can read Secrets in {} can read it until the restore ends.",
                copy.origin, copy.location, cluster.namespace
            ));
            outcome = self.attempt(&cluster, &access(copy.passphrase), &slot, &claim).await;
            let failure = outcome.as_ref().err().and_then(|error| error.downcast_ref::<JobFailed>());
            if !failure.is_some_and(|JobFailed(report)| report.is_passphrase_wrong) {
                break;
            }
        }
        outcome
    }

    /// Restores, and then cleans up whatever the outcome was. An extraction that is still running is left to finish.
    async fn attempt(&self, cluster: &Cluster, access: &Access, slot: &JobSlot<'_>, claim: &str) -> Result<()> {
        let outcome = unless_interrupted(self.restore(cluster, access, slot, claim)).await;
        let has_failed_with = |is_cause: fn(&anyhow::Error) -> bool| outcome.as_ref().is_err_and(is_cause);
        if has_failed_with(anyhow::Error::is::<PodRefused>) {
            slot.remove().await?;
        }
        slot.clean_up().await?;
        if outcome.is_err() && slot.is_busy().await? {
            output::note(&format!(
                "The restore into the PVC {claim} continues in the cluster. {}",
                slot.how_to_follow()
            ));
            return outcome;
        }
        access.give_up(cluster).await?;
        if has_failed_with(anyhow::Error::is::<Interrupted>) {
            output::note(&format!(
                "The restore into the PVC {claim} was stopped before it was complete. Run this command again to \
                 restore."
            ));
        }
        outcome
    }

    async fn restore(&self, cluster: &Cluster, access: &Access, slot: &JobSlot<'_>, claim: &str) -> Result<()> {
        let target: Option<PersistentVolumeClaim> = cluster.get(claim).await?;
        target.iter().try_for_each(target::expect_users_own)?;
        access.obtain(cluster).await?;
        let pods = cluster.call(cluster.api::<Pod>().list(&ListParams::default())).await?.items;
        let mut settings = json!(access.spec.pod.clone().unwrap_or_default());
        settings.merge_from(self.pod.clone().unwrap_or_else(|| json!({})));
        let mut settings: PodSettings = serde_json::from_value(settings)?;
        settings.security_context.get_or_insert_default().merge_from(self.run_as.clone().unwrap_or_default());
        target.iter().for_each(|target| placement::join(&mut settings, target, &pods));
        let default_user = cluster.default_user().await?;
        let builder = async |settings: &PodSettings, request: JobRequest| {
            expect_allowed_user(cluster, settings).await?;
            let builder = access.builder(cluster, settings, default_user, &request).await?;
            let workaround = if self.allow_unauthenticated { "ignore_invalid_archive_tam" } else { "" };
            anyhow::Ok(builder.with_variable("BORG_WORKAROUNDS", workaround))
        };

        let series = self.name.as_ref().map(|name| {
            if name.contains('.') { name.clone() } else { ScheduleId::new(&cluster.namespace, name).series() }
        });
        let url = access.spec.repository(&cluster.namespace).url();
        let choice = ArchiveChoice { series, archive: self.archive.clone(), before: self.before };
        let lookup = builder(&settings, JobRequest::Inspect { url: url.clone(), choice }).await?;
        let lookup = match &target {
            Some(target) => lookup.reading(claim, placement::attaches_read_only(target, &pods, default_user)),
            None => lookup,
        };
        let lookup = slot.start(lookup, true).await?;
        access.end_with(cluster, Some(&lookup)).await?;
        output::note(
            "Looking for the archive. If a backup is running, this waits for it to finish. Nothing is restored yet.",
        );
        let found = slot.follow(&lookup).await.context("nothing was restored")?;
        access.end_with(cluster, None).await?;
        slot.remove().await?;
        let archive = found.archive.clone().context("the Job that looks for the archive did not report one.")?;
        if !found.message.is_empty() {
            output::warning(&found.message);
        }

        // Where the cluster assigns uids, the uid that made the backup may belong to another namespace.
        let may_choose = self.run_as.is_none() && default_user == DefaultUser::Fixed;
        if let Some(User { uid, gid, groups }) = found.reader.clone().filter(|_| may_choose) {
            let context = settings.security_context.get_or_insert_default();
            (context.run_as_user, context.run_as_group, context.supplemental_groups) =
                (Some(uid), Some(gid), Some(groups));
        }
        let extraction = builder(&settings, JobRequest::Restore { url, archive: archive.clone() }).await?;
        let extraction = if found.target_holds_data { extraction } else { extraction.owning_its_volumes() };
        match target {
            Some(_) => self.confirm(cluster, claim, &archive, found.target_holds_data).await?,
            None => self.create_claim(cluster, &access.spec, claim, &found).await?,
        }
        let extraction = slot.start(extraction.with_claim(claim, DATA_DIR, false), false).await?;
        access.end_with(cluster, Some(&extraction)).await?;
        let done = slot.follow(&extraction).await.map_err(|error| match error.downcast_ref() {
            Some(JobFailed(report)) if report.is_target_unchanged => {
                error.context(format!("nothing was restored, and the PVC {claim} is unchanged"))
            }
            _ => error.context(format!("the restore into the PVC {claim} is incomplete")),
        })?;

        if !done.message.is_empty() {
            output::warning(&done.message);
        }
        let warning = format!("{} {}", found.message, done.message).trim().to_owned();
        let facts =
            json!({"archive": archive, "claim": claim, "originalBytes": found.original_bytes, "warning": warning});
        if output::print_structured(self.output, &facts, [format!("persistentvolumeclaim/{claim}")])? {
            return Ok(());
        }
        output::result(&format!("Restored {archive} into the PVC {claim}."))
    }
}

/// Returns the operator's copies of the repository's passphrase. Fails if there is none.
async fn kept_passphrases(cluster: &Cluster, repository: &Destination) -> Result<Vec<passphrases::Copy>> {
    let id = RepositoryId::new(repository.namespace.as_ref().unwrap_or(&cluster.namespace), &repository.name);
    let cause = match passphrases::copies(cluster, &id).await? {
        Some(copies) if !copies.is_empty() => return Ok(copies),
        Some(_) => format!("the operator has no copy of a passphrase for {id}"),
        None => "you may not read the copies of generated passphrases in the operator's namespace".to_owned(),
    };
    bail!(UsageError(format!("{cause}. Pass --passphrase-file FILE.")))
}

/// Refuses root in a restricted namespace, where Kubernetes would accept the Job but never create its pod.
async fn expect_allowed_user(cluster: &Cluster, settings: &PodSettings) -> Result<()> {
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
