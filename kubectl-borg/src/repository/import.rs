use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use borg_crds::values::size::Size;
use borg_storage::{
    copy,
    format::locks,
    protocol::{inventory::Inventory, task::Task},
};
use clap::Args;
use serde_json::json;

use crate::{cluster::ConnectionFlags, local::files::local_directory, server::upkeep::UpkeepFlags, terminal::output};

#[derive(Args)]
#[command(after_help = "The repository must be new: `borg init` must not have run on it. An import that was \
interrupted goes on when it is run again.

Examples:
  kubectl borg import photos /srv/borg/photos")]
pub struct Import {
    /// The repository's name
    name: String,
    /// The directory of an existing borg repository, which is only read
    #[arg(value_name = "DIR")]
    directory: PathBuf,
    #[command(flatten)]
    upkeep: UpkeepFlags,
}

impl Import {
    pub async fn run(self, connection: &ConnectionFlags) -> Result<()> {
        let source = local_directory(&self.directory)?;
        let total_bytes = look(&source)?.bytes();
        let cluster = connection.connect().await?;
        let id = cluster.repository(&self.name)?;
        if cluster.find(&id).await?.live_resource().is_none() {
            bail!("{} is deleted. Run `{}` first.", id.name, cluster.command("undelete", &id.name));
        }
        let transfer = self.upkeep.converse(&cluster, &id, Task::Import, move |channel| {
            Ok((copy::send(channel, &source, |_| look(&source))?, channel.outcome()?))
        });
        let (sent, outcome) = transfer.await?;

        let size = |bytes| Size(bytes).approximate();
        let sentence = if outcome.changed {
            format!("Imported {} into {}, of which {} were sent now.", size(total_bytes), id.name, size(sent.bytes))
        } else {
            format!("{} holds that repository already.", id.name)
        };
        self.upkeep.report(&id, &json!({"totalBytes": total_bytes, "sentBytes": sent.bytes}), &sentence)?;
        output::note(
            "Write to one of the two from now on. A client that knew the old place asks once about the move; \
             BORG_RELOCATED_REPO_ACCESS_IS_OK=yes answers that.",
        );
        Ok(())
    }
}

fn look(source: &Path) -> Result<Inventory> {
    let inventory = Inventory::of(source)?;
    if !locks::holders(source)?.is_empty() {
        bail!("borg is using {}. Wait for it, or if it has crashed, run `borg break-lock` there.", source.display());
    }
    if let Some(lost) = inventory.lost_segment {
        bail!("{} has lost its segment {lost}. Run `borg check` on it.", source.display());
    }
    Ok(inventory)
}
