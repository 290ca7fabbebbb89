use anyhow::Result;
use borg_contract::upkeep::task::Task;
use clap::Args;
use serde::Serialize;

use crate::{cluster::ConnectionFlags, server::upkeep::UpkeepFlags};

#[derive(Args)]
#[command(
    after_help = "This reads every segment, checks the index, and records the result in the Verified condition. \
Backups wait meanwhile, which they do not for `kubectl borg verify`. It needs no passphrase, and does not check the \
archives. `kubectl borg schedule repair` does, and so does `kubectl borg connect NAME -- borg check`. If you add --repair \
to that command with Borg 1.2.4 or older, a schedule that backs up to the repository then needs `kubectl borg schedule \
authenticate SCHEDULE`.

Examples:
  kubectl borg check photos
  kubectl borg check photos --accept-loss"
)]
pub struct Check {
    /// The repository's name
    name: String,
    /// Do what `kubectl borg repair` does before checking
    #[arg(long)]
    put_back: bool,
    /// Give up the commit, the segments, the server's history or the entire repository that is known to be damaged or lost; damaged files are set aside
    #[arg(long, conflicts_with = "put_back")]
    accept_loss: bool,
    /// Record that your own borg has extracted every archive since data was lost, or since an import
    #[arg(long, conflicts_with = "accept_loss")]
    archives_checked: bool,
    #[command(flatten)]
    upkeep: UpkeepFlags,
}

/// This is printed by `-o json`, so its fields are a public format.
#[derive(Serialize)]
struct Checked {
    sound: bool,
}

impl Check {
    pub async fn run(self, connection: &ConnectionFlags) -> Result<()> {
        let cluster = connection.connect().await?;
        let id = cluster.repository(&self.name)?;
        let Self { put_back, accept_loss, archives_checked, .. } = self;
        let task = Task::Check { put_back, accept_loss, archives_checked };
        let outcome = self.upkeep.perform(&cluster, &id, task).await?;
        let name = &id.name;
        if self.accept_loss && outcome.repository_id.is_empty() {
            let sentence = format!(
                "{name} is now empty. To restore it from an export, run `{} DIR`.",
                cluster.command("import", name)
            );
            return self.upkeep.report(&id, &Checked { sound: false }, &sentence);
        }
        let connect = cluster.command("connect", name);
        let restored = if outcome.changed { "Put back what was missing. " } else { "" };
        let sentence = match &outcome.trouble {
            Some(_) => format!("The segments and the index of {name} agree, but its archives have to be repaired."),
            None if archives_checked => format!("No errors found in {name}. Its archives are recorded as whole."),
            None => format!(
                "{restored}No errors found in {name}.\nThis checked every segment and the index. It did not check the \
                 archives, which needs the passphrase. To check them, run `{connect} -- borg check`."
            ),
        };
        self.upkeep.report(&id, &Checked { sound: outcome.trouble.is_none() }, &sentence)
    }
}
