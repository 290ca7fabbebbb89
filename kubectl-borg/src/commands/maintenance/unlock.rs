use anyhow::Result;
use borg_contract::upkeep::task::Task;
use clap::Args;
use serde::Serialize;

use crate::{cluster::ConnectionFlags, server::upkeep::UpkeepFlags};

#[derive(Args)]
#[command(after_help = "The lock is not removed while a running session holds it.

Examples:
  kubectl borg unlock photos")]
pub struct Unlock {
    /// The repository's name
    name: String,
    #[command(flatten)]
    upkeep: UpkeepFlags,
}

/// This is printed by `-o json`, so its fields are a public format.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Unlocked {
    was_locked: bool,
}

impl Unlock {
    pub async fn run(self, connection: &ConnectionFlags) -> Result<()> {
        let cluster = connection.connect().await?;
        let id = cluster.repository(&self.name)?;
        let was_locked = self.upkeep.perform(&cluster, &id, Task::Unlock).await?.changed;
        let outcome = if was_locked { format!("Unlocked {}.", id.name) } else { format!("{} is not locked.", id.name) };
        self.upkeep.report(&id, &Unlocked { was_locked }, &outcome)
    }
}
