//! The server's side of `export`.

use std::path::PathBuf;

use anyhow::{Result, bail};
use borg_contract::upkeep::{
    channel::{Channel, Message},
    inventory::Inventory,
};
use borg_storage::{
    export,
    format::{disk, inventory},
};
use rustix::io::Errno;

use super::link;
use crate::{
    history,
    integrity::{Observation, Sign},
    volume::{Volume, configs},
};

const MARKER: &str = "exported";

pub fn run(volume: &Volume, channel: &mut Channel) -> Result<()> {
    // An export must work on a full volume too.
    let [persistent, temporary] = markers(volume);
    disk::replace(&persistent, b"").or_else(|_| disk::replace(&temporary, b""))?;
    let sent = export::send(channel, &volume.repository, |channel| {
        let _turn = link::wait_for_turn(volume, channel)?;
        let history = history::refresh(volume)?;
        match (inventory::read(&volume.repository), history.report().trouble()) {
            (Err(_), Some(trouble)) if history.integrity.has_damaged_files() => bail!(trouble),
            (inventory, _) => Ok(Inventory {
                watch: Some(history.integrity.known_losses(volume.now())),
                history: history.to_checkpoint(volume)?,
                configs: configs::all(volume)?,
                ..inventory?
            }),
        }
    });
    if sent.as_ref().is_err_and(|error| error.downcast_ref().and_then(Errno::from_io_error) == Some(Errno::IO)) {
        history::observe(volume, &[Observation::Met(Sign::BadSegment)])?;
    }
    sent?;
    channel.expect(&Message::Stored)
}

/// Whether an export has ever begun. `None` if the volume cannot be read.
pub fn was_exported(volume: &Volume) -> Option<bool> {
    let [persistent, temporary] = markers(volume);
    Some(persistent.try_exists().ok()? || temporary.exists())
}

fn markers(volume: &Volume) -> [PathBuf; 2] {
    [volume.own(MARKER), volume.runtime(MARKER)]
}
