use std::path::PathBuf;

use anyhow::{Result, bail};
use borg_contract::upkeep::task::Task;
use borg_storage::{export, export::ExportDirectory};
use clap::Args;
use serde::Serialize;

use crate::{cluster::ConnectionFlags, local::files::local_directory, server::upkeep::UpkeepFlags};

#[derive(Args)]
#[command(
    after_help = "This verifies the repository, and puts back each damaged or missing segment that the copy has. \
It also makes a lost config, commit or index again. The damaged files are set aside. It needs no passphrase, and gives \
up no data. From the off-site copy, the server also does this by itself.

Examples:
  kubectl borg repair photos --from /mnt/usb/photos
  kubectl borg repair photos"
)]
pub struct Repair {
    /// The repository's name
    name: String,
    /// An export or another copy of the repository on this machine; it is not modified [default: the off-site copy]
    #[arg(long, value_name = "DIR")]
    from: Option<PathBuf>,
    #[command(flatten)]
    upkeep: UpkeepFlags,
}

/// This is printed by `-o json`, so its fields are a public format.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Repaired {
    changed: bool,
    repaired_segments: Vec<u64>,
}

impl Repair {
    pub async fn run(self, connection: &ConnectionFlags) -> Result<()> {
        let source = self.from.as_deref().map(local_directory).transpose()?;
        source.as_deref().map(ExportDirectory::offer).transpose()?;
        let cluster = connection.connect().await?;
        let id = cluster.repository(&self.name)?;
        let task = Task::Repair { from_copy: source.is_some() };
        let repair = self.upkeep.converse(&cluster, &id, task, move |channel| {
            source.map(|source| export::send(channel, &source, |_| ExportDirectory::offer(&source))).transpose()?;
            channel.outcome()
        });
        let (done, name) = (repair.await?, &id.name);

        let numbers: Vec<String> = done.repaired_segments.iter().map(u64::to_string).collect();
        let work = match numbers.as_slice() {
            [] if done.changed => "Made the missing files again.".to_owned(),
            [] => "Nothing was changed.".to_owned(),
            [only] => format!("Put back the segment {only}."),
            all => format!("Put back the segments {}.", all.join(", ")),
        };
        if let Some(trouble) = done.trouble {
            bail!("{name} is not repaired. {work} {}", cluster.render(name, &trouble));
        }
        let facts = Repaired { changed: done.changed, repaired_segments: done.repaired_segments };
        self.upkeep.report(&id, &facts, &format!("{work} No errors are left in {name}."))
    }
}
