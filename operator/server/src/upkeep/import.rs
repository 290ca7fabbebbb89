//! Receives a repository. It is assembled in a separate directory, and moved into place with one rename when complete.

use std::{fs, path::Path};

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
    format::{disk, disk::unless_missing, inventory, nonce},
};

use super::{alone, link};
use crate::volume::{
    history, layout,
    leftovers::{IMPORT_DIRECTORY, import_lock},
    offsite,
    space::Space,
    usage::Usage,
};

pub fn run(repository: &Path, channel: &mut Channel) -> Result<Outcome> {
    let offer = export::receive_offer(channel)?;
    let _lock = link::wait_for(import_lock()?, channel, "Another import is running.")?;
    if inventory::read(repository).is_ok_and(|there| is_same(&there, &offer)) {
        channel.send(&Message::Want(Vec::new()))?;
        return Ok(Outcome::default());
    }
    expect_empty(repository)?;
    let work = layout::own(repository, IMPORT_DIRECTORY);
    let (staging, assembly) = (Staging(work.join("incoming")), work.join("repository"));
    unless_missing(fs::remove_dir_all(&assembly))?;
    let everything = |offer: &Inventory| expect_room(repository, offer).map(|()| (0..offer.files.len()).collect());
    let (inventory, _) = export::receive(channel, offer, &staging, everything)?;

    alone(repository, channel, |_| {
        expect_empty(repository)?;
        // The import may be an earlier state of a repository that was here, which must not count as a lost commit.
        history::forget(repository)?;
        staging.install_all(inventory.files.iter(), &assembly)?;
        // The original may still be written to.
        nonce::renew(&assembly)?;
        if repository.is_symlink() {
            fs::remove_file(repository)?;
        }
        let install =
            || disk::move_file(&assembly, repository).context("cannot move the imported repository into place");
        match inventory.history.as_str() {
            "" => install()?,
            of_export => history::take_over(repository, of_export, &inventory.configs, true, install)?,
        }
        fs::remove_dir_all(&work)?;
        Ok(Outcome { changed: true, ..Outcome::default() })
    })
}

/// File systems round times differently, so seconds are compared.
fn is_same(a: &Inventory, b: &Inventory) -> bool {
    let version = |file: &Entry| (file.name.clone(), file.bytes, file.modified.as_second());
    a.repository_id == b.repository_id && a.segments().map(version).eq(b.segments().map(version))
}

fn expect_empty(repository: &Path) -> Result<()> {
    if !disk::entries(repository)?.is_empty() {
        bail!(
            "the volume already holds a borg repository. Import into a new BorgBackupRepository, on which `borg \
             init` has not run."
        );
    }
    offsite::expect_no_pending_restore(repository)
}

fn expect_room(repository: &Path, offer: &Inventory) -> Result<()> {
    let index = offer.files.iter().find(|file| file.name.starts_with("index."));
    let usage = Usage {
        index_bytes: index.map_or(0, |index| index.bytes.min(Size::MAX.0)),
        largest_segment_bytes: offer.segments().map(|segment| segment.bytes.min(Size::MAX.0)).max().unwrap_or_default(),
        ..Usage::default()
    };
    let room = Space::room_for(repository, &layout::own(repository, IMPORT_DIRECTORY), &usage)?;
    if offer.bytes() > room.0 {
        let (needed, room) = (Size(offer.bytes()).approximate(), room.approximate());
        let finding = format!("the import needs {needed}, but there is room for only {room}.");
        bail!(Problem::new(Reason::VolumeTooSmall, finding).remedy("To make room", &[RESIZE]));
    }
    Ok(())
}
