//! The `schedule` commands and `restore`, one module each. `jobs`, `lookup` and `passphrases` hold shared code.

mod authenticate;
mod create;
mod delete;
mod list;
mod logs;
mod prune;
pub mod restore;
mod run;
mod status;
mod suspend;

mod jobs;
mod lookup;
mod passphrases;

use std::process::ExitCode;

use anyhow::Result;
use clap::Subcommand;

use crate::cluster::ConnectionFlags;

pub use create::reader::rereading_advice;

#[derive(Subcommand)]
#[command(after_help = "Examples:
  kubectl borg schedule create db --claim db-data --to main --cron @daily
  kubectl borg schedule run db
  kubectl borg schedule status db")]
pub enum Schedule {
    /// Back up a PVC or a dump, on a cron schedule or once
    Create(Box<create::Create>),
    /// List schedules
    List(list::List),
    /// Show a schedule and its runs; exits with 3 if it needs attention
    Status(status::Status),
    /// Start a backup now, follow its log, and exit with its result
    Run(run::Run),
    /// Print the log of the latest run
    Logs(logs::Logs),
    /// Remove the archives that retention does not keep, without making a backup
    Prune(prune::Prune),
    /// Accept archives that an old Borg client has renamed or recreated
    Authenticate(authenticate::Authenticate),
    /// Pause a schedule's automatic runs
    Suspend(suspend::Suspend),
    /// Resume a schedule's automatic runs
    Resume(suspend::Suspend),
    /// Delete a schedule, but keep its archives and its passphrase
    Delete(delete::Delete),
}

impl Schedule {
    pub async fn run(self, connection: &ConnectionFlags) -> Result<ExitCode> {
        match self {
            Self::Status(command) => return command.run(connection).await,
            Self::Create(command) => command.run(connection).await,
            Self::List(command) => command.run(connection).await,
            Self::Run(command) => command.run(connection).await,
            Self::Logs(command) => command.run(connection).await,
            Self::Prune(command) => command.run(connection).await,
            Self::Authenticate(command) => command.run(connection).await,
            Self::Suspend(command) => command.run(connection, true).await,
            Self::Resume(command) => command.run(connection, false).await,
            Self::Delete(command) => command.run(connection).await,
        }
        .map(|()| ExitCode::SUCCESS)
    }
}
