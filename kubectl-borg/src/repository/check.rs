use anyhow::Result;
use borg_storage::protocol::task::Task;
use clap::Args;
use serde_json::json;

use crate::{cluster::ConnectionFlags, server::upkeep::UpkeepFlags};

#[derive(Args)]
#[command(after_help = "It reads every segment and needs no passphrase. To check the archives too, run \
`kubectl borg connect NAME -- borg check`. The condition Verified keeps the result.

Examples:
  kubectl borg check photos
  kubectl borg check photos --put-back")]
pub struct Check {
    /// The repository's name
    name: String,
    /// First put back the server's copy of a missing config, or write a lost last commit again
    #[arg(long)]
    put_back: bool,
    /// Go on without a lost commit, history or repository, and stop reporting it
    #[arg(long, conflicts_with = "put_back")]
    accept_loss: bool,
    #[command(flatten)]
    upkeep: UpkeepFlags,
}

impl Check {
    pub async fn run(self, connection: &ConnectionFlags) -> Result<()> {
        let cluster = connection.connect().await?;
        let id = cluster.repository(&self.name)?;
        let task = Task::Check { put_back: self.put_back, accept_loss: self.accept_loss };
        let outcome = self.upkeep.perform(&cluster, &id, task).await?;
        let name = &id.name;
        if self.accept_loss && outcome.repository_id.is_empty() {
            let sentence = format!("{name} is empty now, and ready for `{} DIR`.", cluster.command("import", name));
            return self.upkeep.report(&id, &json!({"sound": false}), &sentence);
        }
        let mended = if outcome.changed { "Put back what was missing. " } else { "" };
        let sentence = format!("{mended}No errors found: the segments and the index of {name} are sound.");
        self.upkeep.report(&id, &json!({"sound": true}), &sentence)
    }
}
