use anyhow::Result;
use clap::Args;
use serde_json::json;

use crate::{cluster::ConnectionFlags, upkeep::UpkeepFlags};

#[derive(Args)]
#[command(after_help = "It reads every segment and needs no passphrase. To check the archives too, run \
`kubectl borg connect NAME -- borg check`.

Examples:
  kubectl borg check photos")]
pub struct Check {
    /// The repository's name
    name: String,
    #[command(flatten)]
    upkeep: UpkeepFlags,
}

impl Check {
    pub async fn run(self, connection: &ConnectionFlags) -> Result<()> {
        let cluster = connection.connect().await?;
        let id = cluster.repository(&self.name)?;
        self.upkeep.perform(&cluster, &id, &["check"]).await?;
        self.upkeep.report(
            &id,
            &json!({"sound": true}),
            &format!("The segments and the index of {} are sound.", id.name),
        )
    }
}
