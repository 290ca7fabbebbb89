use std::io::BufRead;

use anyhow::Result;
use borg_contract::{
    job::reading::{FileEntry, FileType, Question},
    values::{
        archive_path::{ArchivePath, escape, unescape},
        period::LISTED_TIME,
        text::printable,
    },
};
use clap::Args;

use crate::{
    cluster::{
        ConnectionFlags,
        schedule::{
            jobs::{Reader, each_line},
            origin::{Maker, Origin, archive_path},
        },
    },
    terminal::{
        output::{self, Format},
        stream::ListPrinter,
    },
};

#[derive(Args)]
#[command(
    after_help = "Everything below PATH is listed, with times in UTC. A byte that cannot be printed is shown as in \
B\\xfccher, and a path can be typed in the same way. You need no borg on this machine.

Examples:
  kubectl borg ls db
  kubectl borg ls all/web-data html/uploads --before 7d"
)]
pub struct Ls {
    /// The schedule that made the archive, NAME/PVC for one PVC of a selector, or the name of a PVC
    name: Maker,
    /// A file or a directory, relative to the root of the source [default: everything]
    #[arg(value_parser = archive_path())]
    path: Option<ArchivePath>,
    #[command(flatten)]
    origin: Origin,
    /// The output format
    #[arg(short, long, value_name = "FORMAT")]
    output: Option<Format>,
}

impl Ls {
    pub async fn run(mut self, connection: &ConnectionFlags) -> Result<()> {
        self.origin.route.read_passphrase()?;
        let cluster = connection.connect().await?;
        self.name.resolve(&cluster, &self.origin.route).await?;
        let schedule = self.origin.schedule(&cluster, Some(&self.name)).await?;
        let (choice, format) = (self.origin.choice(&cluster, Some(&self.name), self.path.as_slice()), self.output);
        let print = move |answer: &mut dyn BufRead| {
            let mut printer = ListPrinter::new(format);
            each_line(answer, |file: FileEntry| printer.print(&file, || file.path.to_string(), || row(&file)))?;
            Ok(printer)
        };
        let list = async |reader: &Reader<'_>| reader.ask(Question::Files(choice.clone()), print).await;
        let (printer, report) = self.origin.with_reader(&cluster, schedule.as_ref(), list).await?;
        printer.finish()?;
        output::note(format!("From the archive {}. {}", report.archive.unwrap_or_default(), report.message).trim_end());
        Ok(())
    }
}

fn row(FileEntry { path, r#type, mode, uid, gid, size, mtime, link_target }: &FileEntry) -> String {
    let link = link_target.as_ref().map(|target| {
        format!(
            " {} {}",
            if *r#type == FileType::SymbolicLink { "->" } else { "link to" },
            escape(&unescape(target.as_bytes()))
        )
    });
    let (mode, time) = (printable(mode), mtime.strftime(LISTED_TIME));
    format!("{mode} {uid:>5} {gid:>5} {size:>12} {time} {path}{}", link.unwrap_or_default())
}
