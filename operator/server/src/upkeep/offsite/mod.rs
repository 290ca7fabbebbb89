//! The server's side of the off-site copy. The copier has the credentials and cannot write to the volume, so it asks
//! this process, which has no credentials, for every write.

pub mod messages;
mod repair;
mod restore;
mod state;

use std::{
    collections::BTreeSet,
    io::{self, BufWriter, ErrorKind},
    path::Path,
};

use anyhow::{Context, Result, bail};
use borg_contract::{problem::Problem, reason::Reason};
use borg_storage::{
    checkpoint::{Assembly, Snapshot},
    format::disk,
};
use jiff::Timestamp;
use messages::{Look, Orders, Request};
use serde_json::value::{RawValue, to_raw_value};
pub use state::status;

use super::mend;
use crate::volume::{
    history::{self, History},
    offsite::{self, OriginRecord},
    secret, sessions,
};

/// Answers the copier on standard input and output until it disconnects.
pub fn serve(repository: &Path) -> Result<()> {
    let _presence = state::note_start()?;
    let (mut input, mut output) = (io::stdin().lock(), BufWriter::new(io::stdout().lock()));
    let mut assembly = None;
    while let Some((request, payload)) = messages::receive(&mut input)? {
        let reply = answer(repository, request, &payload, &mut assembly).map_err(as_failure);
        messages::send(&mut output, &reply, &[])?;
    }
    Ok(())
}

fn as_failure(error: anyhow::Error) -> Problem {
    let is_full = |cause: &io::Error| matches!(cause.kind(), ErrorKind::StorageFull | ErrorKind::QuotaExceeded);
    let reason = if error.downcast_ref().is_some_and(is_full) { Reason::VolumeTooSmall } else { Reason::CopyFailed };
    error.downcast().unwrap_or_else(|other| Problem::new(reason, format!("The server has failed: {other:#}.")))
}

fn answer(
    repository: &Path,
    request: Request,
    payload: &[u8],
    assembly: &mut Option<Assembly>,
) -> Result<Box<RawValue>> {
    const NOT_BEGUN: &str = "no download has begun";
    match request {
        Request::Report(report) => {
            state::keep_report(&report)?;
            return Ok(to_raw_value(&orders(repository)?)?);
        }
        Request::Look { known_stamp } => return Ok(to_raw_value(&look(repository, &known_stamp)?)?),
        Request::BeginRestore => {
            return Ok(to_raw_value(&assembly.insert(restore::begin(repository, payload)?).wanted_packs())?);
        }
        Request::ListDamage => {
            return Ok(to_raw_value(&Vec::from_iter(history::stored(repository)?.damaged_segments().keys()))?);
        }
        Request::BeginRepair => {
            return Ok(to_raw_value(&assembly.insert(repair::begin(repository, payload)?).wanted_packs())?);
        }
        Request::FinishRepair(of_copy) => {
            return Ok(to_raw_value(&repair::finish(repository, &assembly.take().context(NOT_BEGUN)?, &of_copy)?)?);
        }
        Request::SaveLedger { url } => disk::replace(&offsite::ledger_file(repository, &url), payload)
            .context("cannot write the record of the off-site copy to the volume")?,
        Request::NoteDamage(files) => repair::note_damage(repository, &files)?,
        Request::NoteShortened(of_copy) => crate::volume::repair::note_shortened(repository, &of_copy)?,
        Request::StartEmpty(origin) => OriginRecord { origin, ..OriginRecord::default() }.write(repository)?,
        Request::PlacePack(number) => {
            assembly.as_ref().context(NOT_BEGUN)?.place(number, payload).context("cannot write to the volume")?;
        }
        Request::FinishRestore(record) => restore::finish(repository, &assembly.take().context(NOT_BEGUN)?, &record)?,
    }
    Ok(to_raw_value(&())?)
}

fn orders(repository: &Path) -> Result<Orders> {
    let (settings, settings_digest) = secret::offsite()?;
    Ok(Orders {
        settings,
        settings_digest,
        storage_bytes: secret::settings()?.storage_bytes,
        verify_every: secret::safeguards()?.verify_interval(),
        repair_asked_at: offsite::repair_asked_at(),
        awaits_restore: offsite::awaits_restore(repository)?,
        last_activity: history::last_change(repository),
    })
}

fn look(repository: &Path, known_stamp: &str) -> Result<Look> {
    // A rollback runs under the history's lock, so no snapshot is taken in the middle of one.
    let (look, damage) = history::update(repository, |history| {
        if state::glance(repository, history)?.is_some_and(|(stamp, _)| stamp == known_stamp) {
            return Ok((Look::Unchanged, None));
        }
        let look = match Snapshot::list(repository, history.watch(Timestamp::now()))? {
            None => Look::Empty,
            Some(snapshot) if snapshot.stamp() == known_stamp => Look::Unchanged,
            Some(snapshot) => complete(repository, snapshot, history)?,
        };
        Ok((look, history.integrity.damage.first().cloned()))
    })?;
    match (look, damage) {
        (Look::Empty, Some(damage)) => bail!(Problem::new(Reason::RepositoryDamaged, damage.finding)),
        (look, _) => Ok(look),
    }
}

fn complete(repository: &Path, mut snapshot: Snapshot, history: &History) -> Result<Look> {
    // The server is about to write a lost commit again.
    if !snapshot.confirm(repository, !sessions::running()?.is_empty())? || mend::can_put_back(repository, history)? {
        return Ok(Look::Busy);
    }
    (snapshot.history, snapshot.configs) =
        (history::to_checkpoint(repository, history)?, history::configs(repository)?);
    // The index misses no deletion that was cut off, but a new index would.
    let lacking = snapshot.lacking.iter().copied().chain(history.damaged_segments().into_keys());
    snapshot.lacking = BTreeSet::from_iter(lacking).into_iter().collect();
    snapshot.rolled_back_at = history.rolled_back_at();
    Ok(Look::Changed(snapshot.into()))
}
