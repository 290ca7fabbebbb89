//! `borg-server` serves one repository, and never has its passphrase. Each folder uses only those above it.
//!
//! - [`volume`]: the layout of the volume, the quota and the history
//! - [`session`]: one ssh connection; this is the forced command of every key
//! - [`upkeep`]: compact, check, rollback, import and export, which the plugin starts through `pods/exec`
//! - [`daemon`]: process 1 of the pod, which runs sshd and answers HTTP
//!
//! Backups and restores run in pods of their own with the same image. `borg-server job` hands those to [`borg_job`].

mod daemon;
mod session;
mod upkeep;
mod volume;

use std::{ffi::OsString, path::PathBuf, process::ExitCode};

use borg_crds::contract::job::REQUEST_VARIABLE;
use borg_storage::protocol::task::Task;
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
        #[arg(long, env = daemon::sshd::REPOSITORY_VARIABLE)]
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
        task: Task,
    },
    /// Back up or restore, in a Job
    Job {
        /// What to do, as JSON
        #[arg(long = "order", env = REQUEST_VARIABLE)]
        request: String,
    },
}

fn main() -> ExitCode {
    let outcome = match Command::parse() {
        Command::Run { repository } => daemon::supervisor::run(repository).map(|()| ExitCode::SUCCESS),
        Command::Session { repository, key, command } => session::run(&repository, key, &command),
        Command::Job { request } => Ok(borg_job::run(&request)),
        Command::Upkeep { repository, task } => upkeep::run(&repository, &task).map(|()| ExitCode::SUCCESS),
    };
    // A client shows this line, and so does the resource's status when the pod ends with it.
    outcome.unwrap_or_else(|error| {
        borg_job::container::tell(&format!("borg-server: {error:#}"));
        ExitCode::FAILURE
    })
}
