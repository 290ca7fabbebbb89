//! Verifies the repository: at full speed for the plugin, or slowly in the background.

mod pass;

use std::{
    path::Path,
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result};
use borg_contract::{
    problem::Problem,
    reason::Reason,
    safeguards::damaged_undo,
    upkeep::{
        channel::{Channel, Message, Notice},
        outcome::{DamagedSegment, Outcome},
    },
};
use jiff::Timestamp;
use pass::Pass;
pub use pass::examine;
use tracing::info;

use crate::volume::{
    history,
    history::{History, undo::Removed},
    secret, sessions,
    timers::{Record, VerifyFailure, VerifyProgress},
};

const REPORT_EVERY: Duration = Duration::from_millis(500);
const SAVE_EVERY: Duration = Duration::from_secs(5);
/// The background verify rests after this much work: for four times as long, or 29 times while a client is connected.
const STINT: Duration = Duration::from_millis(10);
const REST_ALONE: u32 = 4;
const REST_BESIDE_CLIENTS: u32 = 29;
const LONGEST_REST: Duration = Duration::from_secs(10);

/// `verify`: reads everything at full speed.
pub fn on_request(repository: &Path, channel: &mut Channel) -> Result<Outcome> {
    let (mut pass, mut reported) = (Pass::begin(repository, None)?, Instant::now());
    let mut report = |progress: &VerifyProgress| {
        if reported.elapsed() >= REPORT_EVERY {
            let (task, done, total) = ("Verifying".to_owned(), progress.done_bytes, progress.total_bytes);
            channel.send(&Message::Notice(Notice::Progress { task, done, total, in_bytes: true }))?;
            reported = Instant::now();
        }
        Ok(true)
    };
    pass.read_all(&mut || (), &mut report)?;
    let history = match pass.finish() {
        Ok(history) => history,
        // What was found must be told, also on a full disk.
        Err(error) => {
            let text = format!("warning: the server cannot record this verify: {error:#}");
            channel.send(&Message::Notice(Notice::Log(text)))?;
            let mut history = history::current(repository)?;
            history.note_segments(pass.unrecorded.clone(), Timestamp::now());
            VerifyFailure { cause: format!("{}: {error:#}", pass.describe_unrecorded()) }.write(repository)?;
            history
        }
    };
    Ok(Outcome { segments: pass.segments, bytes: pass.progress.done_bytes, ..describe(repository, &history) })
}

/// What is wrong with the repository, for the plugin.
pub fn describe(repository: &Path, history: &History) -> Outcome {
    let damaged = history.damaged_segments().into_iter().map(|(segment, fault)| DamagedSegment { segment, fault });
    let of_index = history.needs_new_index.then(|| {
        let finding =
            "The repository's index is damaged or missing. The server makes a new one once no client is connected.";
        Problem::new(Reason::IndexDamaged, finding).remedy("To wait for that", &[("repair", "")])
    });

    let has_damaged_undo = Removed::all(repository).is_ok_and(|all| all.iter().any(Removed::is_damaged));
    let trouble = history.integrity.trouble().or(of_index).or(has_damaged_undo.then(damaged_undo));
    Outcome { damaged_segments: damaged.collect(), trouble, ..Outcome::default() }
}

/// Reads slowly, and goes on where an earlier process has stopped.
pub fn in_the_background(repository: &Path) -> Result<()> {
    rustix::process::nice(19)?;
    let history = history::stored(repository)?;
    let mut pass = Pass::begin(repository, VerifyProgress::current(repository, &history)?)?;
    info!(from_segment = pass.progress.next_segment, "verifying");
    let (mut rested, mut saved) = (Instant::now(), None::<Instant>);
    // While there is damage, schedules fail, so finding all of it is urgent.
    let rest_alone = if history.is_damaged() { 0 } else { REST_ALONE };
    let mut rest = || {
        if rested.elapsed() >= STINT {
            let has_clients = sessions::running().is_ok_and(|running| !running.is_empty());
            thread::sleep(
                (rested.elapsed() * if has_clients { REST_BESIDE_CLIENTS } else { rest_alone }).min(LONGEST_REST),
            );
            rested = Instant::now();
        }
    };
    let mut save = |progress: &VerifyProgress| {
        if saved.is_some_and(|saved| saved.elapsed() < SAVE_EVERY) {
            return Ok(true);
        }
        saved = Some(Instant::now());
        // Without this record, a restart only costs time.
        let _ = progress.write(repository);
        let is_overtaken = history::stored(repository)?.last_read_at() > Some(progress.started_at);
        Ok(!is_overtaken && secret::safeguards()?.verify_interval().is_some())
    };
    if pass.read_all(&mut rest, &mut save)? {
        let history = pass.finish().with_context(|| pass.describe_unrecorded())?;
        info!(segments = pass.segments, is_damaged = history.is_damaged(), "the verify has ended");
    }
    Ok(VerifyProgress::remove(repository)?)
}
