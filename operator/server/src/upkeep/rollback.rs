//! `rollback`: lists the transactions, returns to one of them, or erases what was set aside.

use std::io;

use anyhow::{Result, bail};
use borg_contract::{
    integrity::{ACCEPT_LOSS, REPAIR, REPAIR_FROM_EXPORT},
    problem::Problem,
    reason::Reason,
    safeguards::RESIZE,
    upkeep::outcome::Outcome,
};
use borg_storage::format::config::Config;

use super::{audience::Audience, deleted, repair::rebuild, verify};
use crate::{
    history::{self, As, undo},
    integrity::RollbackObstacle,
    volume::{Volume, kept, set_aside, undo_data::UndoData},
};

pub fn inspect(volume: &Volume, audience: &mut Audience<'_>) -> Result<Outcome> {
    let history = history::read(volume, As::Now)?;
    if let count @ 1.. = history.unreadable_points(volume)? {
        audience.warn(&format!(
            "{count} of the older transactions cannot be rolled back to, because the server's record of them is \
             damaged or missing. The archives are not affected."
        ))?;
    }
    let is_append_only = Config::read(&volume.repository)?.is_some_and(|config| config.is_append_only());
    let (window, undo) = (volume.safeguards()?.window(), UndoData::of(volume)?);
    let mut transactions = undo::transactions(volume, &history)?;
    history::effects::add(volume, &mut transactions)?;
    Ok(Outcome {
        deleted: deleted::describe(volume)?,
        transactions,
        has_undo_window: window.is_some(),
        undo_bytes: undo.bytes()?,
        undo_until: undo.expiries().max(),
        append_only: is_append_only || history.has_append_only_commits() || history.integrity.is_damaged(),
        damage: history.report().damage.into_iter().next().map(|damage| damage.finding),
        is_history_lost: history.lost_at.is_some(),
        repository_id: history.repository_id,
        repokey_change: history.repokey_change,
        set_aside_bytes: set_aside::bytes(volume)?,
        ..Outcome::default()
    })
}

/// No client may be connected.
pub fn run(volume: &Volume, audience: &mut Audience<'_>, transaction: u64) -> Result<Outcome> {
    let before = set_aside::bytes(volume)?;
    let request = ensure_readable(volume, transaction)
        .and_then(|()| history::change(volume, |history| undo::request_rollback(volume, history, transaction)));
    let changed = request.map_err(|error| match error.downcast_ref().map(io::Error::kind) {
        Some(io::ErrorKind::StorageFull) => {
            Problem::new(Reason::OutOfSpace, format!("{error:#}")).remedy("Before you roll back", &[RESIZE]).into()
        }
        _ => error,
    })?;
    // This builds the index, which the first client would otherwise have to wait for.
    rebuild::run(volume, audience)
        .map_err(|error| error.context("the repository was rolled back, but the check afterwards failed"))?;
    Ok(Outcome { changed, bytes: set_aside::bytes(volume)?.saturating_sub(before), ..Outcome::default() })
}

/// Reads every segment that borg will build its new index from, unless only the repokey goes back.
fn ensure_readable(volume: &Volume, transaction: u64) -> Result<()> {
    let (asked_at, mut history) = (volume.now(), history::read(volume, As::Now)?);
    if history.last_transaction() <= Some(transaction) {
        return Ok(());
    }
    for (number, path) in kept::needed_for(volume, transaction)? {
        if let Some(fault) = verify::examine(&path, &mut || ()) {
            bail!(
                "cannot roll back to transaction {transaction}, because the segment {number} that the undo window has \
                 kept {fault}. Nothing was changed. Choose another transaction, or replace {} in the server's pod with \
                 a copy.",
                path.display()
            );
        }
    }
    if history.integrity.obstacle_to_rollback(transaction, asked_at) == Some(RollbackObstacle::Unverified) {
        history = verify::segments(volume)?;
    }
    let cause = match history.integrity.obstacle_to_rollback(transaction, asked_at) {
        None => return Ok(()),
        Some(RollbackObstacle::Unverified) => bail!("the server's clock has gone back. Run the command again."),
        Some(RollbackObstacle::Damaged(number, fault)) => format!("the segment {number} {fault}"),
    };
    let finding = format!(
        "cannot roll back to transaction {transaction}, because {cause}, and borg could then open no archive. Nothing \
         was changed. Roll back once that segment is back or given up."
    );
    bail!(
        Problem::new(Reason::SegmentsDamaged, finding)
            .remedy("To take it from the off-site copy", &[REPAIR])
            .remedy("To take it from an export", &[REPAIR_FROM_EXPORT])
            .remedy("To give up the damaged data", &[ACCEPT_LOSS])
    )
}

pub fn discard(volume: &Volume) -> Result<Outcome> {
    let bytes = set_aside::bytes(volume)?;
    set_aside::discard(volume)?;
    Ok(Outcome { changed: bytes > 0, bytes, ..Outcome::default() })
}
