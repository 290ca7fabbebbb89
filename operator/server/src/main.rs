//! `borg-server` is process 1 of a repository's pod, the forced command of every key, and the plugin's hand on the volume.
//! In a Job it is borg's client, which backs up or restores.

mod account;
mod borg;
mod budget;
mod history;
mod http;
mod job;
mod layout;
mod notes;
mod relay;
mod secret;
mod session;
mod sessions;
mod sshd;
mod status;
mod supervisor;
mod upgrade;
mod upkeep;
mod usage;

use std::{ffi::OsString, path::PathBuf, process::ExitCode};

use borg_crds::schedule::order::ORDER_VARIABLE;
use clap::Parser;

#[derive(Parser)]
#[command(about, version)]
enum Command {
    /// Lock the volume, start sshd and answer /healthz and /status
    Run {
        /// The repository's directory, directly below the volume's root
        #[arg(long)]
        repository: PathBuf,
    },
    /// Serve one client; sshd runs this
    Session {
        #[arg(long, env = sshd::REPOSITORY_VARIABLE)]
        repository: PathBuf,
        /// The fingerprint of the client's key
        #[arg(long)]
        key: String,
        /// The `borg serve` command line
        #[arg(last = true, required = true)]
        command: Vec<OsString>,
    },
    /// Do one task for the plugin, which talks to it over standard input and output
    Upkeep {
        #[arg(long)]
        repository: PathBuf,
        #[command(subcommand)]
        task: upkeep::Task,
    },
    /// Back up or restore, in a Job
    Job {
        /// What to do, as JSON
        #[arg(long, env = ORDER_VARIABLE)]
        order: String,
    },
}

fn main() -> ExitCode {
    let outcome = match Command::parse() {
        Command::Run { repository } => supervisor::run(repository).map(|()| ExitCode::SUCCESS),
        Command::Session { repository, key, command } => session::run(&repository, key, &command),
        Command::Job { order } => Ok(job::run(&order)),
        Command::Upkeep { repository, task } => upkeep::run(&repository, &task).map(|()| ExitCode::SUCCESS),
    };
    // A client shows this line, and so does the resource's status when the pod ends with it.
    outcome.unwrap_or_else(|error| {
        notes::tell(&format!("borg-server: {error:#}"));
        ExitCode::FAILURE
    })
}
