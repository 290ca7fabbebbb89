use anyhow::Result;
use borg_crds::values::{keys::Access, size::Size};
use borg_storage::protocol::task::Task;
use clap::Args;
use serde_json::json;

use super::summary;
use crate::{
    cluster::ConnectionFlags,
    server::upkeep::{UpkeepFlags, confirmed_at},
    terminal::prompt,
};

#[derive(Args)]
#[command(after_help = "Compacting makes every deletion permanent: afterwards you cannot roll back to any earlier \
transaction.

Examples:
  kubectl borg compact photos
  kubectl borg compact photos --threshold 0 --yes")]
pub struct Compact {
    /// The repository's name
    name: String,
    /// Compact a segment only if that frees more than this percentage of it
    #[arg(long, value_name = "PERCENT", default_value_t = 10, value_parser = clap::value_parser!(u8).range(..100))]
    threshold: u8,
    /// Do not ask for confirmation, even if the repository has append-only keys or is damaged
    #[arg(short, long)]
    yes: bool,
    #[command(flatten)]
    upkeep: UpkeepFlags,
}

impl Compact {
    pub async fn run(self, connection: &ConnectionFlags) -> Result<()> {
        let cluster = connection.connect().await?;
        let id = cluster.repository(&self.name)?;
        let keys = summary::all_keys(&cluster.find(&id).await?);
        let seen = self.upkeep.perform(&cluster, &id, Task::Inspect).await?;
        let mut consent = None;
        if seen.append_only || keys.valid.iter().any(|grant| grant.access == Access::AppendOnly) {
            let (name, rollback) = (&id.name, cluster.command("rollback", &id.name));
            let consequence = match &seen.damage {
                Some(finding) => format!(
                    "{finding} Compacting {name} erases older data that may be the only copy left. Run `{}` first to \
                     see what to do about the damage.",
                    cluster.command("status", name)
                ),
                None if seen.is_history_lost => format!(
                    "The server of {name} has lost its record of which keys wrote to the repository. An append-only \
                     key may have deleted archives, and compacting makes that permanent. First check that no archive \
                     is missing."
                ),
                None => format!(
                    "{name} has had append-only clients, and compacting makes every deletion permanent. First check \
                     that no archive is missing. To see which key wrote when, run `{rollback}`."
                ),
            };
            prompt::confirm_by_name(&consequence, &id.name, self.yes)?;
            consent = confirmed_at(&seen).filter(|_| !self.yes);
        }
        let task = Task::Compact { threshold: self.threshold, confirmed_at: consent };
        let freed = self.upkeep.perform(&cluster, &id, task).await?;
        let outcome = format!("Compacted {}, which freed {}.", id.name, Size(freed.bytes).approximate());
        self.upkeep.report(&id, &json!({"freedBytes": freed.bytes}), &outcome)
    }
}
