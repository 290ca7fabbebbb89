//! `borg-server` is process 1 of a repository's pod, and the forced command of every key.

mod budget;
mod http;
mod layout;
mod relay;
mod repository;
mod session;
mod sessions;
mod sshd;
mod status;
mod supervisor;

use std::{ffi::OsString, path::PathBuf, process::ExitCode};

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
        /// The `borg serve` command line
        #[arg(last = true, required = true)]
        command: Vec<OsString>,
    },
}

fn main() -> ExitCode {
    let outcome = match Command::parse() {
        Command::Run { repository } => supervisor::run(repository).map(|()| ExitCode::SUCCESS),
        Command::Session { repository, command } => session::run(&repository, &command),
    };
    // A client shows this line, and so does the resource's status when the pod ends with it.
    outcome.unwrap_or_else(|error| {
        eprintln!("borg-server: {error:#}");
        ExitCode::FAILURE
    })
}
