//! Borg's client in a Job. Its log is for people, and its report for the operator or the plugin.

mod archives;
mod backup;
mod cache;
mod client;
mod restore;
mod retention;

use std::{fs, process::ExitCode};

use anyhow::{Context, Result};
use borg_crds::{
    schedule::order::{EXIT_HOPELESS, Order, Report},
    text::{printable, truncate},
};

use crate::notes::tell;

const REPORT_FILE: &str = "/dev/termination-log";
const MAX_MESSAGE_BYTES: usize = 700;

/// A failure that trying again cannot mend.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct Hopeless(String);

pub fn run(order: &str) -> ExitCode {
    let mut report = Report::default();
    let outcome = obey(order, &mut report);
    if let Err(error) = &outcome {
        report.message = format!("{error:#}");
    }
    report.message = truncate(&printable(&report.message), MAX_MESSAGE_BYTES);
    if let Err(error) = serde_json::to_vec(&report).map_err(Into::into).and_then(|json| fs::write(REPORT_FILE, json)) {
        tell(&format!("The report cannot be written: {error}"));
    }
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            tell(&format!("Failed: {}", report.message));
            ExitCode::from(if error.is::<Hopeless>() { EXIT_HOPELESS } else { 1 })
        }
    }
}

fn obey(order: &str, report: &mut Report) -> Result<()> {
    match serde_json::from_str(order).context("This image cannot read the Job's order")? {
        Order::PrepareCache => cache::prepare(),
        Order::Backup(order) => backup::run(&order, report),
        Order::Inspect { url, choice } => restore::inspect(&url, &choice, report),
        Order::Restore { url, archive } => restore::run(&url, &archive, report),
    }
}
