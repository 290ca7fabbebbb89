//! The `kubectl borg` plugin. Each command is one module of [`commands`].

mod cache;
mod change;
mod cluster;
mod commands;
mod job_log;
mod key_edit;
mod key_input;
mod output;
mod progress;
mod prompt;
mod schedules;
mod serving;
mod ssh;
mod summary;
mod tools;
mod tunnel;
mod upkeep;
mod waiting;

use std::{env, ffi::OsString, process::ExitCode};

use anyhow::Result;
use clap::Parser;

use crate::{cluster::ConnectionFlags, commands::Command};

/// Host BorgBackup repositories on Kubernetes
#[derive(Parser)]
#[command(name = "kubectl-borg", bin_name = "kubectl borg", version, after_help = EXAMPLES)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    connection: ConnectionFlags,
}

const EXAMPLES: &str = "Examples:
  kubectl borg create photos --storage 100Gi --ssh-key ~/.ssh/id_ed25519.pub
  kubectl borg connect photos -- borg init --encryption=repokey
  kubectl borg connect photos -- borg create ::first ~/Pictures";

/// The exit code of `status` and `doctor` when they find trouble.
const NEEDS_ATTENTION: u8 = 3;

/// A mistake on the command line that clap cannot see.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct UsageError(String);

fn main() -> ExitCode {
    run(env::args_os().collect()).unwrap_or_else(|error| {
        output::error(&error);
        ExitCode::from(if error.is::<UsageError>() { 2 } else { 1 })
    })
}

fn run(arguments: Vec<OsString>) -> Result<ExitCode> {
    let cli = Cli::parse_from(key_input::screen_arguments(arguments)?);
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let outcome = runtime.block_on(cli.command.run(&cli.connection));
    // Waiting for the runtime would mean waiting for a read of standard input that may never return.
    runtime.shutdown_background();
    outcome
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    #[test]
    fn the_command_line_is_consistent() {
        super::Cli::command().debug_assert();
    }
}
