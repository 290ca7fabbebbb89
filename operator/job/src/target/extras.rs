//! Finds what an exact restore removes: whatever the archive lacks, although its backup would have included it.

use std::{
    collections::HashSet,
    fs,
    hash::{BuildHasher, RandomState},
    os::unix::{ffi::OsStrExt, fs::FileTypeExt},
};

use anyhow::{Context, Result, bail};
use borg_contract::{
    job::{
        DATA_DIR,
        description::Description,
        reading::{FileEntry, FileType},
    },
    values::archive_path::ArchivePath,
};
use rustix::process::getuid;

use super::{locks::Unlocked, place};
use crate::{
    borg::{
        client::{self, Client},
        failure::PermanentError,
        item::{self, MARKER},
    },
    selection::{self, CACHE_TAG},
};

/// Keeps only a 128-bit hash of each path, so that millions of paths fit in memory.
#[derive(Default)]
struct PathSet {
    hashers: [RandomState; 2],
    hashes: HashSet<[u64; 2]>,
}

impl PathSet {
    fn hash(&self, path: &[u8]) -> [u64; 2] {
        self.hashers.each_ref().map(|hasher| hasher.hash_one(path))
    }

    fn insert(&mut self, path: &[u8]) {
        self.hashes.insert(self.hash(path));
    }

    fn contains(&self, path: &[u8]) -> bool {
        self.hashes.contains(&self.hash(path))
    }
}

pub struct Extra {
    pub path: ArchivePath,
    pub is_directory: bool,
    pub bytes: u64,
}

pub struct Search<'a> {
    description: Description,
    /// The paths that were backed up, and those that are restored.
    scopes: [Vec<ArchivePath>; 2],
    client: &'a Client,
    archived_directories: PathSet,
    archived_others: PathSet,
    /// The directories whose content the backup left out as a cache.
    caches: PathSet,
    included: PathSet,
    excluded: PathSet,
}

impl<'a> Search<'a> {
    pub fn new(client: &'a Client, description: Description, restored: &[ArchivePath]) -> Result<Self> {
        let backed_up = description.paths.iter().map(|path| ArchivePath::from_bytes(path.as_bytes()));
        let backed_up = backed_up.collect::<Result<_, _>>().map_err(|cause| {
            PermanentError(format!("The archive's description cannot be used: {cause}. Restore without --exact."))
        })?;
        let [archived_directories, archived_others, caches, included, excluded] = Default::default();
        let scopes = [backed_up, restored.to_vec()];
        Ok(Self { description, scopes, client, archived_directories, archived_others, caches, included, excluded })
    }

    pub fn note_archived(&mut self, item: &FileEntry) {
        let is_directory = item.r#type == FileType::Directory;
        (if is_directory { &mut self.archived_directories } else { &mut self.archived_others })
            .insert(item.path.as_bytes());
        if self.description.exclude_caches && item.path.as_path().ends_with(CACHE_TAG) {
            self.caches.insert(item.path.parents().pop().unwrap_or_default().as_bytes());
        }
    }

    /// The extras, each directory after its content.
    pub fn finish(mut self, unlocked: &mut Unlocked) -> Result<Vec<Extra>> {
        let parents = self.narrowest_scope().iter().flat_map(ArchivePath::parents).collect::<Vec<_>>();
        if let Some(link) = parents.iter().find(|parent| place(parent).is_symlink()) {
            bail!(PermanentError(format!(
                "The path {link} is a symbolic link in the PVC, and --exact removes nothing through a link. Restore \
                 without --exact, or into a new PVC with --to-claim NEW_NAME."
            )));
        }
        self.ask_what_a_backup_includes()?;
        let mut extras = Vec::new();
        self.search(&ArchivePath::default(), &mut extras, unlocked)?;
        Ok(extras)
    }

    /// Borg itself applies the excludes, so that they mean exactly what they meant in the backup.
    fn ask_what_a_backup_includes(&mut self) -> Result<()> {
        let Description { excludes, exclude_caches, .. } = &self.description;
        let mut create = self.client.command("create");
        create.current_dir(DATA_DIR).arg("--dry-run").args(selection::excluding(excludes, *exclude_caches));
        create.arg(selection::WITHOUT_LOST_AND_FOUND);
        let narrowest = self.narrowest_scope();
        create.args(narrowest.iter().flat_map(ArchivePath::parents).map(|parent| item::include("pf", &parent)));
        create.args(item::only(&narrowest)).args(["::dry-run", "."]);
        let note = |status: &str, path: &[u8]| {
            (if status == "-" { &mut self.included } else { &mut self.excluded }).insert(path)
        };
        let log = self.client.unless_failed(client::run_listing(&mut create, note)?)?;
        match log.doubt_about_archive() {
            Some(doubt) => bail!(PermanentError(unreadable(&doubt))),
            None => Ok(()),
        }
    }

    /// The paths that are both backed up and restored.
    fn narrowest_scope(&self) -> Vec<ArchivePath> {
        let both = |path: &&ArchivePath| self.scopes.iter().all(|scope| path.is_within(scope));
        self.scopes.iter().flatten().filter(both).cloned().collect()
    }

    /// Returns whether everything in `directory` is removed.
    fn search(&self, directory: &ArchivePath, extras: &mut Vec<Extra>, unlocked: &mut Unlocked) -> Result<bool> {
        let failure = || PermanentError(unreadable(&format!("the directory {directory} cannot be listed")));
        let mut is_emptied = true;
        for entry in fs::read_dir(place(directory)).with_context(failure)? {
            let entry = entry.with_context(failure)?;
            let found = entry.metadata().with_context(failure)?;
            let path = ArchivePath::from_bytes(directory.as_path().join(entry.file_name()).as_os_str().as_bytes())?;
            let (name, listed) = (path.as_bytes(), as_borg_lists(path.as_bytes()));
            // Borg never archives a socket.
            let is_left_out = !self.included.contains(&listed)
                || self.excluded.contains(&listed)
                || self.caches.contains(name)
                || found.file_type().is_socket()
                || name == MARKER.as_bytes();
            let is_extra = match (is_left_out, found.is_dir()) {
                (true, _) => false,
                (false, true) => {
                    unlocked.add(entry.path(), &found);
                    self.search(&path, extras, unlocked)? && !self.archived_directories.contains(name)
                }
                (false, false) => !self.archived_others.contains(name) && !self.archived_directories.contains(name),
            };
            if is_extra && self.scopes.iter().all(|scope| path.is_within(scope)) {
                extras.push(Extra { path, is_directory: found.is_dir(), bytes: found.len() });
            } else {
                is_emptied = false;
            }
        }
        Ok(is_emptied)
    }
}

fn unreadable(cause: &str) -> String {
    format!(
        "The PVC's files cannot all be compared with the archive as user {}, because {}. Restore as a user who may \
         read them, with --run-as UID.",
        getuid().as_raw(),
        cause.trim_end_matches('.')
    )
}

/// Several names can be listed alike. If one of them is excluded, all of them are kept.
fn as_borg_lists(path: &[u8]) -> Vec<u8> {
    path.utf8_chunks().flat_map(|chunk| chunk.valid().bytes().chain(chunk.invalid().iter().map(|_| b'?'))).collect()
}
