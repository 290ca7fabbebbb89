//! `borg-server` serves one Borg repository and never has its passphrase. Each folder uses only the folders that are
//! listed above it.
//!
//! - [`volume`]: the layout of the volume, the mounted Secret, the quota, and the history of commits and damage
//! - [`session`]: one ssh connection; sshd runs this as the forced command of every key
//! - [`upkeep`]: maintenance (compact, check, verify, repair, unlock, rollback, import, export), started through
//!   `pods/exec` or by a timer, and the writes that the copier asks for
//! - [`copier`]: the second container of the pod, which keeps the off-site copy
//! - [`daemon`]: process 1 of the pod, which runs sshd and the timers, and answers HTTP requests
//!
//! Backups and restores run in separate pods with the same image. `borg-server job` hands them to [`borg_job`].

mod copier;
mod daemon;
mod poll;
mod session;
mod upkeep;
mod volume;

use std::{ffi::OsString, path::PathBuf, process::ExitCode, thread, time::Duration};

use borg_contract::{job::REQUEST_VARIABLE, problem::Problem, server::FAILURE_MARK, upkeep::task::Task};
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
    /// Serve one ssh client; sshd runs this command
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
    /// Run one maintenance task for the plugin, which communicates over standard input and output
    Upkeep {
        #[arg(long)]
        repository: PathBuf,
        #[command(subcommand)]
        task: Task,
    },
    /// Do one chore that a timer has found to be due
    Chore {
        chore: upkeep::timed::Chore,
        #[arg(long)]
        repository: PathBuf,
    },
    /// Copy the repository to its bucket, in a container of its own
    Copier {
        #[arg(long)]
        repository: PathBuf,
        /// Names the Secrets and the ServiceAccount that the pod was started with
        #[arg(long)]
        access: String,
    },
    /// Answer the copier, which is connected to standard input and output
    AnswerCopier {
        #[arg(long)]
        repository: PathBuf,
    },
    /// Back up or restore, in a Job
    Job {
        /// The request that describes the work, as JSON
        #[arg(long = "order", env = REQUEST_VARIABLE)]
        request: String,
    },
}

fn main() -> ExitCode {
    let command = Command::parse();
    let linger = if matches!(command, Command::Session { .. }) { session::REFUSAL_LINGER } else { Duration::ZERO };
    let done = |outcome: anyhow::Result<()>| outcome.map(|()| ExitCode::SUCCESS);
    let (outcome, repository) = match command {
        Command::Run { repository } => (done(daemon::supervisor::run(repository.clone())), repository),
        Command::Session { repository, key, command } => (session::run(&repository, key, &command), repository),
        Command::Copier { repository, access } => (done(copier::run(&repository, access)), repository),
        Command::AnswerCopier { repository } => (done(upkeep::offsite::serve(&repository)), repository),
        Command::Chore { chore, repository } => (done(chore.run(&repository)), repository),
        Command::Upkeep { repository, task } => (done(upkeep::run(&repository, &task)), repository),
        Command::Job { request } => return borg_job::run(&request),
    };
    // The borg client shows this line. If the pod exits with it, the BorgBackupRepository's status shows it too.
    outcome.unwrap_or_else(|error| {
        borg_job::container::tell(&format!(
            "{FAILURE_MARK}{}",
            volume::advice::render(&repository, &Problem::of(&error))
        ));
        thread::sleep(linger);
        ExitCode::FAILURE
    })
}
