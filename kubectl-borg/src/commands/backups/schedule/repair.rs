use anyhow::{Context, Result, bail};
use borg_contract::{job::JobRequest, names::RepositoryId, problem::Problem, reason::Reason, upkeep::task::Task};
use borg_crds::{names::MetadataExt, schedule::StoredSchedule};
use clap::Args;
use serde::Serialize;

use crate::{
    cluster::{
        Cluster, ConnectionFlags, Deadline,
        schedule::jobs::{Access, JobSlot},
    },
    server::upkeep::UpkeepFlags,
    terminal::{output, prompt},
};

const ACCEPT_LOSS: Task = Task::Check { put_back: false, accept_loss: true, archives_checked: false };
const RECORD: Task = Task::Check { put_back: false, accept_loss: false, archives_checked: true };

#[derive(Args)]
#[command(
    after_help = "This is for a repository that has lost data, or that was imported. It first puts back what the \
off-site copy has. A pod then reads every archive of the repository with the schedule's passphrase, and names the \
archives and files that are lost. Once you confirm, each such archive loses those files and gets the suffix .damaged. \
The repository is then Verified again. You need permission to maintain the repository, but no borg on this machine.

Examples:
  kubectl borg schedule repair db --dry-run
  kubectl borg schedule repair db"
)]
pub struct Repair {
    /// A schedule that backs up to the repository, or the repository itself, to use any of its schedules
    name: String,
    /// List what is lost, and give up nothing
    #[arg(long)]
    dry_run: bool,
    /// Do not ask for confirmation
    #[arg(short, long)]
    yes: bool,
    #[command(flatten)]
    upkeep: UpkeepFlags,
}

/// This is printed by `-o json`, so its fields are a public format.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Repaired {
    lost_archives: usize,
    damaged_archives: usize,
    dry_run: bool,
}

impl Repair {
    pub async fn run(self, connection: &ConnectionFlags) -> Result<()> {
        let (cluster, schedule) = self.schedule(connection).await?;
        let (access, name) = (Access::of(&schedule)?, schedule.name_str());
        let id = access.spec.repository(&cluster.namespace);
        let owner = connection.in_namespace(&id.namespace).connect().await?;
        let slot = JobSlot::new(
            &cluster,
            format!("{name}-borg-mend"),
            format!("a repair of {id}"),
            self.upkeep.timeout.map(Deadline::from).unwrap_or_default(),
        );
        slot.ensure_free().await?;
        // Nothing is given up unless the result can be recorded.
        access.obtain(&cluster, &slot.deadline).await?;
        self.upkeep.ensure_server_supports(&owner, &id, RECORD).await?;
        self.make_readable(&owner, &id).await?;

        let perform = async |is_confirmed: bool| {
            let request = JobRequest::Repair { backup: schedule.backup_request(&access.spec), is_confirmed };
            let job = slot.start(access.plain_builder(&cluster, &request).await?, !is_confirmed).await?;
            let report = slot.follow(&job).await;
            slot.clean_up().await.and(report)
        };
        let is_confirmed = self.yes && !self.dry_run;
        let mut found = perform(is_confirmed).await?;
        if found.needs_repair && !is_confirmed && !self.dry_run {
            let consequence = format!(
                "This removes the files that lack data from their archives in {id}, with whatever is left of their content. To \
                 keep that, first run `{} NEW_DIR`.",
                owner.command("export", &id.name)
            );
            prompt::confirm_by_name(&consequence, &self.name, false)?;
            found = perform(true).await?;
        }

        let (lost, damaged) = (found.removed_count, found.damaged_count);
        let facts = Repaired { lost_archives: lost, damaged_archives: damaged, dry_run: self.dry_run };
        let counts = format!("Archives that are lost: {lost}. Archives that lack files: {damaged}.");
        let sentence = match (found.needs_repair, self.dry_run) {
            (true, true) => format!("{counts} The archives of {id} would be repaired (dry run)."),
            (false, true) => format!("Every archive of {id} can be extracted, which is not recorded (dry run)."),
            (true, false) => format!("{counts} Every archive that is left in {id} can be extracted."),
            (false, false) => format!("Every archive of {id} can be extracted."),
        };
        if !self.dry_run
            && let Some(trouble) = self.upkeep.perform(&owner, &id, RECORD).await?.trouble
        {
            bail!("{}: {}", id.name, owner.render(&id.name, &trouble));
        }
        self.upkeep.report(&id, &facts, &sentence)?;
        if found.needs_repair && !self.dry_run {
            output::note(&format!("To make a complete backup now, run {}.", schedule.id().command("run", "")));
        }
        Ok(())
    }

    /// A server's messages know the repository, but none of its schedules.
    async fn schedule(&self, connection: &ConnectionFlags) -> Result<(Cluster, StoredSchedule)> {
        let cluster = connection.connect().await?;
        let missing = match cluster.schedule(&self.name).await {
            Ok(schedule) => return Ok((cluster, schedule)),
            Err(error) => error,
        };
        let id = RepositoryId::new(&cluster.namespace, &self.name);
        let Ok(Some(resource)) = cluster.objects(&id).await.map(|objects| objects.resource) else {
            let of_claim = cluster.schedule(&cluster.schedule_meant(&self.name).await?).await;
            return Ok((cluster, of_claim.map_err(|_| missing)?));
        };
        let keys = resource.status().into_iter().flat_map(|status| &status.schedules);
        let schedules = keys.filter_map(|key| key.schedule.split_once('/'));
        let (namespace, name) = schedules.min_by_key(|(namespace, _)| *namespace != id.namespace).with_context(|| {
            format!(
                "no schedule backs up to {id}, so there is no passphrase in the cluster to read its archives with. To \
                 see how to check them with your own borg, run `{}`.",
                cluster.command("verify", &id.name)
            )
        })?;
        let cluster = connection.in_namespace(namespace).connect().await?;
        let schedule = cluster.schedule(name).await?;
        Ok((cluster, schedule))
    }

    /// Borg cannot check the archives past a damaged segment, so that is put back or given up first.
    async fn make_readable(&self, owner: &Cluster, id: &RepositoryId) -> Result<()> {
        let (task, name) = (if self.dry_run { Task::Verify } else { Task::Repair { from_copy: false } }, &id.name);
        let Some(trouble) = self.upkeep.perform(owner, id, task).await?.trouble else { return Ok(()) };
        let refusal = |trouble: &Problem| anyhow::anyhow!("{name}: {}", owner.render(name, trouble));
        match trouble.reason {
            Reason::RepositoryMissing | Reason::ConfigMissing => Err(refusal(&trouble)),
            Reason::CommitLost | Reason::SegmentsDamaged if self.dry_run => Err(refusal(&trouble)),
            Reason::CommitLost | Reason::SegmentsDamaged => {
                let consequence = format!(
                    "{} This gives up the damaged data of {id}. If you have an export, run `{} --from DIR` instead.",
                    trouble.finding,
                    owner.command("repair", name)
                );
                prompt::confirm_by_name(&consequence, &self.name, self.yes)?;
                self.upkeep.perform(owner, id, ACCEPT_LOSS).await.map(drop)
            }
            _ => Ok(()),
        }
    }
}
