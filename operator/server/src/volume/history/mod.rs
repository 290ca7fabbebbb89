//! What the server remembers of a repository, out of clients' reach: who committed when, with which repokey, and
//! what it has lost.
//!
//! It is brought up to date before and after every session, under a lock.

mod damage;
mod file;
mod put_back;
mod record;
mod rollback;
mod scan;
#[cfg(test)]
mod tests;

use std::{
    fs::File,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use borg_crds::values::keys::Access;
use borg_job::container::runtime_dir;
use borg_storage::format::{config::Config, disk};
use file::{Stored, store};
use jiff::Timestamp;
use scan::Depth;

use super::{
    layout,
    sessions::{self, Client},
};

pub use put_back::{last_config, put_back, set_remains_aside};
pub use record::History;
pub use rollback::{discard_set_aside, set_aside_bytes};

/// Takes in what has happened since the last update, makes `change`, and stores the result.
pub fn update<T>(repository: &Path, change: impl FnOnce(&mut History) -> Result<T>) -> Result<T> {
    let lock = File::create(runtime_dir().join("history.lock"))?;
    lock.lock()?;
    let (stored, now) = (Stored::read(repository)?, Timestamp::now());
    let mut history = stored.history(now);
    if stored == Stored::Lost {
        file::keep_damaged(repository, now)?;
    }
    // A copy of the config tells that there has been a history, so the history comes first.
    if !stored.is(&history) {
        store(repository, &history)?;
    }
    let stored = history.clone();
    rollback::finish(repository, &mut history)?;
    // The sessions come first: one that ends meanwhile is then still held to what it did.
    let clients: Vec<Client> = sessions::running()?.into_iter().filter_map(|session| session.client).collect();
    if let Some(config) = scan::catch_up(repository, &mut history, Depth::Index)? {
        keep_config(repository, &history.repokey, &config).context("cannot copy the repository's config")?;
    }
    if let Some(lost) = history.lost_commit.as_ref().filter(|_| stored.lost_commit.is_none()) {
        // The loss must be recorded whether or not there is room for this.
        let _ = put_back::keep_orphans(repository, lost);
    }
    history.is_append_only_present = clients.iter().any(|client| client.access == Access::AppendOnly);
    history.present = clients.into_iter().map(|client| client.fingerprint).collect();
    let outcome = change(&mut history)?;
    if history.is_rolling_back() {
        rollback::expect_possible(repository, &history)?;
        store(repository, &history)?;
        rollback::finish(repository, &mut history)?;
    }
    if history != stored {
        store(repository, &history)?;
    }
    Ok(outcome)
}

/// Updates the history if that can be done, as on a full disk it cannot. Fails only if a rollback is left half done,
/// since whatever was written then would be set aside later.
pub fn update_if_possible(repository: &Path) -> Result<()> {
    match update(repository, |_| Ok(())) {
        Err(error) if Stored::read(repository)?.history(Timestamp::now()).is_rolling_back() => Err(error),
        _ => Ok(()),
    }
}

/// As it would be after an update. It works on a full disk, and writes only to record damage that nobody has seen yet.
pub fn current(repository: &Path) -> Result<History> {
    let stored = Stored::read(repository)?;
    let mut history = stored.history(Timestamp::now());
    if history.is_rolling_back() {
        return Ok(history);
    }
    let known = history.integrity.clone();
    scan::catch_up(repository, &mut history, Depth::Listing)?;
    if stored == Stored::Lost || history.integrity != known {
        // Under the lock, a rollback that has crossed this look is not taken for a loss.
        return Ok(update(repository, |history| Ok(history.clone())).unwrap_or(history));
    }
    Ok(history)
}

/// For a volume on which there is no repository, and a new one is to come.
pub fn forget(repository: &Path) -> Result<()> {
    update(repository, |history| {
        history.begin_anew();
        Ok(())
    })
}

fn time_as_name(time: Timestamp) -> String {
    time.strftime("%Y%m%dT%H%M%S%.3fZ").to_string()
}

/// No copy is ever removed: one may hold the only repokey that opens the archives.
fn keep_config(repository: &Path, repokey: &str, config: &Config) -> Result<()> {
    let path = config_copy(repository, repokey);
    if !path.exists() {
        disk::replace(&path, config.text.as_bytes())?;
    }
    Ok(())
}

fn config_copy(repository: &Path, repokey: &str) -> PathBuf {
    layout::own(repository, "configs").join(repokey)
}
