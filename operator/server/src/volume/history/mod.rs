//! The server's history of a repository: who committed when and with which repokey, and what data was lost. Clients
//! cannot reach the history.
//!
//! The server updates the history under a lock, before and after every session.

mod damage;
mod file;
mod loss;
mod older;
mod put_back;
mod record;
mod rollback;
mod scan;
#[cfg(test)]
mod tests;
pub mod undo;

use std::{
    collections::BTreeMap,
    fs::{self, File},
    io,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use borg_contract::{integrity::DamageKind, values::keys::Access};
use borg_storage::format::{
    config::Config,
    disk::{self, is_checksum},
};
use file::{Stored, store};
pub use file::{last_change, to_checkpoint};
use jiff::Timestamp;
pub use older::unreadable_points;
pub use put_back::{lacks_only_its_commit, last_config, put_back, set_remains_aside};
pub use record::History;
pub use rollback::{discard_set_aside, set_aside_at, set_aside_bytes};
use scan::Depth;

use super::{
    layout,
    overview::{self, Overview},
    sessions,
    timers::{LastCompaction, Record, VerifyProgress},
};

/// Records what has happened since the last update, applies `change`, and stores the result.
pub fn update<T>(repository: &Path, change: impl FnOnce(&mut History) -> Result<T>) -> Result<T> {
    let _lock = lock()?;
    let now = Timestamp::now();
    let mut history = load(repository, now)?;
    let stored = history.clone();
    let listing = take_in_changes(repository, &mut history)?;
    let outcome = change(&mut history)?;
    if history.is_rolling_back() {
        rollback::expect_possible(repository, &history)?;
        // The request has brought every point back, and process 1 reads what is stored for each status.
        older::move_out(repository, &mut history);
        store(repository, &history)?;
        rollback::finish(repository, &mut history)?;
    }
    if !stored.repository_id.is_empty() && history.repository_id != stored.repository_id {
        leave_behind(repository, now).context("cannot set aside what the earlier repository has left")?;
    }
    older::move_out(repository, &mut history);
    if history != stored {
        store(repository, &history)?;
    }
    if history.older_points != stored.older_points {
        older::remove_unused(repository, &history)?;
    }
    match history.shape.filter(|_| !history.is_damaged()).zip(listing) {
        // Without a summary, the next listing only takes longer.
        Some((shape, listing)) if listing.last_commit == Some(shape.transaction) => drop(listing.remember()),
        Some(_) => {}
        None => overview::forget()?,
    }
    Ok(outcome)
}

/// Returns a history that is on the disk, even if none was.
fn load(repository: &Path, now: Timestamp) -> Result<History> {
    let stored = Stored::read(repository)?;
    if stored == Stored::Lost {
        file::keep_damaged(repository, now)?;
    }
    let is_stored = matches!(stored, Stored::Readable(_));
    let mut history = stored.into_history(now);
    // Store the history before any copy of the config, because a copy without a history is read as a lost history.
    if older::move_out(repository, &mut history) || !is_stored {
        store(repository, &history)?;
    }
    Ok(history)
}

/// Brings `history` up to date with the repository and the sessions, and returns the listing that it went by.
fn take_in_changes(repository: &Path, history: &mut History) -> Result<Option<Overview>> {
    let had_lost_commit = history.lost_commit.is_some();
    rollback::finish(repository, history)?;
    // List the sessions before the scan, so that a session that ends in between is still credited with its commits.
    let clients = sessions::clients()?;
    let (config, listing) = scan::catch_up(repository, history, Depth::Index)?.unzip();
    if let Some(config) = config {
        keep_config(repository, &history.repokey, &config).context("cannot copy the repository's config")?;
    }
    older::move_out(repository, history);
    if let Some(lost) = history.lost_commit.as_ref().filter(|_| !had_lost_commit) {
        // Ignore a failure: the loss must be recorded even if there is no room to keep these segments.
        let _ = put_back::keep_orphans(repository, lost);
    }
    history.is_append_only_present = clients.iter().any(|client| client.access == Access::AppendOnly);
    history.is_guarded_present = clients.iter().any(|client| client.is_guarded);
    history.present = clients.into_iter().map(|client| client.fingerprint).collect();
    Ok(listing)
}

/// Another repository takes the place of this one, and its segments will have the same numbers.
fn leave_behind(repository: &Path, now: Timestamp) -> io::Result<()> {
    undo::set_aside(repository, &set_aside_at(repository, now))?;
    VerifyProgress::remove(repository).and(LastCompaction::remove(repository))
}

/// Like [`update`], and then compares the segments with the index, even if they look unchanged.
pub fn update_and_compare(repository: &Path, change: impl FnOnce(&mut History) -> Result<()>) -> Result<History> {
    update(repository, |history| {
        change(history)?;
        scan::catch_up(repository, history, Depth::Whole)?;
        Ok(history.clone())
    })
}

/// Makes a verify due, because files have come back that none has read.
pub fn want_verify(repository: &Path) -> Result<()> {
    update(repository, |history| {
        history.verify_wanted_at = Some(Timestamp::now());
        Ok(())
    })
}

/// The history as it was last stored, without a look at the repository.
pub fn stored(repository: &Path) -> Result<History> {
    Ok(Stored::read(repository)?.into_history(Timestamp::now()))
}

/// Updates the history if possible; on a full disk it is not. Fails only if a rollback is unfinished, because finishing
/// that rollback later would set aside anything that is written in the meantime.
pub fn update_if_possible(repository: &Path) -> Result<()> {
    match update(repository, |_| Ok(())) {
        Err(error) if Stored::read(repository)?.into_history(Timestamp::now()).is_rolling_back() => Err(error),
        _ => Ok(()),
    }
}

/// Returns the history as an update would leave it. Works on a full disk, and writes only to record new damage.
pub fn current(repository: &Path) -> Result<History> {
    Ok(current_with_listing(repository)?.0)
}

/// Like [`current`], with the listing that it went by, unless there is no commit or something is changing.
pub fn current_with_listing(repository: &Path) -> Result<(History, Option<Overview>)> {
    let stored = Stored::read(repository)?;
    let is_lost = stored == Stored::Lost;
    let mut history = stored.into_history(Timestamp::now());
    if history.is_rolling_back() {
        return Ok((history, None));
    }
    let known = history.integrity.clone();
    let (_, listing) = scan::catch_up(repository, &mut history, Depth::Listing)?.unzip();
    if is_lost || history.integrity != known {
        // Scan again under the lock, so that a rollback that overlapped the scan above is not mistaken for a loss.
        return Ok((update(repository, |history| Ok(history.clone())).unwrap_or(history), None));
    }
    Ok((history, listing))
}

/// Resets the history of a volume that has no repository and is about to get a new one.
pub fn forget(repository: &Path) -> Result<()> {
    update(repository, |history| {
        history.reset();
        Ok(())
    })
}

/// Gives a new volume the history and the configs of a checkpoint, and then calls `install` to put its repository there.
pub fn take_over(
    repository: &Path,
    json: &str,
    configs: &BTreeMap<String, String>,
    is_complete: bool,
    install: impl FnOnce() -> Result<()>,
) -> Result<()> {
    let (lock, now) = (lock()?, Timestamp::now());
    let mut history = file::from_checkpoint(repository, json).unwrap_or_else(|| History::after_its_loss(now));
    history.rollback.take_if(|rollback| !rollback.is_finished);
    (history.present, history.is_append_only_present, history.is_guarded_present) = Default::default();
    if !is_complete {
        history.note(DamageKind::SegmentsDamaged, "The repository was restored from an incomplete checkpoint.", now);
    }
    store(repository, &history)?;
    configs.iter().try_for_each(|(repokey, text)| keep_config(repository, repokey, &Config { text: text.clone() }))?;
    install()?;
    drop(lock);
    update_if_possible(repository)
}

/// The copy of the config for each repokey that the repository has had.
pub fn configs(repository: &Path) -> io::Result<BTreeMap<String, String>> {
    let copies = disk::entries(&layout::own(repository, "configs"))?.into_iter();
    let named = copies.filter_map(|copy| Some((copy.file_name().into_string().ok()?, copy.path())));
    let read = |(name, path)| Ok((name, String::from_utf8_lossy(&fs::read(path)?).into_owned()));
    named.filter(|(name, _)| is_checksum(name)).map(read).collect()
}

fn lock() -> io::Result<File> {
    sessions::lock("history")
}

fn time_as_name(time: Timestamp) -> String {
    time.strftime("%Y%m%dT%H%M%S%.3fZ").to_string()
}

/// Keeps a copy of the config for each repokey. Copies are never removed, because any of them may hold the only repokey
/// that opens the archives.
fn keep_config(repository: &Path, repokey: &str, config: &Config) -> Result<()> {
    let path = config_copy(repository, repokey);
    if !path.exists() {
        disk::replace(&path, config.text.as_bytes())?;
    }
    Ok(())
}

fn config_copy(repository: &Path, repokey: &str) -> PathBuf {
    layout::own(repository, "configs").join(repokey)
}
