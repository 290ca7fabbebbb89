//! The PVC that keeps borg's cache and a few small files (notes) between runs. Losing it only slows the next run.

use std::{
    fs::{self, File, Permissions},
    io,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use borg_contract::{
    job::{BackupRequest, CACHE_DIR},
    names::ScheduleId,
};
use borg_storage::format::{
    disk::{self, checksum, unless_missing},
    locks,
};
use rustix::{fs::statvfs, process::getuid};

use crate::container::{runtime_dir, tell};

const PROBE_BYTES: usize = 256 << 10;
/// A volume without a size of its own reports that of the node's disk.
const MAX_INDEX_BYTES: u64 = 256 << 20;

/// Makes a new cache PVC writable for runs, which have no `fsGroup`. This runs in a pod that does not mount the source.
pub fn prepare() -> Result<()> {
    let shared = shared_directory();
    if !shared.exists() {
        fs::create_dir(&shared)?;
    }
    fs::set_permissions(&shared, Permissions::from_mode(0o777))
        .context("cannot make the cache PVC writable for the runs")
}

fn shared_directory() -> PathBuf {
    Path::new(CACHE_DIR).join("borg")
}

pub struct Cache {
    /// Borg's `BORG_BASE_DIR`.
    pub base: PathBuf,
    /// A message for the user, if the PVC could not be used.
    pub trouble: Option<String>,
    notes: PathBuf,
    schedule: ScheduleId,
    turn: Option<File>,
}

impl Cache {
    /// A temporary cache that is deleted with the pod.
    pub fn scratch() -> Self {
        let base = runtime_dir();
        Self { notes: base.join("notes"), base, trouble: None, schedule: ScheduleId::default(), turn: None }
    }

    /// Locks the cache, waiting until no other run of the schedule is using it.
    pub fn open(request: &BackupRequest) -> Self {
        let mut cache = Self { schedule: request.schedule(), ..Self::scratch() };
        if request.is_without_cache {
            return cache;
        }
        let opened = take_turn().and_then(|(base, turn)| {
            cache.notes = base.join(checksum(format!("{} {}", request.schedule_uid, request.url).as_bytes()));
            (cache.base, cache.turn) = (base, Some(turn));
            tidy(&cache.base)
        });
        match opened {
            Err(_) if !shared_directory().exists() => cache.give_up("The PVC is not bound or not prepared"),
            Err(error) => cache.give_up(&error.to_string()),
            Ok(()) => {}
        }
        cache
    }

    pub fn is_on_its_volume(&self) -> bool {
        self.base.starts_with(CACHE_DIR)
    }

    /// Switches to a temporary cache, and clears borg's cache on the PVC for the next run. Keeps the notes and the
    /// lock.
    pub fn give_up(&mut self, cause: &str) {
        if self.is_on_its_volume() {
            // A broken cache must never fail the run, so an error is ignored.
            let _ = fs::remove_dir_all(self.base.join(".cache"));
        }
        let ScheduleId { name, namespace, .. } = &self.schedule;
        let trouble = format!(
            "The cache could not be used, so every file was read. {}. If this keeps happening, look for the cause with \
             `kubectl describe borgschedule {name} -n {namespace}`. To get a new cache, set a size or a StorageClass in \
             spec.cache if need be, and run `kubectl delete pvc {} -n {namespace} --ignore-not-found`.",
            cause.trim_end_matches('.'),
            self.schedule.cache()
        );
        tell(&format!("Continuing without the cache. {cause}"));
        (self.base, self.trouble) = (runtime_dir(), Some(trouble));
    }

    /// Makes borg forget which state of the repository it saw last. It keeps the encryption counter that it has reached.
    pub fn forget_repository(&self) -> io::Result<()> {
        unless_missing(fs::remove_dir_all(self.base.join(".cache/borg")))?;
        let known = disk::entries(&self.base.join(".config/borg/security"))?;
        known
            .iter()
            .try_for_each(|found| unless_missing(fs::remove_file(found.path().join("manifest-timestamp"))).map(drop))
    }

    /// A note is never the only record of a fact, so an unreadable note counts as absent.
    pub fn note(&self, name: &str) -> Option<String> {
        fs::read_to_string(self.notes.join(name)).ok()
    }

    pub fn set_note(&self, name: &str, text: Option<&str>) {
        let path = self.notes.join(name);
        let stored = text.map_or_else(
            || unless_missing(fs::remove_file(&path)).map(drop),
            |text| disk::replace(&path, text.as_bytes()),
        );
        if let Err(error) = stored {
            tell(&format!("The file {name} could not be written to the cache: {error}"));
        }
    }
}

fn tidy(base: &Path) -> io::Result<()> {
    let volume = statvfs(base)?;
    let room_for_indexes = (volume.f_blocks.saturating_mul(volume.f_frsize) / 4).min(MAX_INDEX_BYTES);
    for repository in disk::entries(&base.join(".cache/borg"))?.iter().filter(|entry| entry.path().is_dir()) {
        // Any lock here was left by a pod that was killed, and borg would wait for it.
        locks::clear(&repository.path())?;
        // With an index for every archive of every client, borg reads only the new archives after another client has
        // written. Replacing the directory with a file keeps borg from storing them.
        let indexes = repository.path().join("chunks.archive.d");
        if indexes.is_dir() && disk::bytes_below(&indexes)? > room_for_indexes {
            fs::remove_dir_all(&indexes).and_then(|()| fs::write(&indexes, ""))?;
        }
    }
    // A test write detects a full PVC before borg has read anything.
    let probe = base.join("probe");
    let written = fs::write(&probe, [0; PROBE_BYTES]);
    unless_missing(fs::remove_file(probe)).and(written)
}

fn take_turn() -> io::Result<(PathBuf, File)> {
    let lock = shared_directory().join("lock");
    let turn = File::create_new(&lock).and_then(|new| new.set_permissions(Permissions::from_mode(0o666)).map(|()| new));
    let turn = turn.or_else(|_| File::options().append(true).open(&lock))?;
    if turn.try_lock().is_err() {
        tell("Waiting for the previous run of this schedule to finish.");
        turn.lock()?;
    }
    // Each uid gets its own directory, because borg's files are private and the schedule's user can change.
    let base = shared_directory().join(getuid().as_raw().to_string());
    disk::create_directory(&base).map(|()| (base, turn))
}
