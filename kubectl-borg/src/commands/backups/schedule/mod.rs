//! The `schedule` commands.

mod authenticate;
mod cancel;
mod create;
mod delete;
mod drill;
mod list;
mod logs;
mod prune;
mod repair;
mod run;
mod set;
mod status;
mod suspend;

use std::process::ExitCode;

use anyhow::Result;
use clap::Subcommand;

use crate::cluster::ConnectionFlags;

#[derive(Subcommand)]
#[command(after_help = "Examples:
  kubectl borg schedule create db --claim db-data --to main --cron @daily
  kubectl borg schedule run db
  kubectl borg schedule status db")]
pub enum Schedule {
    /// Back up PVCs or a dump, on a cron schedule or once
    Create(Box<create::Create>),
    /// Change a schedule's settings
    Set(Box<set::Set>),
    /// List schedules
    List(list::List),
    /// Show a schedule and its runs; exits with 3 if it needs attention
    Status(status::Status),
    /// Start a backup now, follow its log, and exit with its result
    Run(run::Run),
    /// Stop the backup that is running
    Cancel(cancel::Cancel),
    /// Prove that the newest archive can be restored, and exit with the result
    Drill(drill::Drill),
    /// Print the log of the latest run
    Logs(logs::Logs),
    /// Remove the archives that retention does not keep, without making a backup
    Prune(prune::Prune),
    /// After a loss of data, name what the archives lack and repair them
    Repair(repair::Repair),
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
            Self::Set(command) => command.run(connection).await,
            Self::Cancel(command) => command.run(connection).await,
            Self::Drill(command) => command.run(connection).await,
            Self::List(command) => command.run(connection).await,
            Self::Run(command) => command.run(connection).await,
            Self::Logs(command) => command.run(connection).await,
            Self::Prune(command) => command.run(connection).await,
            Self::Repair(command) => command.run(connection).await,
            Self::Authenticate(command) => command.run(connection).await,
            Self::Suspend(command) => command.run(connection, true).await,
            Self::Resume(command) => command.run(connection, false).await,
            Self::Delete(command) => command.run(connection).await,
        }
        .map(|()| ExitCode::SUCCESS)
    }
}
