//! What the server remembers of a repository, out of clients' reach: who committed when, and with which repokey.
//!
//! It is brought up to date before and after every session, under a lock.

mod record;
mod rollback;

use std::{
    fs::{self, File},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use borg_crds::keys::Access;
use borg_storage::{
    config::Config,
    disk::{self, checksum, modified, unless_missing},
    manifest,
    segments::{self, COMMIT_SEGMENT_BYTES},
};
use jiff::Timestamp;
pub use record::History;
use record::{Segment, Sighting};
pub use rollback::{discard_set_aside, set_aside_bytes};

use crate::{
    layout,
    sessions::{self, Client},
};

const FILE: &str = "history.json";

/// Takes in what has happened since the last update, makes `change`, and stores the result.
pub fn update<T>(repository: &Path, change: impl FnOnce(&mut History) -> Result<T>) -> Result<T> {
    let lock = File::create(layout::runtime_dir().join("history.lock"))?;
    lock.lock()?;
    let stored = load(repository)?;
    let mut history = stored.clone();
    rollback::finish(repository, &mut history)?;
    // The sessions come first: one that ends meanwhile is then still held to what it did.
    let clients: Vec<Client> = sessions::running()?.into_iter().filter_map(|session| session.client).collect();
    if let Some((sighting, config)) = sight(repository).context("cannot read the repository")? {
        keep_config(repository, &sighting.repokey, &config).context("cannot copy the repository's config")?;
        history.advance(&sighting);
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
        Err(error) if load(repository)?.is_rolling_back() => Err(error),
        _ => Ok(()),
    }
}

/// As it would be after an update. This writes nothing, and so works on a full disk.
pub fn current(repository: &Path) -> Result<History> {
    let mut history = load(repository)?;
    sight(repository).context("cannot read the repository")?.inspect(|(sighting, _)| history.advance(sighting));
    Ok(history)
}

fn load(repository: &Path) -> Result<History> {
    let path = layout::own(repository, FILE);
    let json = unless_missing(fs::read(&path)).with_context(|| format!("cannot read {}", path.display()))?;
    // A damaged history costs the points to roll back to, and must not cost the backups.
    Ok(json.and_then(|json| serde_json::from_slice(&json).ok()).unwrap_or_default())
}

fn store(repository: &Path, history: &History) -> Result<()> {
    disk::replace(&layout::own(repository, FILE), &serde_json::to_vec(history)?).context("cannot store the history")
}

/// `None` until the first commit.
fn sight(repository: &Path) -> Result<Option<(Sighting, Config)>> {
    let committed = segments::committed(repository)?;
    let Some(config) = Config::read(repository)?.filter(|_| !committed.is_empty()) else { return Ok(None) };
    let repository_id = config.get("id");
    let sighting = Sighting {
        now: Timestamp::now(),
        segments: committed.iter().map(Segment::from).collect(),
        manifest: manifest::find(repository, &committed)?,
        repokey: checksum(format!("{repository_id} {}", config.get("key")).as_bytes()),
        repository_id,
    };
    Ok(Some((sighting, config)))
}

impl From<&segments::Numbered> for Segment {
    fn from(found: &segments::Numbered) -> Self {
        let is_commit = found.metadata.len() == COMMIT_SEGMENT_BYTES;
        Self { number: found.number, modified: modified(&found.metadata), is_commit }
    }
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
