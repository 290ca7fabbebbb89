//! The chores that the server does by itself, and when each is due. Each runs in a process of its own.

use std::{fs, path::Path, thread, time::Duration};

use anyhow::{Result, bail};
use borg_contract::{
    safeguards::{Obstacle, SafeguardStatus},
    values::period::after,
};
use borg_job::container::runtime_dir;
use clap::ValueEnum;
use jiff::Timestamp;
use tracing::{info, warn};

use super::{
    audience::Audience,
    compact::{self, Compaction, USUAL_THRESHOLD},
    mend, verify, with_the_gate,
};
use crate::volume::{
    history::{
        self, History,
        undo::{self, Removed},
    },
    overview,
    queue::{Need, Place},
    secret, sessions,
    timers::{self, Hindrance, LastCompaction, Record, VerifyFailure, VerifyProgress},
};

/// Looking for room again costs little, but a compaction that fails holds up the clients each time.
const AFTER_OBSTACLE: Duration = Duration::from_mins(1);
const AFTER_FAILURE: Duration = Duration::from_hours(6);
/// This file exists once this pod has tried to make a hard link.
const PROBED: &str = "hard-links-probed";

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
pub enum Chore {
    Verify,
    /// Make a lost index again and, with an off-site copy, a lost config or commit
    Mend,
    /// Start the undo window's clock, and erase what has left the window
    TendUndo,
    Compact,
    /// Look at every segment of a large repository again
    Recount,
}

impl Chore {
    /// Since when it has been due, or `None` if it is not due or cannot start now. Normally this lists no segments.
    pub fn due(self, repository: &Path, history: &History) -> Result<Option<Timestamp>> {
        let (settings, now) = (secret::safeguards()?, Timestamp::now());
        let changed_at = || history::last_change(repository).unwrap_or_default();
        let due = match self {
            _ if history.is_rolling_back() => None,
            Self::Verify => status(repository, history)?.verify_due,
            Self::Mend => mend::is_due(repository, history, secret::offsite()?.0.is_some())?.then(changed_at),
            Self::TendUndo => {
                let (all, window) = (Removed::all(repository)?, settings.window());
                let is_new = LastCompaction::read(repository)?.is_none() || !runtime_dir().join(PROBED).exists();
                let is_untidy = (window.is_some() && is_new) || all.iter().any(|removed| !removed.is_settled());
                let expiry = all.first().filter(|_| !history.is_in_trouble()).map(|oldest| oldest.until(window));
                is_untidy.then(changed_at).or(expiry)
            }
            Self::Recount => overview::recount_due(),
            Self::Compact => {
                let retry_at = Hindrance::read(repository)?.map(|hindrance| hindrance.retry_at);
                status(repository, history)?.compaction_due.map(|due| due.max(retry_at.unwrap_or(due)))
            }
        };
        let Some(due) = due.filter(|due| *due <= now) else { return Ok(None) };
        let is_in_the_way = |session: &sessions::Session| match self {
            Self::Verify | Self::Recount => false,
            Self::TendUndo | Self::Compact => session.client.is_none(),
            // A client's borg may be making the index itself.
            Self::Mend => true,
        };
        Ok((!sessions::running()?.iter().any(is_in_the_way)).then_some(due))
    }

    pub fn run(self, repository: &Path) -> Result<()> {
        tracing_subscriber::fmt().json().with_writer(std::io::stderr).init();
        let outcome = match self {
            Self::Verify => verify::in_the_background(repository).inspect_err(|error| {
                let _ = VerifyFailure { cause: format!("{error:#}") }.write(repository);
            }),
            Self::Mend => in_turn(repository, || {
                mend::run(repository, &mut Audience::Log, secret::offsite()?.0.is_some()).map(drop)
            }),
            Self::TendUndo => {
                let gate = sessions::gate()?;
                if gate.try_lock_shared().is_ok() { tend_undo(repository) } else { Ok(()) }
            }
            Self::Compact => in_turn(repository, || compact(repository)),
            Self::Recount => {
                overview::forget().map_err(Into::into).and_then(|()| history::update(repository, |_| Ok(())))
            }
        };
        if let Err(error) = outcome {
            warn!(chore = ?self, error = format!("{error:#}"), "a chore has failed, and is tried again later");
        }
        Ok(())
    }
}

/// Nobody is watching who could end the wait, so a chore does not hold up the queue behind an idle session.
fn in_turn(repository: &Path, work: impl FnOnce() -> Result<()>) -> Result<()> {
    let mut place = Place::take(Need::Maintenance, "", None)?;
    while let Some(wait) = place.advance()? {
        if let Some(idle) = wait.idle_session() {
            bail!(idle);
        }
        thread::sleep(wait.pause.max(Duration::from_millis(200)));
    }
    if sessions::draining_marker().exists() {
        return Ok(());
    }
    let gate = sessions::gate()?;
    gate.lock()?;
    let _registration = sessions::register(None)?;
    with_the_gate(repository, work)
}

/// No compaction or rollback may be running.
fn tend_undo(repository: &Path) -> Result<()> {
    let (history, window, now) = (history::current(repository)?, secret::safeguards()?.window(), Timestamp::now());
    if history.is_rolling_back() {
        return Ok(());
    }
    undo::settle(repository)?;
    undo::erase_while(repository, |removed| removed.until(window) <= now && !history.is_in_trouble())?;
    if window.is_some() && LastCompaction::read(repository)?.is_none() {
        LastCompaction { time: now, transaction: None }.write(repository)?;
    }
    if window.is_some() && !runtime_dir().join(PROBED).exists() {
        if let Some(obstacle) = compact::lack_of_hard_links(repository)? {
            Hindrance { obstacle, retry_at: now }.write(repository)?;
        }
        fs::write(runtime_dir().join(PROBED), "")?;
    }
    Ok(())
}

fn compact(repository: &Path) -> Result<()> {
    let status = status(repository, &history::current(repository)?)?;
    let due = status.compaction_due.filter(|due| *due <= Timestamp::now());
    let Some(window) = due.and(status.settings.window()) else { return Ok(()) };
    let compaction = Compaction { threshold: USUAL_THRESHOLD, drop_undo: false };
    let (obstacle, pause) = match tend_undo(repository).and_then(|()| compaction.run(repository, &mut Audience::Log)) {
        Ok(Ok(outcome)) => {
            info!(undo_bytes = outcome.undo_bytes, "compacted");
            return Ok(());
        }
        Ok(Err(obstacle)) => (obstacle, AFTER_OBSTACLE),
        Err(error) => (Obstacle::CompactionFailed { cause: format!("{error:#}") }, AFTER_FAILURE),
    };
    Ok(Hindrance { obstacle, retry_at: after(Timestamp::now(), pause.min(window)) }.write(repository)?)
}

pub fn status(repository: &Path, history: &History) -> Result<SafeguardStatus> {
    let (settings, now) = (secret::safeguards()?, Timestamp::now());
    let (every, window) = (settings.verify_interval(), settings.window());
    let progress = VerifyProgress::current(repository, history)?.filter(|_| every.is_some());
    let (last, failure) = (LastCompaction::read(repository)?, VerifyFailure::read(repository)?);
    let of_index =
        (history.needs_new_index && !history.is_damaged()).then(|| "its index has to be made again".to_owned());
    Ok(SafeguardStatus {
        verify_due: every.and_then(|every| timers::verify_due(history, every, progress.as_ref(), now)).map(|due| {
            // After a failure it is due again.
            failure.as_ref().and(history.last_read_at().or(history.watched_since())).unwrap_or(due)
        }),
        verify_progress: progress.map(|progress| (progress.done_bytes, progress.total_bytes)),
        verify_failure: failure.map(|failure| failure.cause).or(of_index),
        undo_bytes: undo::bytes(repository)?,
        undo_until: undo::until(repository, window)?,
        has_damaged_undo: Removed::all(repository)?.iter().any(Removed::is_damaged),
        compaction_due: window.zip(last).and_then(|(window, last)| timers::compaction_due(history, window, &last, now)),
        obstacle: Hindrance::read(repository)?.filter(|_| window.is_some()).map(|hindrance| hindrance.obstacle),
        has_unguarded_session: window.is_some()
            && !sessions::clients()?.iter().all(sessions::Client::is_served_append_only),
        settings,
    })
}
