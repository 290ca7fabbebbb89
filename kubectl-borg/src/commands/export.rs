use std::path::PathBuf;

use anyhow::Result;
use borg_crds::size::Size;
use borg_storage::copy::Mirror;
use clap::Args;
use serde_json::json;

use crate::{cluster::ConnectionFlags, files::expand_home, upkeep::UpkeepFlags};

#[derive(Args)]
#[command(
    after_help = "Onto an earlier export it sends only what has changed, and that one stays whole until all has \
arrived. An export that was interrupted goes on when it is run again.

Examples:
  kubectl borg export photos /mnt/usb/photos"
)]
pub struct Export {
    /// The repository's name
    name: String,
    /// A new or empty directory, or an earlier export
    #[arg(value_name = "DIR")]
    directory: PathBuf,
    #[command(flatten)]
    upkeep: UpkeepFlags,
}

impl Export {
    pub async fn run(self, connection: &ConnectionFlags) -> Result<()> {
        let mirror = Mirror::at(&expand_home(&self.directory))?;
        let cluster = connection.connect().await?;
        let id = cluster.repository(&self.name)?;
        let (inventory, sent) =
            self.upkeep.converse(&cluster, &id, &["export"], move |wire| mirror.update(wire)).await?;

        let [total, now] = [inventory.bytes(), sent.bytes].map(|bytes| Size(bytes).approximate());
        let sentence = format!("Exported {total} to {}, of which {now} were sent now.", self.directory.display());
        self.upkeep.report(&id, &json!({"totalBytes": inventory.bytes(), "sentBytes": sent.bytes}), &sentence)
    }
}
