use std::time::Duration;

use anyhow::Result;
use borg_contract::{
    job::{HeldArchive, JobReport, JobRequest},
    values::period::parse_timeout,
};
use borg_crds::schedule::ScheduleStatus;
use clap::Args;
use serde::Serialize;

use crate::{
    cluster::{
        Cluster, ConnectionFlags,
        schedule::{
            jobs::{Access, JobSlot},
            lookup,
        },
        waiting::Waiter,
    },
    terminal::{
        output::{self, Format},
        prompt,
    },
};

/// How long to wait for the operator to copy the held archives from the Job's report into the schedule's status. After
/// that, the Job is left in place so that the operator can read it later.
const OPERATOR_PATIENCE: Duration = Duration::from_secs(30);

#[derive(Args)]
#[command(after_help = "Because no backup is made first, this also works on a full repository. The newest \
complete archive is always kept. The repository is then compacted to free the space, unless it has append-only \
clients or an undo window. The output says whether it was compacted.

Examples:
  kubectl borg schedule prune db --dry-run
  kubectl borg schedule prune db
  kubectl borg schedule prune db --held")]
pub struct Prune {
    /// The schedule's name, or NAME/PVC for one PVC of a selector
    #[arg(value_parser = lookup::schedule_name)]
    name: String,
    /// Also let retention remove the archives that are held because the source shrank, and remove partial archives
    #[arg(long)]
    held: bool,
    /// Stop reporting the archives that something else has deleted
    #[arg(long)]
    accept_loss: bool,
    /// List what would be removed, and remove nothing
    #[arg(long)]
    dry_run: bool,
    /// With --held, do not ask for confirmation
    #[arg(short, long)]
    yes: bool,
    /// How long to wait, such as 10m [default: no limit]
    #[arg(long, value_name = "DURATION", value_parser = parse_timeout)]
    timeout: Option<Duration>,
    /// The output format
    #[arg(short, long, value_name = "FORMAT")]
    output: Option<Format>,
}

/// This is printed by `-o json`, so its fields are a public format.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Pruned<'a> {
    removed: &'a [String],
    removed_count: usize,
    held_archives: &'a [HeldArchive],
    dry_run: bool,
    message: &'a str,
}

impl Prune {
    pub async fn run(self, connection: &ConnectionFlags) -> Result<()> {
        let (cluster, name) = (connection.connect().await?, &self.name);
        let schedule = cluster.schedule(name).await?;
        lookup::expect_one_source(&schedule)?;
        let access = Access::of(&schedule)?;
        let backup = schedule.backup_request(&access.spec);
        let slot = JobSlot::new(
            &cluster,
            format!("{name}-borg-prune"),
            format!("a prune of the schedule {name}"),
            self.timeout,
        );
        slot.expect_free().await?;
        if self.held && !self.dry_run {
            let consequence = format!(
                "This removes held and partial archives of the schedule {name}, which may have the only copy of some \
                 files."
            );
            prompt::confirm_by_name(&consequence, name, self.yes || !prompt::is_interactive())?;
        }
        let keep = backup.keep;
        let request =
            JobRequest::Prune { backup, dry_run: self.dry_run, release_held: self.held, accept_loss: self.accept_loss };
        let job = slot.start(access.plain_builder(&cluster, &request).await?, self.dry_run).await?;
        let report = slot.follow(&job).await;
        if self.until_in_status(&cluster, report.as_ref().ok()).await {
            slot.clean_up().await?;
        }
        let report = report?;

        let held = report.holds.map(|holds| holds.archives).unwrap_or_default();
        let facts = Pruned {
            removed: &report.removed,
            removed_count: report.removed_count,
            held_archives: &held,
            dry_run: self.dry_run,
            message: &report.message,
        };
        if output::print_structured(self.output, &facts, report.removed.clone())? {
            return Ok(());
        }
        let outcome = match report.removed_count {
            0 if keep > 1 => {
                let fewer = schedule.id().command("set", &format!(" --keep {}", keep / 2));
                format!("Retention keeps every archive of {name}. To keep fewer, run {fewer} and prune again.")
            }
            0 => format!("Retention keeps every archive of {name}."),
            count if self.dry_run => format!("Archives of {name} that would be removed: {count} (dry run)."),
            count => format!("Archives of {name} that were removed: {count}."),
        };
        // A prune that succeeds reports a message only if it was not allowed to compact.
        let compaction = match report.message.as_str() {
            "" if self.dry_run => "A dry run does not compact the repository.",
            "" => "The repository was compacted.",
            not_compacted => not_compacted,
        };
        let holds = held
            .iter()
            .filter(|_| !self.held)
            .map(|held| format!("\nThe archive {} is held until {}.", held.archive, held.until));
        output::result(&format!("{outcome}\n{compaction}{}", holds.collect::<String>()))
    }

    /// Returns whether the operator has recorded the held archives. It reads them from the Job's pod, so the Job must
    /// not be deleted before that.
    async fn until_in_status(&self, cluster: &Cluster, report: Option<&JobReport>) -> bool {
        let time = report.and_then(|report| Some(report.holds.as_ref()?.time));
        let is_seen = |status: &ScheduleStatus| status.held_archives_time >= time;
        lookup::until(cluster, &self.name, &mut Waiter::new(OPERATOR_PATIENCE), is_seen).await.is_ok()
    }
}
