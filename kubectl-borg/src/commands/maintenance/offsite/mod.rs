//! The `offsite` commands. `list`, `fetch` and `forget` talk to the bucket themselves, and need no cluster.

mod fetch;
mod forget;
mod list;
mod release;
mod set;
mod status;
mod sync;
mod unset;

use std::process::ExitCode;

use anyhow::Result;
use clap::Subcommand;

use crate::cluster::ConnectionFlags;

#[derive(Subcommand)]
#[command(after_help = "Examples:
  kubectl borg offsite set photos s3://backups/photos --credentials-secret s3
  kubectl borg offsite status photos
  kubectl borg offsite fetch s3://backups/photos ~/photos.borg")]
pub enum Offsite {
    /// Start copying a repository to a bucket, or change how
    Set(Box<set::Set>),
    /// Show the copy's checkpoints, lag and size; exits with 3 if it needs attention
    Status(status::Status),
    /// Wait until the repository's last commit is in the bucket
    Sync(sync::Sync),
    /// Let held checkpoints expire, and end a report of tampering
    Release(release::Release),
    /// Stop copying; nothing in the bucket is deleted
    Unset(unset::Unset),
    /// List the checkpoints in a bucket, without a cluster
    List(list::List),
    /// Download a checkpoint as a plain borg repository, without a cluster
    Fetch(fetch::Fetch),
    /// Delete what an abandoned volume has left in a bucket, without a cluster
    Forget(forget::Forget),
}

impl Offsite {
    pub async fn run(self, connection: &ConnectionFlags) -> Result<ExitCode> {
        match self {
            Self::Status(command) => return command.run(connection).await,
            Self::Fetch(command) => return command.run(),
            Self::Set(command) => command.run(connection).await,
            Self::Sync(command) => command.run(connection).await,
            Self::Release(command) => command.run(connection).await,
            Self::Unset(command) => command.run(connection).await,
            Self::List(command) => command.run(),
            Self::Forget(command) => command.run(),
        }
        .map(|()| ExitCode::SUCCESS)
    }
}
