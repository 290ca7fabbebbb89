//! The server's side of `export`.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use borg_contract::upkeep::{
    channel::{Channel, Message},
    inventory::Inventory,
};
use borg_job::container::runtime_dir;
use borg_storage::{
    export,
    format::{disk, inventory},
};
use jiff::Timestamp;

use super::link;
use crate::volume::{history, layout};

const MARKER: &str = "exported";

pub fn run(repository: &Path, channel: &mut Channel) -> Result<()> {
    // An export must work on a full volume too.
    let [persistent, temporary] = markers(repository);
    disk::replace(&persistent, b"").or_else(|_| disk::replace(&temporary, b""))?;
    export::send(channel, repository, |channel| {
        let _turn = link::wait_for_turn(channel)?;
        let history = history::update(repository, |history| Ok(history.clone()));
        let history = history.or_else(|_| history::current(repository))?;
        match (inventory::read(repository), history.integrity.trouble()) {
            (Err(_), Some(trouble)) if history.is_damaged() => bail!(trouble),
            (inventory, _) => Ok(Inventory {
                watch: Some(history.watch(Timestamp::now())),
                history: history::to_checkpoint(repository, &history)?,
                configs: history::configs(repository)?,
                ..inventory?
            }),
        }
    })?;
    channel.expect(&Message::Stored)
}

/// Whether an export has ever begun. `None` if the volume cannot be read.
pub fn was_exported(repository: &Path) -> Option<bool> {
    let [persistent, temporary] = markers(repository);
    Some(persistent.try_exists().ok()? || temporary.exists())
}

fn markers(repository: &Path) -> [PathBuf; 2] {
    [layout::own(repository, MARKER), runtime_dir().join(MARKER)]
}
