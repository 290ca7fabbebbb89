use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use borg_contract::{
    upkeep::{inventory::Inventory, task::Task},
    values::size::Size,
};
use borg_storage::{export, export::ExportDirectory, format::locks};
use clap::Args;
use serde::Serialize;

use crate::{cluster::ConnectionFlags, local::files::local_directory, server::upkeep::UpkeepFlags, terminal::output};

#[derive(Args)]
#[command(after_help = "The repository in the cluster must be new: do not run `borg init` on it first. To resume an \
interrupted import, run the command again.

Examples:
  kubectl borg import photos /srv/borg/photos")]
pub struct Import {
    /// The repository's name
    name: String,
    /// The directory of the borg repository to import; it is not modified
    #[arg(value_name = "DIR")]
    directory: PathBuf,
    #[command(flatten)]
    upkeep: UpkeepFlags,
}

/// This is printed by `-o json`, so its fields are a public format.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Imported {
    total_bytes: u64,
    sent_bytes: u64,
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
            Ok((export::send(channel, &source, |_| look(&source))?, channel.outcome()?))
        });
        let (sent, outcome) = transfer.await?;

        let size = |bytes| Size(bytes).approximate();
        let sentence = if outcome.changed {
            format!("Imported {} into {} ({} transferred this time).", size(total_bytes), id.name, size(sent.bytes))
        } else {
            format!("{} already contains that borg repository.", id.name)
        };
        self.upkeep.report(&id, &Imported { total_bytes, sent_bytes: sent.bytes }, &sentence)?;
        outcome.trouble.inspect(|trouble| output::warning(&cluster.render(&id.name, trouble)));
        output::note(
            "From now on, write to only one of the two copies. A client that used the old location asks once whether \
             to accept the new one. Set BORG_RELOCATED_REPO_ACCESS_IS_OK=yes to accept it without the question.",
        );
        Ok(())
    }
}

fn look(source: &Path) -> Result<Inventory> {
    let inventory = ExportDirectory::offer(source)?;
    let path = source.to_string_lossy();
    let quoted = shlex::try_quote(&path).unwrap_or_default();
    if !locks::holders(source)?.is_empty() {
        bail!(
            "borg is using {}. Wait for borg to finish or, if it has crashed, run `borg break-lock {quoted}`.",
            source.display()
        );
    }
    if let Some(lost) = inventory.lost_segment {
        bail!("the repository in {} has lost the segment {lost}. Run `borg check {quoted}`.", source.display());
    }
    Ok(inventory)
}
