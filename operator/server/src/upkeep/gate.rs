//! Gives a task the repository for itself.

use std::fs;

use anyhow::{Context, Result};
use borg_contract::upkeep::channel::Channel;
use borg_storage::format::{listing, locks};

use super::link;
use crate::{
    history::{self, As},
    volume::{Volume, leftovers, overview, space::Space},
};

const NEARLY_FULL_BYTES: u64 = 16 << 20;

/// Runs `work` once the clients that came earlier have left. Later ones wait until it is done.
pub fn alone<T>(volume: &Volume, channel: &mut Channel, work: impl FnOnce(&mut Channel) -> Result<T>) -> Result<T> {
    let _turn = link::wait_for_turn(volume, channel)?;
    link::confirm(channel)?;
    with_the_gate(volume, || work(channel))
}

/// The caller must have the exclusive lock on the gate.
pub fn with_the_gate<T>(volume: &Volume, work: impl FnOnce() -> Result<T>) -> Result<T> {
    // No client is connected, so any borg lock is stale.
    locks::clear(&volume.repository).context("cannot clear borg's locks")?;
    free_a_full_disk(volume)?;
    leftovers::clean_up(volume)?;
    overview::forget(volume)?;
    history::refresh(volume)?;
    let outcome = work();
    overview::forget(volume)?;
    history::refresh(volume)?;
    outcome
}

/// A client can fill the disk with a transaction that it never commits, and the server could then record nothing, not
/// even a rollback. Borg's next write would erase those segments too.
fn free_a_full_disk(volume: &Volume) -> Result<()> {
    if Space::measure(volume)?.disk.free_bytes > NEARLY_FULL_BYTES {
        return Ok(());
    }
    // With a lost commit or an unfinished rollback, segments that are needed come after the last commit.
    let (repository, history) = (&volume.repository, history::read(volume, As::Now)?);
    let is_certain = !history.integrity.has_damaged_files() && !history.is_rolling_back();
    let on_disk = listing::committed(repository)?.pop().map(|commit| commit.number);
    if !is_certain || on_disk != history.last_commit() {
        return Ok(());
    }
    let Some(commit) = on_disk else { return Ok(()) };
    let uncommitted = listing::all(repository)?.into_iter().filter(|segment| segment.number > commit);
    Ok(uncommitted.rev().try_for_each(|segment| fs::remove_file(segment.path_in(repository)))?)
}
