use anyhow::{Result, bail};
use borg_contract::{
    job::reading::{ArchiveEntry, ArchiveState},
    names::ScheduleId,
};
use clap::Args;

use crate::{
    cluster::{
        ConnectionFlags,
        schedule::{
            lookup,
            origin::{Maker, Origin},
        },
    },
    terminal::{
        output,
        output::{Column, OutputFlags, ago, or_none},
    },
};

#[derive(Args)]
#[command(mut_arg("archive", |flag| flag.help("List only the archive of this name")))]
#[command(mut_arg("before", |flag| flag.help("List only the archives made up to this time, date or age, such as 3d")))]
#[command(after_help = "The archives are read by a pod in the cluster, so you need no borg on this machine.

Examples:
  kubectl borg archives db
  kubectl borg archives all/db-data --before 7d
  kubectl borg archives --from backups/main")]
pub struct Archives {
    /// A schedule, or NAME/PVC for one PVC of a selector [default: every archive of the repository]
    name: Option<Maker>,
    #[command(flatten)]
    origin: Origin,
    #[command(flatten)]
    output: OutputFlags,
}

const COLUMNS: [Column<ArchiveEntry>; 6] = [
    ("ARCHIVE", false, |row| row.name.clone()),
    ("MADE", false, |row| ago(row.time)),
    ("STATE", false, |row| format!("{:?}", row.state)),
    ("PVC", false, |row| or_none(row.claim_name())),
    ("HELD UNTIL", false, |row| or_none(row.held_until)),
    ("SCHEDULE", true, |row| or_none(row.schedule.as_ref())),
];

impl Archives {
    pub async fn run(self, connection: &ConnectionFlags) -> Result<()> {
        self.origin.route.read_passphrase()?;
        let cluster = connection.connect().await?;
        let schedule = match (&self.origin.route.from, &self.name) {
            (Some(_), _) => None,
            (None, Some(maker)) => Some(maker.schedule(&cluster).await?),
            (None, None) => Some(lookup::schedule_of_only_repository(&cluster).await?),
        };
        let (mut archives, is_damaged) = self.origin.list_archives(&cluster, schedule.as_ref()).await?;
        if is_damaged {
            output::warning("the repository is damaged, so it is not known which of its archives are complete.");
            let complete = archives.iter_mut().filter(|archive| archive.state == ArchiveState::Complete);
            complete.for_each(|archive| archive.state = ArchiveState::Unknown);
        }
        if let Some(name) = &self.origin.archive {
            archives.retain(|archive| archive.name == *name);
            if archives.is_empty() {
                bail!("the repository has no archive {name}. To list its archives, leave out --archive.");
            }
        } else if let Some(id) = self.name.as_ref().map(|maker| maker.id(&cluster.namespace)) {
            archives.retain(|archive| is_of(archive, &id));
        }
        archives.retain(|archive| self.origin.before.is_none_or(|time| archive.time <= time));
        if archives.is_empty() {
            output::note("There is no such archive.");
        }
        self.output.print_list(&archives, |row| row.name.clone(), &COLUMNS)
    }
}

/// Whether the schedule has made the archive, itself or through a child.
fn is_of(archive: &ArchiveEntry, id: &ScheduleId) -> bool {
    let makers = [Some(id.clone()), archive.claim_name().map(|claim| id.child(claim))];
    makers.into_iter().flatten().any(|maker| archive.schedule == Some(maker.series()))
}
