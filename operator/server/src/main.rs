//! The command line of `borg-server`. The library says where the code is.

use std::{ffi::OsString, process::ExitCode, thread, time::Duration};

use borg_contract::{job::REQUEST_VARIABLE, problem::Problem, server::FAILURE_MARK, upkeep::task::Task};
use borg_job::container::tell;
use borg_server::{copier, daemon, session, upkeep, volume::Volume};
use clap::Parser;

#[derive(Parser)]
#[command(about, version)]
enum Command {
    /// Lock the volume, start sshd and answer /healthz and /status
    Run(Volume),
    /// Serve one ssh client; sshd runs this command
    Session {
        #[command(flatten)]
        volume: Volume,
        /// The fingerprint of the client's key
        #[arg(long)]
        key: String,
        /// The `borg serve` command line
        #[arg(last = true, required = true)]
        command: Vec<OsString>,
    },
    /// Run one maintenance task for the plugin, which communicates over standard input and output
    Upkeep {
        #[command(flatten)]
        volume: Volume,
        #[command(subcommand)]
        task: Task,
    },
    /// Do one chore that a timer has found to be due
    Chore {
        chore: upkeep::timed::Timed,
        #[command(flatten)]
        volume: Volume,
    },
    /// Copy the repository to its bucket, in a container of its own
    Copier {
        #[command(flatten)]
        volume: Volume,
        /// Names the Secrets and the ServiceAccount that the pod was started with
        #[arg(long)]
        access: String,
    },
    /// Answer the copier, which is connected to standard input and output
    AnswerCopier(Volume),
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
    let (outcome, volume) = match command {
        Command::Run(volume) => (done(daemon::supervisor::run(&volume)), volume),
        Command::Session { volume, key, command } => (session::run(&volume, key, &command), volume),
        Command::Copier { volume, access } => (done(copier::run(&volume, access)), volume),
        Command::AnswerCopier(volume) => (done(upkeep::offsite::serve(&volume)), volume),
        Command::Chore { chore, volume } => (done(chore.run(&volume)), volume),
        Command::Upkeep { volume, task } => (done(upkeep::run(&volume, task)), volume),
        Command::Job { request } => return borg_job::run(&request),
    };
    // The borg client shows this line. If the pod exits with it, the BorgBackupRepository's status shows it too.
    outcome.unwrap_or_else(|error| {
        tell(&format!("{FAILURE_MARK}{}", volume.render(&Problem::of(&error))));
        thread::sleep(linger);
        ExitCode::FAILURE
    })
}
