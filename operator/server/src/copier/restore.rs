//! Downloads a checkpoint for a new volume, and hands it to the server.

use std::sync::{Mutex, PoisonError};

use anyhow::{Result, bail};
use borg_contract::{
    names::RESTORE_FROM,
    offsite::{CheckpointSummary, OffsiteSettings, Origin},
    values::bucket::RestorePoint,
};
use borg_storage::{
    offsite,
    offsite::{Catalog, Choice, Listed, NoChoice, Refusal, bucket::LockMode},
};
use tracing::info;

use super::{access, link::Link};
use crate::{
    upkeep::offsite::messages::Request,
    volume::{Volume, offsite::OriginRecord},
};

const DOWNLOADS: usize = 3;

pub fn run(volume: &Volume, link: &mut Link, settings: &OffsiteSettings) -> Result<()> {
    let asked = if settings.spec.restores() { settings.restore_from.as_deref() } else { None };
    let point = asked.map(str::parse).transpose();
    let point = point.map_err(|cause| NoChoice(format!("The annotation {RESTORE_FROM} is invalid: {cause}.")))?;
    let (bucket, url) = (access::open(volume, &settings.spec)?, &settings.spec.url);
    let catalog = Catalog::read(&bucket)?;
    let is_unused = if settings.spec.restores() {
        catalog.first_object().is_none()
    } else {
        catalog.checkpoints.is_empty() && catalog.tampering.is_empty()
    };
    let choice = match point {
        None if is_unused => {
            info!(url, "there is nothing to restore, so the repository starts empty");
            return link.call(&Request::StartEmpty(Origin::nothing_at(&settings.spec)), &[]);
        }
        None if !settings.spec.restores() => bail!(Refusal::EmptyRepository),
        None | Some(RestorePoint::Newest) => Choice::Newest,
        Some(RestorePoint::At(time)) => Choice::At(time),
        Some(RestorePoint::Checkpoint(id)) => Choice::Id(id),
    };
    let listed @ Listed { id, time, checkpoint } = catalog.choose(&choice)?;
    info!(url, checkpoint = id, "restoring");
    let contents = catalog.contents(&bucket, listed)?;
    let wanted: Vec<u64> = link.call(&Request::BeginRestore, &serde_json::to_vec(&contents)?)?;

    let shared = Mutex::new(link);
    let link = || shared.lock().unwrap_or_else(PoisonError::into_inner);
    let place = |number, pack: &[u8]| link().call(&Request::PlacePack(number), pack);
    offsite::download((&bucket, &catalog), &contents, &wanted, DOWNLOADS, place, |done, total| {
        link().progress(done, total)
    })?;
    let summary = CheckpointSummary { id: id.clone(), time: *time, complete: checkpoint.complete };
    let skipped =
        if choice == Choice::Newest { catalog.incomplete_after(listed).map(|later| later.id.clone()) } else { None };
    let record = OriginRecord {
        origin: Origin { checkpoint: Some(summary), skipped, ..Origin::nothing_at(&settings.spec) },
        repository_id: checkpoint.repository_id.clone(),
        lineage: checkpoint.lineage(),
        keep: checkpoint.keep.clone(),
        lock: catalog.lock_of(&bucket, listed)?.map(|lock| LockMode::as_setting(Some(lock.mode))).or(checkpoint.lock),
        mark: String::new(),
    };
    link().call(&Request::FinishRestore(record), &[])
}
