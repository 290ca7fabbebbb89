//! Brings back a repository that a client has deleted as a whole, while the undo window keeps it.

use anyhow::{Context, Result};
use borg_contract::upkeep::outcome::{DeletedRepository, Outcome};
use borg_storage::format::{config, listing};

use super::{audience::Audience, rollback, verify};
use crate::{
    history::{self, Arrival, As, undo},
    volume::{Volume, deleted::Deleted, set_aside},
};

fn newest(volume: &Volume) -> Result<Option<Deleted>> {
    Ok(Deleted::all(volume)?.into_iter().rfind(|deleted| config::exists(&deleted.volume.repository)))
}

pub fn describe(volume: &Volume) -> Result<Option<DeletedRepository>> {
    let Some(deleted) = newest(volume)? else { return Ok(None) };
    let history = history::read(&deleted.volume, As::Stored)?;
    Ok(Some(DeletedRepository {
        transactions: undo::transactions(&deleted.volume, &history)?,
        repository_id: history.repository_id,
        deleted_at: deleted.deleted_at,
        until: deleted.until(),
    }))
}

/// No client may be connected. A repository that was made since is set aside.
pub fn bring_back(volume: &Volume, audience: &mut Audience<'_>, transaction: u64) -> Result<Outcome> {
    let deleted = newest(volume)?.context("the undo window no longer keeps the deleted repository.")?;
    let (place, before) = (&deleted.volume, set_aside::bytes(volume)?);
    let earlier = history::read(place, As::Stored)?;
    let faults = verify::faults_among(&place.repository, listing::all(&place.repository)?);
    set_aside::remains(volume)?;
    history::change(volume, |history| {
        history.reset();
        Ok(())
    })?;
    let arrival =
        Arrival { history: &earlier.to_checkpoint(place)?, configs: &[].into(), has_lost_data: false, faults: &faults };
    let install = || deleted.move_into(volume).context("cannot move the deleted repository back");
    history::change(volume, |history| history.take_over(volume, &arrival, install))?;
    rollback::run(volume, audience, transaction).context("the repository is back, as it was when it was deleted")?;
    Ok(Outcome { changed: true, bytes: set_aside::bytes(volume)?.saturating_sub(before), ..Outcome::default() })
}
