//! Does the chores that need no copy: it makes the config, a lost commit and the index again.

use anyhow::{Context, Result};
use borg_storage::format::disk;

use super::commit;
use crate::{
    history::{self, History},
    integrity::Chore,
    upkeep::{audience::Audience, check::Check},
    volume::{Volume, configs, set_aside},
};

/// The chore that comes next, if it can be done. Only while a commit is lost does this list the segments.
pub fn next(volume: &Volume, history: &History) -> Result<Option<Chore>> {
    let Some(chore) = history.integrity.chores().into_iter().next() else { return Ok(None) };
    let is_possible = match chore {
        Chore::RestoreConfig => configs::find(volume, &history.repokey)?.is_some(),
        Chore::RewriteCommit => commit::that_can_be_written(volume, history)?.is_some(),
        Chore::Check => true,
        Chore::Verify(_) => false,
    };
    Ok(is_possible.then_some(chore))
}

/// No client may be connected. Returns whether it has changed anything.
pub(in crate::upkeep) fn run(volume: &Volume, audience: &mut Audience<'_>) -> Result<bool> {
    let (mut tried, mut changed) = (Vec::new(), false);
    while let Some(chore) = next(volume, &history::refresh(volume)?)?.filter(|chore| !tried.contains(chore)) {
        changed |= match chore {
            Chore::RestoreConfig => restore_config(volume)?,
            Chore::RewriteCommit => commit::write_again(volume)?,
            Chore::Check | Chore::Verify(_) => Check::default().by_borg(volume, audience).map(|_| true)?,
        };
        tried.push(chore);
    }
    Ok(changed)
}

/// No client can use the repository without its config, so none has to be kept out. Returns whether it was missing,
/// and the server had a copy.
pub(super) fn restore_config(volume: &Volume) -> Result<bool> {
    let history = history::refresh(volume)?;
    if !history.integrity.lacks_config() {
        return Ok(false);
    }
    let Some(copy) = configs::find(volume, &history.repokey)? else { return Ok(false) };
    put_config_back(volume, copy.text.as_bytes())?;
    Ok(true)
}

pub(super) fn put_config_back(volume: &Volume, content: &[u8]) -> Result<()> {
    let path = volume.repository.join("config");
    if path.exists() {
        disk::move_file(&path, &set_aside::at(volume, volume.now()).join("config"))?;
    }
    disk::replace(&path, content).context("cannot put the config back")?;
    history::refresh(volume).map(drop)
}
