//! The `kubectl borg` plugin. Each folder uses only those above it.
//!
//! - [`terminal`]: output, prompts, progress and exit codes
//! - [`local`]: this machine's files, ssh keys and tools
//! - [`cluster`]: the connection flags, the kubeconfig, API errors, changing objects, and waiting
//! - [`server`]: tunnels to a repository's server, and the tasks that run there
//! - [`repository`], [`schedule`], [`installation`]: the commands, one module each, beside what they share
//! - [`cli`]: the list of commands, the help and completion

mod cli;
mod cluster;
mod installation;
mod local;
mod repository;
mod schedule;
mod server;
mod terminal;

use std::{env, ffi::OsString, process::ExitCode};

use anyhow::Result;
use clap::FromArgMatches;

use crate::{
    cli::Cli,
    repository::key_input,
    terminal::{UsageError, interruption, output},
};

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
