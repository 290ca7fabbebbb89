//! The Borg client that runs in the pods of backups and restores, as `borg-server job`. Only this code sees a
//! passphrase. A Job writes a log for people, and a JSON report for the operator or the plugin.
//! The folders and modules are listed here. Each one uses only those above it.
//! - [`container`]: sets up the user, the home directory and the log in any container of the server's image
//! - `borg/`: runs Borg, reads its log and exit code, and turns its failures into messages
//! - `cache`: manages the PVC that keeps Borg's cache between runs
//! - `path_set`: remembers millions of paths
//! - `selection`: turns a schedule's paths and excludes into Borg's arguments
//! - `source/`: finds what changes in a source during a run, and copies its SQLite databases consistently
//! - `objects/`: writes the objects of a namespace into files
//! - `archives/`: names a schedule's archives, chooses one to read, and decides which are kept, held or removed,
//!   and notices those that vanish or lack data
//! - `target/`: compares an archive with the volume that it is restored into, and clears the way
//! - `tasks/`: does the work that a Job is asked for, such as a backup, a restore or a drill

pub mod archives;
mod borg;
mod cache;
pub mod container;
mod objects;
mod path_set;
mod selection;
mod source;
mod target;
mod tasks;

use std::{
    fs::{self, File},
    io,
    os::fd::AsFd,
    process::ExitCode,
    sync::{Arc, atomic::AtomicBool},
};

use anyhow::{Context, Result};
use borg_contract::{
    job::{
        EXIT_PERMANENT_ERROR, JobReport, JobRequest, answer::AnswerWriter, description::DescribedClaim,
        reading::Question,
    },
    names::{PARTIAL_SUFFIX, ScheduleId},
    values::text::{printable, truncate},
};
use serde_json::json;
use signal_hook::{consts::SIGTERM, flag::register_conditional_shutdown};

use crate::{
    borg::failure::{PermanentError, WrongPassphrase},
    container::tell,
};

const REPORT_FILE: &str = "/dev/termination-log";
/// The kubelet truncates a longer termination message, which would leave invalid JSON.
const MAX_REPORT_BYTES: usize = 4096;
const MAX_MESSAGE_BYTES: usize = 1000;

pub fn run(request: &str) -> ExitCode {
    let mut report = JobReport::default();
    let outcome = perform(request, &mut report);
    conclude(&mut report, &outcome);
    if let Err(error) = fs::write(REPORT_FILE, fitted(report.clone())) {
        tell(&format!("The Job's report could not be written to {REPORT_FILE}: {error}"));
    }
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            tell(&format!("Failed: {}", report.message));
            let is_permanent = error.is::<PermanentError>() || report.is_passphrase_wrong;
            ExitCode::from(if is_permanent { EXIT_PERMANENT_ERROR } else { 1 })
        }
    }
}

fn conclude(report: &mut JobReport, outcome: &Result<()>) {
    if let Err(error) = outcome {
        report.message = format!("{error:#}");
        report.is_passphrase_wrong = error.is::<WrongPassphrase>();
    }
    report.message = truncate(&printable(&report.message), MAX_MESSAGE_BYTES);
}

/// Sends the answer and its report to the plugin, which then ends this process.
fn answer(url: &str, question: &Question) -> Result<()> {
    let (_attendance, ending) = (tasks::read::attend()?, tasks::read::end_with_the_plugin());
    // `Stdout` would flush at every line ending in a file.
    let mut output = AnswerWriter(File::from(io::stdout().as_fd().try_clone_to_owned()?));
    let mut report = JobReport::default();
    let outcome = tasks::read::answer(url, question, &mut output, &mut report);
    conclude(&mut report, &outcome);
    output.finish(outcome.is_ok(), &report)?;
    ending.join().ok().context("cannot wait for the plugin")
}

/// Drops the oldest names of removed archives until the report fits. The Job's log still lists all of them.
/// If that is not enough, the schedule remembers fewer of the archives that it keeps, or a PVC is restored without its
/// largest annotations.
fn fitted(mut report: JobReport) -> String {
    while json!(report).to_string().len() > MAX_REPORT_BYTES && !report.removed.is_empty() {
        report.removed.remove(0);
    }
    while json!(report).to_string().len() > MAX_REPORT_BYTES
        && let Some(kept) = report.kept.as_mut().filter(|kept| kept.steps.len() > 1)
    {
        kept.thin_out();
    }
    if json!(report).to_string().len() > MAX_REPORT_BYTES && report.claim.is_some() {
        report.message += " The largest annotations of the archive's PVC are left out. Its manifest adds them again.";
    }
    while json!(report).to_string().len() > MAX_REPORT_BYTES && report.claim.as_mut().is_some_and(DescribedClaim::shed)
    {
    }
    json!(report).to_string()
}

fn perform(request: &str, report: &mut JobReport) -> Result<()> {
    let request = serde_json::from_str(request).context("This image cannot parse the Job's request. Use a plugin of the operator's version, which `kubectl borg version` shows")?;
    if !matches!(request, JobRequest::Ping { .. }) {
        // Process 1 ignores a signal that it has no handler for, and would hold up the end of its pod.
        register_conditional_shutdown(SIGTERM, 128 + SIGTERM, Arc::new(AtomicBool::new(true)))?;
    }
    match request {
        JobRequest::PrepareCache => cache::prepare(),
        JobRequest::Backup(request) => {
            let outcome = tasks::backup::run(&request, report);
            let is_whole = report.archive.as_ref().is_some_and(|name| !name.ends_with(PARTIAL_SUFFIX));
            tasks::ping::announce(outcome.is_ok() && is_whole);
            outcome
        }
        JobRequest::BackupBeforeRestore { backup, archive, paths } => {
            tasks::before_restore::run(backup, &archive, &paths, report)
        }
        JobRequest::Prune { backup, dry_run, release_held, accept_loss, end_holds, is_abandoned } => tasks::prune::run(
            &backup,
            &tasks::prune::Options { dry_run, release_held, accept_loss, end_holds, is_abandoned },
            report,
        ),
        JobRequest::Authenticate { backup, confirmed } => {
            tasks::authenticate::run(&backup, confirmed.as_deref(), report)
        }
        JobRequest::Repair { backup, is_confirmed } => tasks::repair::run(&backup, is_confirmed, report),
        JobRequest::Inspect { url, choice } => tasks::lookup::run(&url, &choice, report),
        JobRequest::Extract { url, request } => tasks::extract::run(&url, &request, report),
        JobRequest::Drill { url, series, child_name, restores } => tasks::drill::run(
            &url,
            ScheduleId::of_series(&series).also_known_as(child_name.as_deref()),
            restores,
            report,
        ),
        JobRequest::Ping { claim } => tasks::ping::run(claim.as_deref()),
        JobRequest::StandBy => tasks::read::stand_by(),
        JobRequest::Read { url, question } => answer(&url, &question),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_report_with_the_longest_names_still_fits() {
        let removed = (10..30).map(|number| format!("{}{number}", "a".repeat(150))).collect();
        let json = fitted(JobReport { message: "\"".repeat(MAX_MESSAGE_BYTES), removed, ..JobReport::default() });
        assert!(json.len() <= MAX_REPORT_BYTES);
        assert!(serde_json::from_str::<JobReport>(&json).unwrap().removed.last().unwrap().ends_with("29"));
    }
}
