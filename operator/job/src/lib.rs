//! The Borg client that runs in the pods of backups and restores, as `borg-server job`. Only this code sees a
//! passphrase. A Job writes a log for people, and a JSON report for the operator or the plugin.
//! The folders and modules are listed here. Each one uses only those above it.
//! - [`container`]: sets up the user, the home directory and the log in any container of the server's image
//! - `borg/`: runs Borg, reads its log and exit code, and turns its failures into messages
//! - `cache`: manages the PVC that keeps Borg's cache between runs
//! - `archives/`: names a schedule's archives, and decides which of them are kept, held or removed
//! - `tasks/`: does the work that a Job is asked for: back up, prune, authenticate, find an archive, or restore

mod archives;
mod borg;
mod cache;
pub mod container;
mod tasks;

use std::{fs, process::ExitCode};

use anyhow::{Context, Result};
use borg_crds::{
    contract::job::{EXIT_PERMANENT_ERROR, JobReport, JobRequest},
    values::text::{printable, truncate},
};
use serde_json::json;

use crate::{
    borg::failure::{PermanentError, WRONG_PASSPHRASE},
    container::tell,
};

const REPORT_FILE: &str = "/dev/termination-log";
/// The kubelet truncates a longer termination message, which would leave invalid JSON.
const MAX_REPORT_BYTES: usize = 4096;
const MAX_MESSAGE_BYTES: usize = 1000;

pub fn run(request: &str) -> ExitCode {
    let mut report = JobReport::default();
    let outcome = perform(request, &mut report);
    if let Err(error) = &outcome {
        report.message = format!("{error:#}");
        report.is_passphrase_wrong = report.message == WRONG_PASSPHRASE;
    }
    report.message = truncate(&printable(&report.message), MAX_MESSAGE_BYTES);
    if let Err(error) = fs::write(REPORT_FILE, fitted(report.clone())) {
        tell(&format!("The Job's report could not be written to {REPORT_FILE}: {error}"));
    }
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            tell(&format!("Failed: {}", report.message));
            ExitCode::from(if error.is::<PermanentError>() { EXIT_PERMANENT_ERROR } else { 1 })
        }
    }
}

/// Drops the oldest names of removed archives until the report fits. The Job's log still lists all of them.
fn fitted(mut report: JobReport) -> String {
    while json!(report).to_string().len() > MAX_REPORT_BYTES && !report.removed.is_empty() {
        report.removed.remove(0);
    }
    json!(report).to_string()
}

fn perform(request: &str, report: &mut JobReport) -> Result<()> {
    match serde_json::from_str(request).context("This image cannot parse the Job's request")? {
        JobRequest::PrepareCache => cache::prepare(),
        JobRequest::Backup(request) => tasks::backup::run(&request, report),
        JobRequest::Prune { backup, dry_run, release_held } => {
            tasks::prune::run(&backup, dry_run, release_held, report)
        }
        JobRequest::Authenticate { backup, confirmed } => {
            tasks::authenticate::run(&backup, confirmed.as_deref(), report)
        }
        JobRequest::Inspect { url, choice } => tasks::lookup::run(&url, &choice, report),
        JobRequest::Restore { url, archive } => tasks::extract::run(&url, &archive, report),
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
