use std::collections::HashMap;

use anyhow::{Result, bail};
use borg_contract::{
    job::reading::{ArchiveEntry, ArchiveState, Question, Sizes},
    values::size::Size,
};
use borg_crds::schedule::StoredSchedule;
use clap::Args;
use kube::api::ListParams;
use serde::Serialize;

use crate::{
    cluster::{
        Cluster, ConnectionFlags, IfPermitted,
        schedule::{
            jobs::Reader,
            lookup,
            origin::{Maker, Origin},
        },
    },
    terminal::{
        output,
        output::{Column, Format, OutputFlags, UNKNOWN, ago, or_none},
    },
};

#[derive(Args)]
#[command(mut_arg("archive", |flag| flag.help("List only the archive of this name")))]
#[command(mut_arg("before", |flag| flag.help("List only the archives made up to this time, date or age, such as 3d")))]
#[command(after_help = "The archives are read by a pod in the cluster, so you need no borg on this machine. \
With -o wide, ADDED is what the run added to the repository, and DEDUPLICATED is what no other archive shares.

Examples:
  kubectl borg archives db
  kubectl borg archives all/db-data --before 7d
  kubectl borg archives --from backups/main")]
pub struct Archives {
    /// A schedule, NAME/PVC for one PVC of a selector, or the name of a PVC [default: every archive of the repository]
    name: Option<Maker>,
    /// Also measure each archive, as -o wide does; this reads the lists of files of all archives
    #[arg(long)]
    sizes: bool,

    #[command(flatten)]
    origin: Origin,
    #[command(flatten)]
    output: OutputFlags,
}

/// This is printed by `-o json`, so its fields are a public format.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Row {
    #[serde(flatten)]
    archive: ArchiveEntry,
    #[serde(flatten)]
    sizes: Option<Sizes>,
    /// What was new in the repository, if the schedule still lists the run.
    #[serde(skip_serializing_if = "Option::is_none")]
    added_bytes: Option<u64>,
}

const COLUMNS: [Column<Row>; 10] = [
    ("ARCHIVE", false, |row| row.archive.name.clone()),
    ("MADE", false, |row| ago(row.archive.time)),
    ("STATE", false, |row| format!("{:?}", row.archive.state)),
    ("PVC", false, |row| or_none(row.archive.claim_name())),
    ("HELD UNTIL", false, |row| or_none(row.archive.held_until)),
    ("SCHEDULE", true, |row| or_none(row.archive.schedule.as_ref())),
    ("FILES", true, |row| row.sizes.map_or(UNKNOWN.to_owned(), |sizes| sizes.files.to_string())),
    ("SIZE", true, |row| size(row.sizes.map(|sizes| sizes.original_bytes))),
    ("ADDED", true, |row| size(row.added_bytes)),
    ("DEDUPLICATED", true, |row| size(row.sizes.map(|sizes| sizes.deduplicated_bytes))),
];

fn size(bytes: Option<u64>) -> String {
    bytes.map_or(UNKNOWN.to_owned(), |bytes| Size(bytes).approximate())
}

impl Archives {
    pub async fn run(mut self, connection: &ConnectionFlags) -> Result<()> {
        self.origin.route.read_passphrase()?;
        if self.sizes {
            self.output.output.get_or_insert(Format::Wide);
        }
        self.sizes |= self.output.output == Some(Format::Wide);
        let cluster = connection.connect().await?;
        let schedule = match &mut self.name {
            Some(maker) => self.origin.key_owner(&cluster, maker).await?,
            None if self.origin.route.from.is_some() => None,
            None => Some(lookup::schedule_of_only_repository(&cluster).await?),
        };
        let list = async |reader: &Reader<'_>| self.rows(&cluster, reader).await;
        let rows = self.origin.with_reader(&cluster, schedule.as_ref(), list).await?;
        match &self.origin.archive {
            _ if !rows.is_empty() => {}
            Some(name) => bail!("the repository has no archive {name}. To list its archives, leave out --archive."),
            None => output::note("There is no such archive."),
        }
        self.output.print_list(&rows, |row| row.archive.name.clone(), &COLUMNS)
    }

    async fn rows(&self, cluster: &Cluster, reader: &Reader<'_>) -> Result<Vec<Row>> {
        let (mut archives, is_damaged) = reader.archives().await?;
        if is_damaged {
            output::warning("the repository is damaged, so it is not known which of its archives are complete.");
            let complete = archives.iter_mut().filter(|archive| archive.state == ArchiveState::Complete);
            complete.for_each(|archive| archive.state = ArchiveState::Unknown);
        }
        let id = match &self.name {
            Some(maker) if self.origin.archive.is_none() => Some(maker.id(&cluster.namespace)),
            _ => None,
        };
        archives.retain(|archive| self.origin.admits(archive) && id.as_ref().is_none_or(|id| archive.is_of(id)));
        let (mut sizes, mut added) = (HashMap::new(), HashMap::new());
        if let Some(first) = archives.first()
            && self.sizes
        {
            let is_plain = |c: &char| c.is_ascii_alphanumeric() || "-._".contains(*c);
            let mut prefix = String::from_iter(first.name.chars().take_while(is_plain));
            while !archives.iter().all(|archive| archive.name.starts_with(&prefix)) {
                prefix.pop();
            }
            match reader.collect::<(String, Sizes)>(Question::Sizes { prefix }).await {
                Ok((measured, _)) => sizes.extend(measured),
                Err(error) => output::warning(&format!("the archives could not be measured. {error:#}")),
            }
            let schedules =
                cluster.call(cluster.api::<StoredSchedule>().list(&ListParams::default())).await.if_permitted()?;
            let runs = schedules
                .iter()
                .flatten()
                .filter_map(StoredSchedule::status)
                .flat_map(|status| &status.current_backups);
            added.extend(runs.filter_map(|run| Some((run.archive.clone()?, run.deduplicated_bytes?.unsigned_abs()))));
        }
        let row = |archive: ArchiveEntry| Row {
            sizes: sizes.remove(&archive.name),
            added_bytes: added.remove(&archive.name),
            archive,
        };
        Ok(archives.into_iter().map(row).collect())
    }
}
