//! The default undo window. It keeps what a client with full access is about to remove, where there is room for that.

use std::io::ErrorKind;

use anyhow::{Context, Result};
use borg_contract::safeguards::{DEFAULT_WINDOW, Obstacle};
use borg_storage::format::{hints::Hints, listing};

use super::{change, file, undo};
use crate::volume::{Volume, deleted::Deleted, kept, space::Space, undo_data::UndoData};

/// Returns why the compaction cannot be undone, if that is so. Nothing else may change what the window keeps until
/// [`kept::settle`] has followed the compaction.
pub fn keep_before_compaction(volume: &Volume, threshold: u8) -> Result<Option<Obstacle>> {
    kept::settle(volume)?;
    if let Some(obstacle) = lack_of_hard_links(volume)? {
        return Ok(Some(obstacle));
    }
    let (committed, Space { usage, budget, .. }) = (listing::committed(&volume.repository)?, Space::measure(volume)?);
    let hints = committed.last().and_then(|commit| Hints::read(&volume.repository, commit.number));
    let to_rewrite =
        hints.map(|hints| hints.bytes_to_rewrite(threshold, |number| listing::size_among(&committed, number)));
    let (needed_bytes, free_bytes) = (to_rewrite.unwrap_or(usage.committed_bytes), budget.room_to_rewrite(&usage));
    if needed_bytes > free_bytes {
        UndoData::of(volume)?.forget_compactions()?;
        return Ok(Some(Obstacle::TooLittleRoom { needed_bytes, free_bytes }));
    }
    UndoData::of(volume)?.give_way((usage.yielding_bytes + needed_bytes).saturating_sub(free_bytes))?;
    change(volume, |history| Ok(undo::keep(volume, history, DEFAULT_WINDOW, true)?))
        .context("cannot keep the segments for the undo window")?;
    Ok(None)
}

/// Returns why the deletion of the whole repository cannot be undone, if that is so.
pub fn keep_before_deletion(volume: &Volume) -> Result<Option<Obstacle>> {
    kept::settle(volume)?;
    if let Some(obstacle) = lack_of_hard_links(volume)? {
        return Ok(Some(obstacle));
    }
    change(volume, |history| {
        Deleted::keep(volume, |place| {
            let copy = file::from_checkpoint(place, &history.to_checkpoint(volume)?);
            file::store(place, &copy.context("cannot copy the history")?)
        })
    })
    .context("cannot keep the repository for the undo window")?;
    Ok(None)
}

pub fn lack_of_hard_links(volume: &Volume) -> Result<Option<Obstacle>> {
    match kept::try_hard_link(volume) {
        Err(error) if !matches!(error.kind(), ErrorKind::StorageFull | ErrorKind::QuotaExceeded) => {
            Ok(Some(Obstacle::NoHardLinks { cause: error.to_string() }))
        }
        outcome => outcome.map(|()| None).context("cannot write to the volume"),
    }
}
