//! The server's history of a repository: who committed when and with which repokey, and what is known about damage.
//! Clients cannot reach the history.
//!
//! There are two ways in. [`read`] never writes. [`change`] has a lock, and runs before and after every session.

mod arrival;
pub mod effects;
mod file;
pub mod mistakes;
mod older;
mod record;
mod rollback;
mod scan;
#[cfg(test)]
mod tests;
pub mod undo;

use std::io;

use anyhow::{Context, Result};
pub use arrival::Arrival;
use borg_contract::values::keys::Access;
use borg_storage::format::{disk, listing};
pub use file::last_change;
use file::{Stored, store};
pub use record::History;
use scan::Depth;

use crate::{
    access::sessions,
    integrity::{LostCommit, Observation},
    volume::{
        Volume, configs, kept,
        overview::{self, Overview},
        records::{LastCompaction, Record, VerifyProgress},
        set_aside,
    },
};

const LOCK: &str = "history";

#[derive(Clone, Copy, PartialEq)]
pub enum As {
    /// Without a look at the repository.
    Stored,
    /// As a change would leave it, as far as a listing shows.
    Now,
}

pub fn read(volume: &Volume, wanted: As) -> Result<History> {
    let look = || {
        let mut history = Stored::read(volume)?.into_history(volume.now());
        if wanted == As::Now && !history.is_rolling_back() {
            let known = history.integrity.clone();
            scan::catch_up(volume, &mut history, Depth::Listing)?;
            history.has_news |= history.integrity.differs_from(&known);
        }
        anyhow::Ok(history)
    };
    match look()? {
        // A rollback that overlaps the listing looks like a loss, and none runs beside this lock.
        history if history.has_news && wanted == As::Now => {
            sessions::lock(volume, LOCK).map_err(Into::into).and_then(|_lock| look())
        }
        history => Ok(history),
    }
}

/// Records what has happened since the last change, applies `edit`, and stores the result.
pub fn change<T>(volume: &Volume, edit: impl FnOnce(&mut History) -> Result<T>) -> Result<T> {
    let _lock = sessions::lock(volume, LOCK)?;
    let mut history = load(volume)?;
    let stored = history.clone();
    let mut listing = take_in_changes(volume, &mut history)?;
    let outcome = edit(&mut history)?;
    if history.is_rolling_back() {
        // The request has brought every point back, and process 1 reads what is stored for each status.
        older::move_out(volume, &mut history);
        store(volume, &history)?;
        listing = take_in_changes(volume, &mut history)?;
    }
    if !stored.repository_id.is_empty() && history.repository_id != stored.repository_id {
        leave_behind(volume).context("cannot set aside what the earlier repository has left")?;
    }
    older::move_out(volume, &mut history);
    if history != stored {
        store(volume, &history)?;
    }
    if history.older_points != stored.older_points {
        older::remove_unused(volume, &history)?;
    }
    let sound_commit = if history.integrity.has_damaged_files() { None } else { history.integrity.last_commit() };
    match sound_commit.zip(listing) {
        // Without a summary, the next listing only takes longer.
        Some((last, listing)) if listing.last_commit == Some(last.number) => drop(listing.remember(volume)),
        Some(_) => {}
        None => overview::forget(volume)?,
    }
    Ok(outcome)
}

/// The [`change`] that only tells the history of `observations`. Returns the result.
pub fn observe(volume: &Volume, observations: &[Observation<'_>]) -> Result<History> {
    change(volume, |history| {
        observations.iter().for_each(|observation| history.observe(observation, volume.now()));
        Ok(history.clone())
    })
}

/// The [`change`] that has nothing to add, and so may fail, as it does on a full disk. It must not fail while a rollback
/// is unfinished, because finishing that later would set aside anything that is written in the meantime.
pub fn refresh(volume: &Volume) -> Result<History> {
    observe(volume, &[]).or_else(|error| match read(volume, As::Now)? {
        history if history.is_rolling_back() => Err(error),
        history => Ok(history),
    })
}

/// Returns a history that is on the disk, even if none was.
fn load(volume: &Volume) -> Result<History> {
    let stored = Stored::read(volume)?;
    if stored == Stored::Lost {
        file::keep_damaged(volume)?;
    }
    let is_stored = matches!(stored, Stored::Readable(_));
    let mut history = History { has_news: false, ..stored.into_history(volume.now()) };
    // Store the history before any copy of the config, because a copy without a history is read as a lost history.
    if older::move_out(volume, &mut history) || !is_stored {
        store(volume, &history)?;
    }
    Ok(history)
}

/// Brings `history` up to date with the repository and the sessions, and returns the listing that it went by.
fn take_in_changes(volume: &Volume, history: &mut History) -> Result<Option<Overview>> {
    let had_lost_commit = history.integrity.lost_commit().is_some();
    rollback::finish(volume, history)?;
    // List the sessions before the scan, so that a session that ends in between is still credited with its commits.
    let clients = sessions::clients(volume)?;
    let (config, listing) = scan::catch_up(volume, history, Depth::Index)?.unzip();
    if let Some(config) = config {
        configs::keep(volume, &history.repokey, &config.text).context("cannot copy the repository's config")?;
    }
    older::move_out(volume, history);
    if let Some(lost) = history.integrity.lost_commit()
        && !had_lost_commit
    {
        // Ignore a failure: the loss must be recorded even if there is no room to keep these segments.
        let _ = keep_orphans(volume, lost);
    }
    history.is_append_only_present = clients.iter().any(|client| client.access == Access::AppendOnly);
    history.is_guarded_present = clients.iter().any(|client| client.is_guarded);
    history.present = clients.into_iter().map(|client| client.fingerprint).collect();
    Ok(listing)
}

/// Sets aside the segments after the commit that borg has fallen back to, because borg's next write erases them.
fn keep_orphans(volume: &Volume, lost: &LostCommit) -> io::Result<()> {
    let (repository, aside) = (&volume.repository, set_aside::at(volume, lost.found_at));
    let last = listing::committed(repository)?.last().map(|segment| segment.number);
    let mut orphans = listing::all(repository)?.into_iter().filter(|segment| Some(segment.number) > last);
    orphans.try_for_each(|orphan| disk::link_or_copy(&orphan.path_in(repository), &orphan.path_in(&aside)))
}

/// Another repository takes the place of this one, and its segments will have the same numbers.
fn leave_behind(volume: &Volume) -> io::Result<()> {
    kept::set_aside(volume, &set_aside::at(volume, volume.now()))?;
    VerifyProgress::remove(volume).and(LastCompaction::remove(volume))
}
