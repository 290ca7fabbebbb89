//! The server's side of the off-site copy. The copier has the credentials and cannot write to the volume, so it asks
//! this process, which has no credentials, for every write.

pub(crate) mod messages;
mod repair;
mod restore;
mod state;

use std::{
    collections::BTreeSet,
    io,
    io::{BufWriter, ErrorKind},
};

use anyhow::{Context, Result, bail};
use borg_contract::{problem::Problem, reason::Reason};
use borg_storage::{
    checkpoint::{Assembly, Snapshot},
    format::disk,
};
use messages::{Look, Orders, Request};
use serde_json::value::{RawValue, to_raw_value};
pub(crate) use state::status;

use super::repair::commit;
use crate::{
    access::sessions,
    history,
    history::{As, History},
    volume::{Volume, configs, offsite, offsite::OriginRecord},
};

/// Answers the copier on standard input and output until it disconnects.
pub fn serve(volume: &Volume) -> Result<()> {
    let _presence = state::note_start(volume)?;
    let (mut input, mut output) = (io::stdin().lock(), BufWriter::new(io::stdout().lock()));
    let mut assembly = None;
    while let Some((request, payload)) = messages::receive(&mut input)? {
        let reply = answer(volume, request, &payload, &mut assembly).map_err(as_failure);
        messages::send(&mut output, &reply, &[])?;
    }
    Ok(())
}

fn as_failure(error: anyhow::Error) -> Problem {
    let is_full = |cause: &io::Error| matches!(cause.kind(), ErrorKind::StorageFull | ErrorKind::QuotaExceeded);
    let reason = if error.downcast_ref().is_some_and(is_full) { Reason::VolumeTooSmall } else { Reason::CopyFailed };
    error.downcast().unwrap_or_else(|other| Problem::new(reason, format!("The server has failed: {other:#}.")))
}

fn answer(volume: &Volume, request: Request, payload: &[u8], assembly: &mut Option<Assembly>) -> Result<Box<RawValue>> {
    const NOT_BEGUN: &str = "no download has begun";
    match request {
        Request::Report(report) => {
            state::keep_report(volume, &report)?;
            return Ok(to_raw_value(&orders(volume)?)?);
        }
        Request::Look { known_stamp } => return Ok(to_raw_value(&look(volume, &known_stamp)?)?),
        Request::BeginRestore => {
            return Ok(to_raw_value(&assembly.insert(restore::begin(volume, payload)?).wanted_packs())?);
        }
        Request::StampAsRestored => return Ok(to_raw_value(&stamp_as_restored(volume)?)?),
        Request::ListDamage => {
            return Ok(to_raw_value(&Vec::from_iter(
                history::read(volume, As::Stored)?.integrity.damaged_segments().keys(),
            ))?);
        }
        Request::BeginRepair => {
            return Ok(to_raw_value(&assembly.insert(repair::begin(volume, payload)?).wanted_packs())?);
        }
        Request::FinishRepair(of_copy) => {
            return Ok(to_raw_value(&repair::finish(volume, &assembly.take().context(NOT_BEGUN)?, &of_copy)?)?);
        }
        Request::SaveLedger { url } => disk::replace(&offsite::ledger_file(volume, &url), payload)
            .context("cannot write the record of the off-site copy to the volume")?,
        Request::NoteDamage(files) => repair::note_damage(volume, &files)?,
        Request::NoteShortened(of_copy) => super::repair::segment::note_shortened(volume, &of_copy)?,
        Request::StartEmpty(origin) => OriginRecord { origin, ..OriginRecord::default() }.write(volume)?,
        Request::PlacePack(number) => {
            assembly.as_ref().context(NOT_BEGUN)?.place(number, payload).context("cannot write to the volume")?;
        }
        Request::FinishRestore(record) => restore::finish(volume, &assembly.take().context(NOT_BEGUN)?, record)?,
    }
    Ok(to_raw_value(&())?)
}

fn orders(volume: &Volume) -> Result<Orders> {
    let (settings, settings_digest) = volume.offsite()?;
    Ok(Orders {
        settings,
        settings_digest,
        storage_bytes: volume.settings()?.storage_bytes,
        verify_every: volume.safeguards()?.verify_interval(),
        repair_asked_at: offsite::repair_asked_at(volume),
        awaits_restore: offsite::awaits_restore(volume)?,
        last_activity: history::last_change(volume),
    })
}

fn stamp_as_restored(volume: &Volume) -> Result<Option<String>> {
    let (record, history) = (OriginRecord::read(volume)?, history::read(volume, As::Now)?);
    let is_as_restored = record.is_some_and(|record| record.mark == history.mark());
    if !is_as_restored {
        return Ok(None);
    }
    Ok(state::glance(volume, &history)?.map(|(stamp, _)| stamp))
}

fn look(volume: &Volume, known_stamp: &str) -> Result<Look> {
    // A rollback runs under the history's lock, so no snapshot is taken in the middle of one.
    let (look, damage) = history::change(volume, |history| {
        if state::glance(volume, history)?.is_some_and(|(stamp, _)| stamp == known_stamp) {
            return Ok((Look::Unchanged, None));
        }
        let look = match Snapshot::list(&volume.repository, history.integrity.known_losses(volume.now()))? {
            None => Look::Empty,
            Some(snapshot) if snapshot.stamp() == known_stamp => Look::Unchanged,
            Some(snapshot) => complete(volume, snapshot, history)?,
        };
        Ok((look, history.report().damage.into_iter().next()))
    })?;
    match (look, damage) {
        (Look::Empty, Some(damage)) => bail!(Problem::new(Reason::RepositoryDamaged, damage.finding)),
        (look, _) => Ok(look),
    }
}

fn complete(volume: &Volume, mut snapshot: Snapshot, history: &History) -> Result<Look> {
    // The server is about to write a lost commit again.
    if !snapshot.confirm(&volume.repository, !sessions::running(volume)?.is_empty())?
        || commit::that_can_be_written(volume, history)?.is_some()
    {
        return Ok(Look::Busy);
    }
    (snapshot.history, snapshot.configs) = (history.to_checkpoint(volume)?, configs::all(volume)?);
    // The index misses no deletion that was cut off, but a new index would.
    let lacking = snapshot.lacking.iter().copied().chain(history.integrity.damaged_segments().into_keys());
    snapshot.lacking = BTreeSet::from_iter(lacking).into_iter().collect();
    snapshot.rolled_back_at = history.rolled_back_at();
    Ok(Look::Changed(snapshot.into()))
}
