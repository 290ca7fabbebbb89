//! The volume that keeps borg's cache, and a few notes, from one run to the next. Losing it costs only time.

use std::{
    fs::{self, File, Permissions},
    io,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use borg_crds::schedule::order::{Backup, CACHE_DIR};
use borg_storage::{
    disk::{self, checksum, unless_missing},
    locks,
};
use rustix::process::getuid;

use crate::{layout, notes::tell};

/// A run has no `fsGroup`, and so could not write on a new volume. This does, in a pod without the source.
pub fn prepare() -> Result<()> {
    let shared = shared_directory();
    if !shared.exists() {
        fs::create_dir(&shared)?;
    }
    fs::set_permissions(&shared, Permissions::from_mode(0o777)).context("cannot open the cache's volume to the runs")
}

fn shared_directory() -> PathBuf {
    Path::new(CACHE_DIR).join("borg")
}

pub struct Cache {
    pub base: PathBuf,
    notes: PathBuf,
    _turn: Option<File>,
}

impl Cache {
    /// Waits until no other run of the schedule has it.
    pub fn open(order: &Backup) -> Result<Self> {
        let (base, turn) = match take_turn() {
            Ok((base, turn)) => (base, Some(turn)),
            Err(error) => {
                tell(&format!("The cache cannot be used, so every file is read: {error}"));
                (layout::runtime_dir(), None)
            }
        };
        for repository in disk::entries(&base.join(".cache/borg"))?.iter().filter(|entry| entry.path().is_dir()) {
            // They bear the name of a pod that was killed, which borg would wait for.
            locks::clear(&repository.path())?;
            // A file in its place keeps borg from storing an index for every archive of every client.
            let indexes = repository.path().join("chunks.archive.d");
            if indexes.is_dir() {
                fs::remove_dir_all(&indexes).and_then(|()| fs::write(&indexes, ""))?;
            }
        }
        let notes = base.join(checksum(format!("{} {}", order.schedule_uid, order.url).as_bytes()));
        Ok(Self { base, notes, _turn: turn })
    }

    pub fn note(&self, name: &str) -> io::Result<Option<String>> {
        unless_missing(fs::read_to_string(self.notes.join(name)))
    }

    pub fn set_note(&self, name: &str, text: Option<&str>) -> Result<()> {
        let path = self.notes.join(name);
        let stored = text.map_or_else(
            || unless_missing(fs::remove_file(&path)).map(drop),
            |text| disk::replace(&path, text.as_bytes()),
        );
        stored.context("The cache cannot be written. If its claim is full, enlarge it")
    }
}

fn take_turn() -> io::Result<(PathBuf, File)> {
    let lock = shared_directory().join("lock");
    let turn = File::create_new(&lock).and_then(|new| new.set_permissions(Permissions::from_mode(0o666)).map(|()| new));
    let turn = turn.or_else(|_| File::options().append(true).open(&lock))?;
    if turn.try_lock().is_err() {
        tell("Waiting for the run before this one.");
        turn.lock()?;
    }
    // Borg's files are its user's alone, and the schedule's user can change.
    let base = shared_directory().join(getuid().as_raw().to_string());
    disk::create_directory(&base).map(|()| (base, turn))
}
