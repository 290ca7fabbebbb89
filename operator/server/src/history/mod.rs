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

use crate::{layout, sessions};

const FILE: &str = "history.json";

/// Takes in what has happened since the last update, makes `change`, and stores the result.
pub fn update<T>(repository: &Path, change: impl FnOnce(&mut History) -> Result<T>) -> Result<T> {
    let lock = File::create(layout::runtime_dir().join("history.lock"))?;
    lock.lock()?;
    let stored = load(repository)?;
    let mut history = stored.clone();
    rollback::finish(repository, &mut history)?;
    // The sessions come first: one that ends meanwhile is then still held to what it did.
    let clients = sessions::running()?.into_iter().filter_map(|session| Some(session.client?.fingerprint)).collect();
    if let Some((sighting, config)) = sight(repository).context("cannot read the repository")? {
        keep_config(repository, &sighting.repokey, &config).context("cannot copy the repository's config")?;
        history.advance(&sighting);
    }
    history.present = clients;
    let outcome = change(&mut history)?;
    if history.rollback.as_ref().is_some_and(|rollback| !rollback.is_finished) {
        store(repository, &history)?;
        rollback::finish(repository, &mut history)?;
    }
    if history != stored {
        store(repository, &history)?;
    }
    Ok(outcome)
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
    let segment = |found: &segments::Numbered| Segment {
        number: found.number,
        modified: modified(&found.metadata),
        is_commit: found.metadata.len() == COMMIT_SEGMENT_BYTES,
    };
    let repository_id = config.get("id");
    let sighting = Sighting {
        now: Timestamp::now(),
        segments: committed.iter().map(segment).collect(),
        manifest: manifest::find(repository, &committed)?,
        repokey: checksum(format!("{repository_id} {}", config.get("key")).as_bytes()),
        repository_id,
    };
    Ok(Some((sighting, config)))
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
