//! The `kubectl borg` plugin. These are its folders; each one uses only the folders listed above it.
//!
//! - [`terminal`]: printing, prompts, progress bars and exit codes
//! - [`local`]: files, ssh keys and programs on the user's machine
//! - [`cluster`]: the Kubernetes API: connecting, and what commands share about repositories, schedules and the operator
//! - [`server`]: reaching a repository's server pod, with ssh tunnels and maintenance tasks
//! - [`commands`]: a folder for each group of commands in `--help`
//! - [`cli`]: the list of commands, the top-level help and shell completion

mod cli;
mod cluster;
mod commands;
mod local;
mod server;
mod terminal;

use std::{env, ffi::OsString, process::ExitCode};

use anyhow::Result;
use clap::FromArgMatches;

use crate::{
    cli::Cli,
    local::key_input,
    terminal::{UsageError, interruption, output, stream::OutputClosed},
};

fn main() -> ExitCode {
    run(env::args_os().collect()).unwrap_or_else(|error| {
        if let Some(interrupted) = error.downcast_ref::<interruption::Interrupted>() {
            interrupted.end_the_process();
        }
        if error.is::<OutputClosed>() {
            return ExitCode::SUCCESS;
        }
        output::error(&error);
        ExitCode::from(if error.is::<UsageError>() { 2 } else { 1 })
    })
}

fn run(arguments: Vec<OsString>) -> Result<ExitCode> {
    let cli = Cli::from_arg_matches(&cli::command().get_matches_from(key_input::screen_arguments(arguments)?))?;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let outcome = runtime.block_on(cli.command.run(&cli.connection));
    // A normal shutdown would wait for any pending read of standard input, which may never return.
    runtime.shutdown_background();
    outcome
}
