use std::io::BufRead;

use anyhow::{Context, Result, bail};
use borg_contract::{
    job::reading::{ArchiveEntry, ArchiveState, Difference, DifferenceKind, Question},
    names::ScheduleId,
    values::{archive_path::ArchivePath, size::Size, text::printable},
};
use clap::Args;

use crate::{
    cluster::{
        ConnectionFlags,
        schedule::{
            jobs::{Reader, each_line},
            lookup,
            origin::{Maker, Origin, archive_path},
        },
    },
    terminal::{
        output::{self, Format},
        stream::ListPrinter,
    },
};

#[derive(Args)]
#[command(mut_arg("archive", |flag| flag.conflicts_with("newer").help("The newer archive, to compare with the one before it")))]
#[command(mut_arg("before", |flag| flag.help("Use the newest archives made up to this time, date or age, such as 3d")))]
#[command(after_help = "This is `borg diff` in a pod, without the files of which only the times have changed.

Examples:
  kubectl borg diff db
  kubectl borg diff objects --before 7d
  kubectl borg diff all/web-data --path html")]
pub struct Diff {
    /// The schedule that made the archives, NAME/PVC for one PVC of a selector, or the name of a PVC
    name: Maker,

    /// The older archive [default: the complete archive before the newer one]
    #[arg(value_name = "ARCHIVE")]
    older: Option<String>,

    /// The newer archive [default: the newest complete archive]
    #[arg(value_name = "ARCHIVE")]
    newer: Option<String>,

    /// Compare only this file or directory, relative to the root of the source; can be repeated
    #[arg(long, value_parser = archive_path())]
    path: Vec<ArchivePath>,

    #[command(flatten)]
    origin: Origin,

    /// The output format
    #[arg(short, long, value_name = "FORMAT")]
    output: Option<Format>,
}

impl Diff {
    pub async fn run(mut self, connection: &ConnectionFlags) -> Result<()> {
        self.origin.route.read_passphrase()?;
        self.newer = self.newer.or(self.origin.archive.take());
        let cluster = connection.connect().await?;
        let schedule = self.origin.key_owner(&cluster, &mut self.name).await?;
        if self.name.claim.is_none() && self.newer.is_none() && self.older.is_none() {
            schedule.iter().try_for_each(lookup::ensure_one_source)?;
        }
        let format = self.output;
        let print = move |answer: &mut dyn BufRead| {
            let mut printer = ListPrinter::new(format);
            each_line(answer, |found: Difference| printer.print(&found, || found.path.to_string(), || row(&found)))?;
            Ok(printer)
        };
        let compare = async |reader: &Reader<'_>| {
            let pair = self.choose(&reader.archives().await?.0, &self.name.id(&cluster.namespace));
            let [older, newer] = pair.map_err(|error| {
                anyhow::anyhow!("{error} See `{}`.", cluster.command("archives", &self.name.to_string()))
            })?;
            let question =
                Question::Differences { older: older.clone(), newer: newer.clone(), paths: self.path.clone() };
            Ok((reader.ask(question, print).await?.0, older, newer))
        };
        let (printer, older, newer) = self.origin.with_reader(&cluster, schedule.as_ref(), compare).await?;
        let count = printer.count;
        printer.finish()?;
        output::note(&format!("Paths that differ from {older} to {newer}: {count}."));
        Ok(())
    }

    /// `archives` is oldest first.
    fn choose(&self, archives: &[ArchiveEntry], id: &ScheduleId) -> Result<[String; 2]> {
        let named = |name: &Option<String>| {
            let find = |name: &String| {
                archives
                    .iter()
                    .find(|archive| archive.name == *name)
                    .with_context(|| format!("the repository has no archive {name}."))
            };
            name.as_ref().map(find).transpose()
        };
        let (older, newer) = (named(&self.older)?, named(&self.newer)?);
        let series = older.or(newer).and_then(|given| given.schedule.clone()).unwrap_or_else(|| id.series());
        let mut whole = archives.iter().rev().filter(|archive| {
            archive.schedule.as_ref() == Some(&series)
                && self.origin.admits(archive)
                && matches!(archive.state, ArchiveState::Complete | ArchiveState::LiveDatabase)
        });
        let newer = newer.or_else(|| whole.next());
        match (older.or_else(|| whole.find(|archive| newer.is_some_and(|newer| archive.time < newer.time))), newer) {
            (Some(older), Some(newer)) => Ok([older.name.clone(), newer.name.clone()]),
            _ => bail!("{} does not have two complete archives to compare.", self.name),
        }
    }
}

fn row(Difference { change, path, added_bytes, removed_bytes, details }: &Difference) -> String {
    let [added, removed] = [added_bytes, removed_bytes].map(|bytes| Size(*bytes).approximate());
    let (verb, detail) = match (change, details.join(", ")) {
        (DifferenceKind::Added, words) => ("added", words.strip_prefix("added ").map_or(added, str::to_owned)),
        (DifferenceKind::Removed, words) => ("removed", words.strip_prefix("removed ").map_or(removed, str::to_owned)),
        (DifferenceKind::Changed, words) => ("changed", words.replace("modified", &format!("+{added} -{removed}"))),
    };
    format!("{verb:<8} {:<18} {path}", printable(&detail))
}
