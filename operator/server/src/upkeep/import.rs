//! Receives a repository. It is assembled in a separate directory, and moved into place with one rename when complete.

use std::fs;

use anyhow::{Context, Result, bail};
use borg_contract::{
    problem::Problem,
    reason::Reason,
    safeguards::RESIZE,
    upkeep::{
        channel::{Channel, Message},
        inventory::{Entry, Inventory},
        outcome::Outcome,
    },
    values::size::Size,
};
use borg_storage::{
    export,
    export::Staging,
    format::{disk, disk::unless_missing, inventory, listing, nonce},
};

use super::{alone, link, verify};
use crate::{
    history,
    history::Arrival,
    volume::{
        Volume, borg,
        leftovers::{IMPORT_DIRECTORY, import_lock},
        offsite,
        space::Space,
        usage::Usage,
    },
};

pub fn run(volume: &Volume, channel: &mut Channel) -> Result<Outcome> {
    let offer = export::receive_offer(channel)?;
    let _lock = link::wait_for(import_lock(volume)?, channel, "Another import is running.")?;
    if inventory::read(&volume.repository).is_ok_and(|there| is_same(&there, &offer)) {
        channel.send(&Message::Want(Vec::new()))?;
        return Ok(Outcome::default());
    }
    ensure_empty(volume)?;
    let work = volume.own(IMPORT_DIRECTORY);
    let (staging, assembly) = (Staging(work.join("incoming")), work.join("repository"));
    unless_missing(fs::remove_dir_all(&assembly))?;
    let everything = |offer: &Inventory| ensure_room(volume, offer).map(|()| (0..offer.files.len()).collect());
    let (inventory, _) = export::receive(channel, offer, &staging, everything)?;

    alone(volume, channel, |_| {
        ensure_empty(volume)?;
        staging.install_all(inventory.files.iter(), &assembly)?;
        borg::ensure_borg_opens(volume, &assembly)?;
        let faults = verify::faults_among(&assembly, listing::all(&assembly)?);
        // The original may still be written to.
        nonce::renew(&assembly)?;
        if volume.repository.is_symlink() {
            fs::remove_file(&volume.repository)?;
        }
        // The import may be an earlier state of a repository that was here, so nothing of that one's may stay.
        history::change(volume, |history| {
            history.reset();
            Ok(())
        })?;
        let Inventory { history, configs, is_salvaged, .. } = &inventory;
        let arrival = Arrival { history, configs, has_lost_data: *is_salvaged, faults: &faults };
        let install =
            || disk::move_file(&assembly, &volume.repository).context("cannot move the imported repository into place");
        let report =
            history::change(volume, |history| history.take_over(volume, &arrival, install).map(|()| history.report()))?;
        fs::remove_dir_all(&work)?;
        Ok(Outcome { changed: true, trouble: report.trouble().or_else(|| report.doubt()), ..Outcome::default() })
    })
}

/// File systems round times differently, so seconds are compared.
fn is_same(a: &Inventory, b: &Inventory) -> bool {
    let version = |file: &Entry| (file.name.clone(), file.bytes, file.modified.as_second());
    a.repository_id == b.repository_id && a.segments().map(version).eq(b.segments().map(version))
}

fn ensure_empty(volume: &Volume) -> Result<()> {
    if !disk::entries(&volume.repository)?.is_empty() {
        bail!(
            "the volume already holds a borg repository. Import into a new BorgBackupRepository, on which `borg \
             init` has not run."
        );
    }
    // An import is the other way to fill a new volume.
    if volume.offsite()?.0.is_some_and(|settings| settings.spec.restores()) {
        offsite::ensure_no_pending_restore(volume)?;
    }
    Ok(())
}

fn ensure_room(volume: &Volume, offer: &Inventory) -> Result<()> {
    let index = offer.files.iter().find(|file| file.name.starts_with("index."));
    let usage = Usage {
        index_bytes: index.map_or(0, |index| index.bytes.min(Size::MAX.0)),
        largest_segment_bytes: offer.segments().map(|segment| segment.bytes.min(Size::MAX.0)).max().unwrap_or_default(),
        ..Usage::default()
    };
    let room = Space::room_for(volume, &volume.own(IMPORT_DIRECTORY), &usage)?;
    if offer.bytes() > room.0 {
        let (needed, room) = (Size(offer.bytes()).approximate(), room.approximate());
        let finding = format!("the import needs {needed}, but there is room for only {room}.");
        bail!(Problem::new(Reason::VolumeTooSmall, finding).remedy("To make room", &[RESIZE]));
    }
    Space::fit(volume, offer.bytes()).map(drop)
}
