//! The chores that the server does by itself, and when each is due. Each runs in a process of its own.

use super::gate::with_the_gate;
use crate::{
    history::{As, mistakes},
    integrity::Chore,
    volume::{Volume, kept, kept::Removed, undo_data, undo_data::UndoData},
};
mod due;

use std::{fs, thread, time::Duration};

use anyhow::{Result, bail};
use borg_contract::{
    safeguards::{Obstacle, SafeguardStatus},
    values::period::after,
};
use clap::ValueEnum;
use jiff::Timestamp;
use tracing::{info, warn};

use super::{
    audience::Audience,
    compact::{Compaction, USUAL_THRESHOLD},
    repair::rebuild,
    verify,
};
use crate::{
    access::{
        queue::{Need, Place},
        sessions,
    },
    history,
    history::History,
    volume::{
        overview,
        records::{DelayedCompaction, LastCompaction, Record, VerifyFailure},
    },
};

/// Looking for room again costs little, but a compaction that fails holds up the clients each time.
const AFTER_OBSTACLE: Duration = Duration::from_mins(1);
const AFTER_FAILURE: Duration = Duration::from_hours(6);
/// This file exists once this pod has tried to make a hard link.
const PROBED: &str = "hard-links-probed";

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
pub enum Timed {
    Verify,
    /// Make a lost index again and, with an off-site copy, a lost config or commit
    Rebuild,
    /// Start the undo window's clock, and erase what has left the window
    TendUndo,
    Compact,
    /// Look at every segment of a large repository again
    Recount,
}

impl Timed {
    /// Since when it has been due, or `None` if it is not due or cannot start now. Normally this lists no segments.
    pub(crate) fn due(self, volume: &Volume, history: &History) -> Result<Option<Timestamp>> {
        let (settings, now) = (volume.safeguards()?, volume.now());
        let changed_at = || history::last_change(volume).unwrap_or_default();
        let due = match self {
            _ if history.is_rolling_back() => None,
            Self::Verify => status(volume, history)?.verify_due,
            Self::Rebuild => {
                let has_copy = volume.offsite()?.0.is_some();
                rebuild::next(volume, history)?.filter(|chore| has_copy || *chore == Chore::Check).map(|_| changed_at())
            }
            Self::TendUndo => {
                let is_new = settings.window().is_some() && LastCompaction::read(volume)?.is_none();
                let is_untidy = is_new
                    || !volume.runtime(PROBED).exists()
                    || Removed::all(volume)?.iter().any(|removed| !removed.is_settled());
                let expiry = if history.is_in_trouble() { None } else { UndoData::of(volume)?.next_expiry() };
                is_untidy.then(changed_at).or(expiry)
            }
            Self::Recount => overview::recount_due(volume),
            Self::Compact => {
                let retry_at = DelayedCompaction::read(volume)?.map(|delayed| delayed.retry_at);
                status(volume, history)?.compaction_due.map(|due| due.max(retry_at.unwrap_or(due)))
            }
        };
        let Some(due) = due.filter(|due| *due <= now) else { return Ok(None) };
        let is_in_the_way = |session: &sessions::Session| match self {
            Self::Verify | Self::Recount => false,
            Self::TendUndo | Self::Compact => session.client.is_none(),
            // A client's borg may be making the index itself.
            Self::Rebuild => true,
        };
        Ok((!sessions::running(volume)?.iter().any(is_in_the_way)).then_some(due))
    }

    pub fn run(self, volume: &Volume) -> Result<()> {
        tracing_subscriber::fmt().json().with_writer(std::io::stderr).init();
        let outcome = match self {
            Self::Verify => verify::in_the_background(volume).inspect_err(|error| {
                let _ = VerifyFailure { cause: format!("{error:#}") }.write(volume);
            }),
            Self::Rebuild => in_turn(volume, || rebuild::run(volume, &mut Audience::Log).map(drop)),
            Self::TendUndo => {
                let gate = sessions::gate(volume)?;
                if gate.try_lock_shared().is_ok() { tend_undo(volume) } else { Ok(()) }
            }
            Self::Compact => in_turn(volume, || compact(volume)),
            Self::Recount => {
                overview::forget(volume).map_err(Into::into).and_then(|()| history::observe(volume, &[]).map(drop))
            }
        };
        if let Err(error) = outcome {
            warn!(chore = ?self, error = format!("{error:#}"), "a chore has failed, and is tried again later");
        }
        Ok(())
    }
}

/// Nobody is watching who could end the wait, so a chore does not hold up the queue behind an idle session.
fn in_turn(volume: &Volume, work: impl FnOnce() -> Result<()>) -> Result<()> {
    let mut place = Place::take(volume, Need::Maintenance, "", None)?;
    while let Some(wait) = place.advance()? {
        if let Some(idle) = wait.idle_session() {
            bail!(idle);
        }
        thread::sleep(wait.pause.max(Duration::from_millis(200)));
    }
    if sessions::draining_marker(volume).exists() {
        return Ok(());
    }
    let gate = sessions::gate(volume)?;
    gate.lock()?;
    let _registration = sessions::register(volume, None)?;
    with_the_gate(volume, work)
}

/// No maintenance may be running.
fn tend_undo(volume: &Volume) -> Result<()> {
    let (history, window, now) = (history::read(volume, As::Now)?, volume.safeguards()?.window(), volume.now());
    if history.is_rolling_back() {
        return Ok(());
    }
    let _lock = undo_data::lock(volume)?;
    kept::settle(volume)?;
    if !history.is_in_trouble() {
        UndoData::of(volume)?.erase_until(now)?;
    }
    if window.is_some() && LastCompaction::read(volume)?.is_none() {
        LastCompaction { time: now, transaction: None }.write(volume)?;
    }
    if !volume.runtime(PROBED).exists() {
        if let Some(obstacle) = mistakes::lack_of_hard_links(volume)? {
            DelayedCompaction { obstacle, retry_at: now }.write(volume)?;
        }
        fs::write(volume.runtime(PROBED), "")?;
    }
    Ok(())
}

fn compact(volume: &Volume) -> Result<()> {
    let status = status(volume, &history::read(volume, As::Now)?)?;
    let due = status.compaction_due.filter(|due| *due <= volume.now());
    let Some(window) = due.and(status.settings.window()) else { return Ok(()) };
    let compaction = Compaction { threshold: USUAL_THRESHOLD, drop_undo: false };
    let (obstacle, pause) = match tend_undo(volume).and_then(|()| compaction.run(volume, &mut Audience::Log)) {
        Ok(Ok(outcome)) => {
            info!(undo_bytes = outcome.undo_bytes, "compacted");
            return Ok(());
        }
        Ok(Err(obstacle)) => (obstacle, AFTER_OBSTACLE),
        Err(error) => (Obstacle::CompactionFailed { cause: format!("{error:#}") }, AFTER_FAILURE),
    };
    Ok(DelayedCompaction { obstacle, retry_at: after(volume.now(), pause.min(window)) }.write(volume)?)
}

pub(crate) fn status(volume: &Volume, history: &History) -> Result<SafeguardStatus> {
    let (settings, now) = (volume.safeguards()?, volume.now());
    let (every, window) = (settings.verify_interval(), settings.window());
    let state = &history.integrity;
    let progress =
        if every.is_some() || state.suspected_at().is_some() { verify::progress(volume, history)? } else { None };
    let (last, failure) = (LastCompaction::read(volume)?, VerifyFailure::read(volume)?);
    let of_index =
        (state.has_wrong_index() && !state.is_damaged()).then(|| "its index has to be made again".to_owned());
    let undo = UndoData::of(volume)?;
    let is_relevant = |obstacle: &Obstacle| {
        window.is_some() || (settings.has_default_window() && matches!(obstacle, Obstacle::NoHardLinks { .. }))
    };
    let obstacle = DelayedCompaction::read(volume)?.map(|delayed| delayed.obstacle).filter(is_relevant);
    Ok(SafeguardStatus {
        verify_due: due::verify(state, every, progress.as_ref(), now).map(|due| {
            // After a failure it is due again.
            failure.as_ref().and(state.read_at().or(state.whole_since())).unwrap_or(due)
        }),
        verify_progress: progress.map(|progress| (progress.done_bytes, progress.total_bytes)),
        verify_failure: failure.map(|failure| failure.cause).or(of_index),
        undo_bytes: undo.bytes()?,
        undo_until: undo.expiries().max(),
        has_damaged_undo: Removed::all(volume)?.iter().any(Removed::is_damaged),
        compaction_due: window.zip(last).and_then(|(window, last)| due::compaction(history, window, &last, now)),
        yielding_bytes: undo.yielding_bytes()?,
        undoes_mistakes: settings.has_default_window() && obstacle.is_none(),
        obstacle,
        has_unguarded_session: window.is_some()
            && !sessions::clients(volume)?.iter().all(sessions::Client::is_served_append_only),
        settings,
    })
}
