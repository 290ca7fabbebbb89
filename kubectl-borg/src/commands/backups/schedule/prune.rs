use std::time::Duration;

use anyhow::{Result, anyhow, bail};
use borg_contract::{
    job::{BackupRequest, HeldArchive, JobReport, JobRequest, Rules},
    names::ScheduleId,
    reason::Reason,
    values::text::sha256,
};
use borg_crds::{
    names::MetadataExt,
    schedule::{BACKED_UP, ScheduleStatus, StoredSchedule},
};
use clap::Args;
use serde::Serialize;

use crate::{
    cluster::{
        Cluster, ConnectionFlags,
        schedule::{
            jobs::{Access, JobSlot},
            lookup,
            origin::Maker,
            route::Route,
        },
        waiting::Waiter,
    },
    terminal::{
        UsageError,
        output::{self, Format},
        prompt,
    },
};

/// How long to wait for the operator to copy the held archives from the Job's report into the schedule's status. After
/// that, the Job is left in place so that the operator can read it later.
const OPERATOR_PATIENCE: Duration = Duration::from_secs(30);

#[derive(Args)]
#[command(
    after_help = "Because no backup is made first, this also works on a full repository. An archive goes only if \
both the present rules and the rules that it was made under let it go, and the newest one always stays. The repository is \
then compacted to free the space, unless it has append-only clients or an undo window. With a selector, each PVC is \
pruned in turn. A PVC or a schedule that is gone has no present rules, so --held removes all of its archives.

Examples:
  kubectl borg schedule prune db --dry-run
  kubectl borg schedule prune db
  kubectl borg schedule prune db --held
  kubectl borg schedule prune all/old-data --held"
)]
pub struct Prune {
    /// The schedule's name, NAME/PVC for one PVC of a selector, or the name of a PVC
    name: Maker,
    /// Apply the present rules alone: also remove held and partial archives, those that undo a restore, and those that
    /// earlier rules or a failed drill keep
    #[arg(long)]
    held: bool,
    /// End the holds, so that held archives stay only as long as any other would
    #[arg(long, conflicts_with = "held")]
    end_holds: bool,
    /// Stop reporting the archives that something else has deleted
    #[arg(long)]
    accept_loss: bool,
    /// List what would be removed, and remove nothing
    #[arg(long)]
    dry_run: bool,
    /// With --held, do not ask for confirmation
    #[arg(short, long)]
    yes: bool,
    #[command(flatten)]
    route: Route,
    /// The output format
    #[arg(short, long, value_name = "FORMAT")]
    output: Option<Format>,
}

/// The archives of one schedule.
struct Series {
    id: ScheduleId,
    /// The name that the user knows it by.
    name: String,
    /// The schedule whose key reaches the repository. `None` with --from.
    key_owner: Option<StoredSchedule>,
    /// True if no schedule continues the series in that repository.
    is_abandoned: bool,
}

/// This is printed by `-o json`, so its fields are a public format.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Pruned {
    schedule: String,
    removed: Vec<String>,
    removed_count: usize,
    held_archives: Vec<HeldArchive>,
    dry_run: bool,
    message: String,
}

impl Prune {
    pub async fn run(mut self, connection: &ConnectionFlags) -> Result<()> {
        self.route.read_passphrase()?;
        let cluster = connection.connect().await?;
        // With --held, a script means the archives of a deleted schedule, even if a PVC has the same name.
        if !self.held || self.dry_run || (prompt::is_interactive() && !self.yes) {
            self.name.resolve(&cluster, &self.route).await?;
        }
        let series = self.series(&cluster).await?;
        let Some(parent) = series.key_owner.as_ref().filter(|own| !series.is_abandoned && own.has_selector()) else {
            let pruned = self.prune(&cluster, &series).await?;
            return output::print_structured(self.output, &pruned, pruned.removed.clone()).map(drop);
        };
        let (mut items, mut failures) = (Vec::new(), Vec::new());
        for child in lookup::workers(&cluster, parent).await? {
            let claim = child.spec().ok().and_then(|spec| spec.claim_name()).unwrap_or_default();
            let name = format!("{}/{claim}", parent.name_str());
            let series = Series { id: child.id(), name, key_owner: Some(child), is_abandoned: false };
            match self.prune(&cluster, &series).await {
                Ok(pruned) => items.push(pruned),

                Err(error) => failures.push(format!("{} was not pruned: {error:#}", series.name)),
            }
        }
        let names = items.iter().flat_map(|pruned| pruned.removed.clone());
        output::print_structured(self.output, &output::List { items: &items }, names)?;
        if !failures.is_empty() {
            bail!("{}", failures.join("\n"));
        }
        Ok(())
    }

    async fn series(&self, cluster: &Cluster) -> Result<Series> {
        let (id, name) = (self.name.id(&cluster.namespace), self.name.to_string());
        ScheduleId::validate_name(&id.name).map_err(UsageError)?;
        if id.namespace != cluster.namespace {
            bail!(UsageError(format!("to prune the archives of the namespace {0}, pass -n {0}.", id.namespace)));
        }
        let from = self.route.repository(cluster);
        let is_at_work = |own: &StoredSchedule| {
            !own.spec().is_ok_and(|spec| spec.is_access_only()) && (from.is_none() || from == own.repository())
        };
        if let Some(own) = cluster.get(&id.name).await?.filter(is_at_work) {
            return Ok(Series { id, name, key_owner: Some(own), is_abandoned: false });
        }
        let key_owner = match (from, &self.name.claim) {
            (Some(_), _) => None,
            (None, Some(_)) => Some(self.name.schedule(cluster).await?),
            (None, None) => Some(
                lookup::schedule_of_only_repository(cluster)
                    .await
                    .map_err(|error| anyhow!("there is no BorgBackupSchedule {name}, and {error:#}"))?,
            ),
        };
        Ok(Series { id, name, key_owner, is_abandoned: true })
    }

    async fn prune(&self, cluster: &Cluster, series: &Series) -> Result<Pruned> {
        let (job_name, purpose) = (format!("{}-borg-prune", series.id.name), format!("a prune of {}", series.name));
        let slot = JobSlot::new(cluster, job_name, purpose, self.route.deadline());
        slot.ensure_free().await?;
        let own = if self.end_holds && !series.is_abandoned { series.key_owner.as_ref() } else { None };
        let outdated =
            own.and_then(|own| own.status()?.condition(BACKED_UP)).filter(|found| found.reason == Reason::NoArchive);
        if let Some(outdated) = outdated {
            bail!("no hold was ended, because a restore could then choose the wrong archive. {}", outdated.message);
        }
        let attempt = async |access: &Access| {
            let outcome = self.confirm_and_prune(cluster, series, access, &slot).await;
            if slot.is_busy().await? { outcome } else { access.give_up(cluster).await.and(outcome) }
        };
        let temporary_name = format!("borg-prune-{:.10}", sha256(&series.id.name));
        let report = self.route.with_access(cluster, series.key_owner.as_ref(), &temporary_name, attempt).await?;
        if self.output.is_none_or(|format| format == Format::Wide) {
            output::result(&self.describe(cluster, series, &report))?;
        }
        Ok(Pruned {
            schedule: series.id.name.clone(),
            removed: report.removed,
            removed_count: report.removed_count,
            held_archives: report.holds.map(|holds| holds.archives).unwrap_or_default(),
            dry_run: self.dry_run,
            message: report.message,
        })
    }

    async fn confirm_and_prune(
        &self,
        cluster: &Cluster,
        series: &Series,
        access: &Access,
        slot: &JobSlot<'_>,
    ) -> Result<JobReport> {
        let (name, is_abandoned) = (&series.name, series.is_abandoned);
        let backup = match series.key_owner.as_ref() {
            Some(own) if !is_abandoned => own.backup_request(&access.spec),
            // An image that does not know of abandoned series applies these rules, and so removes nothing.
            _ => BackupRequest {
                url: access.spec.repository(&cluster.namespace).url(),
                series: series.id.series(),
                rules: Rules { keep: u32::MAX, ..Rules::default() },
                ..BackupRequest::default()
            },
        };
        let perform = async |dry_run: bool| {
            let (backup, release_held, accept_loss) = (backup.clone(), self.held, self.accept_loss);
            let request = JobRequest::Prune {
                backup,
                dry_run,
                release_held,
                accept_loss,
                end_holds: self.end_holds,
                is_abandoned,
            };
            let job = slot.start(access.plain_builder(cluster, &request).await?, dry_run).await?;
            access.end_with(cluster, Some(&job)).await?;
            let report = slot.follow(&job).await;
            if is_abandoned || self.until_in_status(cluster, series, report.as_ref().ok()).await {
                if !slot.is_busy().await? {
                    access.end_with(cluster, None).await?;
                }
                slot.clean_up().await?;
            }
            match report? {
                report if is_abandoned && report.has_no_archive => bail!(
                    "there is no schedule {name}, and the repository {} has no archive of it. To see what it has, use \
                     `kubectl borg archives -o wide`.",
                    access.spec.repository(&cluster.namespace)
                ),
                report => Ok(report),
            }
        };
        access.obtain(cluster, &slot.deadline).await?;
        if self.held && !self.dry_run && !self.yes {
            let JobReport { removed_count, protected_count, .. } = perform(true).await?;
            let consequence = match protected_count {
                _ if is_abandoned => {
                    format!("Nothing backs up {name} any more, and this removes all of its archives.")
                }
                0 => format!(
                    "This removes the {removed_count} archives above, which may have the only copy of some files."
                ),
                _ => format!(
                    "This removes the archives above. Earlier rules or a failed drill keep \
                     {protected_count} of them. To end only the holds, pass --end-holds instead of --held."
                ),
            };
            // A script may release a hold without --yes, but never overrules an archive's own rules that way.
            let is_implied = !is_abandoned && protected_count == 0 && !prompt::is_interactive();
            prompt::confirm_by_name(&consequence, name, is_implied || removed_count == 0)?;
        }
        perform(self.dry_run).await
    }

    fn describe(&self, cluster: &Cluster, series: &Series, report: &JobReport) -> String {
        let name = &series.name;
        let from = self.route.repository(cluster).map(|id| format!(" --from {id}")).unwrap_or_default();
        let prune_held = format!("`{}{from} --held`", cluster.command("schedule prune", name));
        let mut lines = vec![match report.removed_count {
            0 => format!("Retention keeps every archive of {name}."),
            count if self.dry_run => format!("Archives of {name} that would be removed: {count} (dry run)."),
            count => format!("Archives of {name} that were removed: {count}."),
        }];
        let keep = series.key_owner.as_ref().and_then(|own| own.spec().ok()).map_or(0, |spec| spec.rules().keep);
        lines.extend(match report.protected_count {
            _ if self.held || self.end_holds => None,
            _ if series.is_abandoned => {
                Some(format!("Nothing backs up {name} any more. To remove all of its archives, run {prune_held}."))
            }
            0 => (report.removed_count == 0 && keep > 1).then(|| {
                let fewer = cluster.command("schedule set", name);
                format!("To keep fewer, run `{fewer} --keep {}`, and then {prune_held}.", keep / 2)
            }),
            count => Some(format!(
                "Archives that stay only because of earlier rules or a failed drill: {count}. To remove them too, run {prune_held}."
            )),
        });
        // A prune that succeeds reports a message only if it was not allowed to compact.
        lines.push(match report.message.as_str() {
            "" if self.dry_run => "A dry run does not compact the repository.".to_owned(),
            "" => "The repository was compacted.".to_owned(),
            not_compacted => not_compacted.to_owned(),
        });
        if !self.held && !self.end_holds {
            let holds = report.holds.iter().flat_map(|holds| &holds.archives);
            lines.extend(holds.map(|held| format!("The archive {} is held until {}.", held.archive, held.until)));
        }
        lines.join("\n")
    }

    /// Returns whether the operator has recorded the held archives. It reads them from the Job's pod, so the Job must
    /// not be deleted before that.
    async fn until_in_status(&self, cluster: &Cluster, series: &Series, report: Option<&JobReport>) -> bool {
        let time = report.and_then(|report| Some(report.holds.as_ref()?.time));
        let is_seen = |status: &ScheduleStatus| status.held_archives_time >= time;
        let mut waiter = Waiter::new(self.route.deadline().or_after(OPERATOR_PATIENCE));
        lookup::until(cluster, &series.id.name, &mut waiter, is_seen).await.is_ok()
    }
}
