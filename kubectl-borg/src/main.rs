//! The `kubectl borg` plugin. Each command is one module of [`commands`].

mod cache;
mod change;
mod cli;
mod cluster;
mod commands;
mod files;
mod installation;
mod interruption;
mod jobs;
mod key_edit;
mod key_input;
mod output;
mod passphrases;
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
use clap::FromArgMatches;

use crate::cli::Cli;

/// The exit code of `status` and `doctor` when they find trouble.
const NEEDS_ATTENTION: u8 = 3;

/// A mistake on the command line that clap cannot see.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct UsageError(String);

fn main() -> ExitCode {
    run(env::args_os().collect()).unwrap_or_else(|error| {
        if let Some(interrupted) = error.downcast_ref::<interruption::Interrupted>() {
            interrupted.end_the_process();
        }
        output::error(&error);
        ExitCode::from(if error.is::<UsageError>() { 2 } else { 1 })
    })
}

fn run(arguments: Vec<OsString>) -> Result<ExitCode> {
    let cli = Cli::from_arg_matches(&cli::command().get_matches_from(key_input::screen_arguments(arguments)?))?;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let outcome = runtime.block_on(cli.command.run(&cli.connection));
    // Waiting for the runtime would mean waiting for a read of standard input that may never return.
    runtime.shutdown_background();
    outcome
}
