use anyhow::Result;
use borg_contract::{
    upkeep::{outcome::Outcome, task::Task},
    values::{keys::Access, size::Size},
};
use clap::Args;
use serde::Serialize;

use crate::{
    cluster::{Cluster, ConnectionFlags, repository::summary},
    server::upkeep::{UpkeepFlags, confirmed_at},
    terminal::prompt,
};

#[derive(Args)]
#[command(
    after_help = "By default, the undo window keeps the old data for seven days, unless a backup needs its space \
sooner. With a window that you have set, the old data stays for one more window, and only then is its space free. Without \
a window, compacting makes every deletion permanent.

Examples:
  kubectl borg compact photos
  kubectl borg compact photos --threshold 0 --yes
  kubectl borg compact photos --drop-undo"
)]
pub struct Compact {
    /// The repository's name
    name: String,
    /// Compact a segment only if that frees more than this percentage of it
    #[arg(long, value_name = "PERCENT", default_value_t = 10, value_parser = clap::value_parser!(u8).range(..100))]
    threshold: u8,
    /// Free the space at once, by erasing all that the undo window keeps; nothing before now can be undone afterwards
    #[arg(long)]
    drop_undo: bool,
    /// Do not ask for confirmation, even with --drop-undo, or if the repository has append-only keys or is damaged
    #[arg(short, long)]
    yes: bool,
    #[command(flatten)]
    upkeep: UpkeepFlags,
}

/// This is printed by `-o json`, so its fields are a public format.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Compacted {
    freed_bytes: u64,
    undo_bytes: u64,
}

impl Compact {
    pub async fn run(self, connection: &ConnectionFlags) -> Result<()> {
        let cluster = connection.connect().await?;
        let id = cluster.repository(&self.name)?;
        let keys = summary::all_keys(&cluster.find(&id).await?);
        let seen = self.upkeep.perform(&cluster, &id, Task::Inspect).await?;
        let has_append_only_keys = keys.valid.iter().any(|grant| grant.access == Access::AppendOnly);
        let mut consent = None;
        if let Some(consequence) = self.consequence(&cluster, &seen, has_append_only_keys) {
            prompt::confirm_by_name(&consequence, &id.name, self.yes)?;
            consent = if self.yes { None } else { confirmed_at(&seen) };
        }
        let task = Task::Compact { threshold: self.threshold, drop_undo: self.drop_undo, confirmed_at: consent };
        let done = self.upkeep.perform(&cluster, &id, task).await?;
        let mut outcome = format!("Compacted {}, which freed {}.", id.name, Size(done.bytes).approximate());
        let kept = Size(done.undo_bytes).approximate();
        outcome.extend(done.undo_until.map(|time| format!(" The undo window keeps {kept} until {time:.0}.")));
        self.upkeep.report(&id, &Compacted { freed_bytes: done.bytes, undo_bytes: done.undo_bytes }, &outcome)
    }

    /// What the user has to confirm, if anything.
    fn consequence(&self, cluster: &Cluster, seen: &Outcome, has_append_only_keys: bool) -> Option<String> {
        let (name, rollback) = (&self.name, cluster.command("rollback", &self.name));
        Some(match &seen.damage {
            Some(finding) => format!(
                "{finding} Compacting {name} erases older data that may be the only copy left. Run `{}` first to see \
                 what to do about the damage.",
                cluster.command("status", name)
            ),
            None if seen.is_history_lost => format!(
                "The server of {name} has lost its record of which keys wrote to the repository. An append-only key \
                 may have deleted archives, and compacting makes that permanent. First check that no archive is \
                 missing."
            ),
            None if self.drop_undo && (seen.has_undo_window || seen.undo_bytes > 0) => format!(
                "This erases all that the undo window of {name} keeps, and makes every deletion permanent. First check \
                 that no archive is missing. To see which key wrote when, run `{rollback}`."
            ),
            None if (seen.append_only || has_append_only_keys) && !seen.has_undo_window => format!(
                "{name} has had append-only clients, and compacting can make every deletion permanent. First check that \
                 no archive is missing. To see which key wrote when, run `{rollback}`."
            ),
            None => return None,
        })
    }
}
