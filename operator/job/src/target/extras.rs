//! Finds what an exact restore removes: whatever the archive lacks, although its backup would have included it.

use std::{
    fs,
    os::unix::{ffi::OsStrExt, fs::FileTypeExt},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail};
use borg_contract::{
    job::{
        description::Description,
        reading::{FileEntry, FileType},
    },
    values::archive_path::ArchivePath,
};
use rustix::process::getuid;

use super::{freed_by, locks::Unlocked};
use crate::{
    borg::{
        client::Client,
        failure::PermanentError,
        item::{self, MARKER},
    },
    path_set::PathSet,
    selection::{self, CACHE_TAG, Included},
};

pub struct Extra {
    pub path: ArchivePath,
    pub is_directory: bool,
    pub bytes: u64,
}

pub struct Search {
    root: PathBuf,
    description: Description,
    /// The paths that were backed up, and those that are restored.
    scopes: [Vec<ArchivePath>; 2],
    archived_directories: PathSet,
    archived_others: PathSet,
    /// The directories whose content the backup left out as a cache.
    caches: PathSet,
}

impl Search {
    pub fn new(root: &Path, description: Description, restored: &[ArchivePath]) -> Result<Self> {
        let backed_up = description.paths.iter().map(|path| ArchivePath::from_bytes(path.as_bytes()));
        let backed_up = backed_up.collect::<Result<_, _>>().map_err(|cause| {
            PermanentError(format!("The archive's description cannot be used: {cause}. Restore with --merge."))
        })?;
        let [archived_directories, archived_others, caches] = Default::default();
        let scopes = [backed_up, restored.to_vec()];
        Ok(Self { root: root.to_owned(), description, scopes, archived_directories, archived_others, caches })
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
    pub fn finish(&self, included: &Included, unlocked: &mut Unlocked) -> Result<Vec<Extra>> {
        let parents = self.narrowest_scope().iter().flat_map(ArchivePath::parents).collect::<Vec<_>>();
        if let Some(link) = parents.iter().find(|parent| self.root.join(parent.as_path()).is_symlink()) {
            bail!(PermanentError(format!(
                "The path {link} is a symbolic link in the PVC, and --exact removes nothing through a link. Restore \
 with --merge, or into a new PVC with --to-claim NEW_NAME."
            )));
        }

        let mut extras = Vec::new();
        self.search(&ArchivePath::default(), included, &mut extras, unlocked)?;
        Ok(extras)
    }

    pub fn ask_what_a_backup_includes(&self, client: &Client) -> Result<Included> {
        let (Description { excludes, exclude_caches, .. }, narrowest) = (&self.description, self.narrowest_scope());
        let (included, log) = Included::ask(client, &self.root, |create| {
            create.args(selection::excluding(excludes, *exclude_caches)).arg(selection::WITHOUT_LOST_AND_FOUND);
            create.args(narrowest.iter().flat_map(ArchivePath::parents).map(|parent| item::include("pf", &parent)));
            create.args(item::only(&narrowest)).args(["::dry-run", "."])
        })?;
        match log.doubt_about_archive() {
            Some(doubt) => bail!(PermanentError(unreadable(&doubt))),
            None => Ok(included),
        }
    }

    /// The paths that are both backed up and restored.
    fn narrowest_scope(&self) -> Vec<ArchivePath> {
        let both = |path: &&ArchivePath| self.scopes.iter().all(|scope| path.is_within(scope));
        self.scopes.iter().flatten().filter(both).cloned().collect()
    }

    /// Returns whether everything in `directory` is removed.
    fn search(
        &self,
        directory: &ArchivePath,
        included: &Included,
        extras: &mut Vec<Extra>,
        unlocked: &mut Unlocked,
    ) -> Result<bool> {
        let failure = || PermanentError(unreadable(&format!("the directory {directory} cannot be listed")));
        let mut is_emptied = true;
        for entry in fs::read_dir(self.root.join(directory.as_path())).with_context(failure)? {
            let entry = entry.with_context(failure)?;
            let found = entry.metadata().with_context(failure)?;
            let path = ArchivePath::from_bytes(directory.as_path().join(entry.file_name()).as_os_str().as_bytes())?;
            let name = path.as_bytes();
            // Borg never archives a socket.
            let is_left_out = !included.has(name)
                || self.caches.contains(name)
                || found.file_type().is_socket()
                || (name == MARKER.as_bytes() && !item::is_marker_name_taken(&self.root));
            let is_extra = match (is_left_out, found.is_dir()) {
                (true, _) => false,
                (false, true) => {
                    unlocked.add(entry.path(), &found);
                    self.search(&path, included, extras, unlocked)? && !self.archived_directories.contains(name)
                }
                (false, false) => !self.archived_others.contains(name) && !self.archived_directories.contains(name),
            };
            if is_extra && self.scopes.iter().all(|scope| path.is_within(scope)) {
                extras.push(Extra { path, is_directory: found.is_dir(), bytes: freed_by(&found) });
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
