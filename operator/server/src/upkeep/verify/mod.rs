//! Verifies the repository: at full speed for the plugin, or slowly in the background.

mod pass;

use std::{
    io, thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result};
use borg_contract::{
    integrity::REPAIR,
    problem::Problem,
    reason::Reason,
    safeguards::damaged_undo,
    upkeep::{
        channel::{Channel, Message, Notice},
        outcome::{DamagedSegment, Outcome},
    },
};
use pass::Pass;
pub use pass::{examine, faults_among};
use tracing::info;

use crate::{
    access::sessions,
    history,
    history::{As, History},
    integrity::Observation,
    volume::{
        Volume,
        kept::Removed,
        records::{Record, VerifyFailure, VerifyProgress},
    },
};

const REPORT_EVERY: Duration = Duration::from_millis(500);
const SAVE_EVERY: Duration = Duration::from_secs(5);
/// The background verify rests after this much work: for four times as long, or 29 times while a client is connected.
const STINT: Duration = Duration::from_millis(10);
const REST_ALONE: u32 = 4;
const REST_BESIDE_CLIENTS: u32 = 29;
const LONGEST_REST: Duration = Duration::from_secs(10);

/// `verify`: reads everything at full speed.
pub fn on_request(volume: &Volume, channel: &mut Channel) -> Result<Outcome> {
    let (mut pass, mut reported) = (Pass::begin(volume, None)?, Instant::now());
    let mut report = |progress: &VerifyProgress| {
        if reported.elapsed() >= REPORT_EVERY {
            let (task, done, total) = ("Verifying".to_owned(), progress.done_bytes, progress.total_bytes);
            channel.send(&Message::Notice(Notice::Progress { task, done, total, in_bytes: true }))?;
            reported = Instant::now();
        }
        Ok(true)
    };
    pass.read_all(&mut || (), &mut report)?;
    pass.read_kept(&mut || ())?;
    let history = match pass.finish() {
        Ok(history) => history,
        // What was found must be told, also on a full disk.
        Err(error) => {
            let text = format!("warning: the server cannot record this verify: {error:#}");
            channel.send(&Message::Notice(Notice::Log(text)))?;
            let mut history = history::read(volume, As::Now)?;
            history.observe(&Observation::Faults(&pass.unrecorded), volume.now());
            VerifyFailure { cause: format!("{}: {error:#}", pass.describe_unrecorded()) }.write(volume)?;
            history
        }
    };
    let report = history.report();
    if let Some(doubt) = report.doubt()
        && report.trouble().is_none()
    {
        channel.send(&Message::Notice(Notice::Warning(doubt)))?;
    }
    Ok(Outcome { segments: pass.segments, bytes: pass.progress.done_bytes, ..describe(volume, &history) })
}

/// Reads the repository's segments at full speed, for a task that depends on the result.
pub fn segments(volume: &Volume) -> Result<History> {
    let mut pass = Pass::begin(volume, None)?;
    pass.read_all(&mut || (), &mut |_| Ok(true))?;
    pass.finish()
}

/// `None` also if another verify or a check has read everything since.
pub fn progress(volume: &Volume, history: &History) -> io::Result<Option<VerifyProgress>> {
    Ok(VerifyProgress::read(volume)?.filter(|progress| history.integrity.read_at() < Some(progress.started_at)))
}

/// What is wrong with the repository, for the plugin.
pub fn describe(volume: &Volume, history: &History) -> Outcome {
    let damaged =
        history.integrity.damaged_segments().into_iter().map(|(segment, fault)| DamagedSegment { segment, fault });
    let of_index = history.integrity.has_wrong_index().then(|| {
        let finding =
            "The repository's index is damaged or missing. The server makes a new one once no client is connected.";
        Problem::new(Reason::IndexDamaged, finding).remedy("To wait for that", &[REPAIR])
    });

    let has_damaged_undo = Removed::all(volume).is_ok_and(|all| all.iter().any(Removed::is_damaged));
    let trouble = history.report().trouble().or(of_index).or(has_damaged_undo.then(damaged_undo));
    Outcome { damaged_segments: damaged.collect(), trouble, ..Outcome::default() }
}

/// Reads slowly, and goes on where an earlier process has stopped.
pub fn in_the_background(volume: &Volume) -> Result<()> {
    rustix::process::nice(19)?;
    let history = history::read(volume, As::Stored)?;
    // While there is damage, schedules fail, so finding all of it is urgent. It can be in what was read before.
    let suspected_at = history.integrity.suspected_at();
    let earlier = progress(volume, &history)?.filter(|earlier| suspected_at <= Some(earlier.started_at));
    let mut pass = Pass::begin(volume, earlier)?;
    info!(from_segment = pass.progress.next_segment, "verifying");
    let (mut rested, mut saved) = (Instant::now(), None::<Instant>);
    let rest_alone = if suspected_at.is_some() { 0 } else { REST_ALONE };
    let mut rest = || {
        if rested.elapsed() >= STINT {
            let has_clients = sessions::running(volume).is_ok_and(|running| !running.is_empty());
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
        let _ = progress.write(volume);
        let now = history::read(volume, As::Stored)?.integrity;
        let is_overtaken = now.read_at() > Some(progress.started_at)
            || (suspected_at.is_none() && now.suspected_at() > Some(progress.started_at));
        Ok(!is_overtaken && (now.suspected_at().is_some() || volume.safeguards()?.verify_interval().is_some()))
    };
    if pass.read_all(&mut rest, &mut save)? {
        pass.read_kept(&mut rest)?;
        let history = pass.finish().with_context(|| pass.describe_unrecorded())?;
        info!(segments = pass.segments, is_damaged = history.integrity.is_damaged(), "the verify has ended");
    }
    Ok(VerifyProgress::remove(volume)?)
}
