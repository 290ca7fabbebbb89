//! Compares an archive with a volume that holds data, and clears the way for borg.

use std::{
    collections::HashSet,
    fs::{self, Metadata},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use borg_contract::{
    job::reading::{Change, ChangeAction, FileEntry, FileType},
    values::archive_path::{ArchivePath, unescape},
};
use borg_storage::format::disk::{self, unless_missing};
use jiff::Timestamp;

use super::{
    extras::{Extra, Search},
    freed_by,
    locks::Unlocked,
};
use crate::{borg::failure::PermanentError, selection::Included};

/// Borg leaves a hole only for a whole chunk of zeros, and a chunk has up to 8 MiB. So a run of zeros can lose this much.
pub const HOLE_MARGIN: u64 = 16 << 20;
/// Their paths go on a command line.
const MAX_LARGE_FILES: usize = 200;

pub struct LargeFile {
    pub path: ArchivePath,
    pub size: u64,
    pub growth: u64,
}

#[derive(Default)]
pub struct Plan {
    root: PathBuf,
    /// How many more bytes the volume holds afterwards, if no file is sparse.
    pub growth: u64,
    pub replaces_a_file: bool,
    /// The files that may grow by less than they count for, because they are large enough to have holes.
    pub large_files: Vec<LargeFile>,
    extras: Vec<Extra>,
    /// Borg replaces a file or an empty directory by itself, but not these.
    obstacles: Vec<ArchivePath>,
    /// Borg gives these directories the archive's modes.
    unlocked_for_borg: Unlocked,
    unlocked: Unlocked,
    /// The archive's directories from the top down to the current item, and whether each is one in the volume too.
    ancestry: Vec<(ArchivePath, bool)>,
}

impl Plan {
    /// Only the modes of directories are changed, and only for as long as the plan lasts.
    pub fn new(root: &Path) -> Self {
        Self { root: root.to_owned(), ..Self::default() }
    }

    /// Call this once every item has been compared.
    pub fn add_extras(&mut self, search: &Search, included: &Included) -> Result<()> {
        self.extras = search.finish(included, &mut self.unlocked)?;
        let removed: HashSet<&ArchivePath> =
            self.extras.iter().filter(|extra| extra.is_directory).map(|extra| &extra.path).collect();
        self.obstacles.retain(|obstacle| !removed.contains(obstacle));
        self.growth = self.growth.saturating_sub(self.extras.iter().map(|extra| extra.bytes).sum());
        Ok(())
    }

    /// The changes that are not made by borg.
    pub fn clearances(&self) -> impl Iterator<Item = Change> {
        let removals = self.extras.iter().map(|extra| (ChangeAction::Remove, &extra.path));
        let moves = self.obstacles.iter().map(|path| (ChangeAction::MoveAside, path));
        removals.chain(moves).map(|(action, path)| Change { action, path: path.clone() })
    }

    /// Removes the extras and moves the obstacles aside. Returns notes for the user.
    pub fn clear_the_way(&mut self) -> Result<Vec<String>> {
        self.unlocked_for_borg.leave_open();
        let refused = |verb: &str, path: &ArchivePath| {
            PermanentError(format!(
                "Restore as a user who may change the PVC, with --run-as UID: {path} cannot be {verb}"
            ))
        };
        for Extra { path, is_directory, .. } in &self.extras {
            let removed =
                if *is_directory { fs::remove_dir(self.place(path)) } else { fs::remove_file(self.place(path)) };
            unless_missing(removed).with_context(|| refused("removed", path))?;
        }
        let suffix = Timestamp::now().strftime(".moved-aside-%Y-%m-%dT%H-%M-%SZ").to_string();
        for path in &self.obstacles {
            let mut aside = self.place(path).into_os_string();
            aside.push(&suffix);
            fs::rename(self.place(path), aside).with_context(|| refused("moved aside", path))?;
        }
        let count = self.obstacles.len();
        let moved = self.obstacles.first().map(|path| {
            format!("{count} of the PVC's paths were in the archive's way and have been renamed, for example to {path}{suffix}.")
        });
        Ok(moved.into_iter().collect())
    }

    pub fn removed_count(&self) -> usize {
        self.extras.len()
    }

    /// What extracting `item` changes. `None` if the volume has it already, as far as its type, size and time tell.
    pub fn compare(&mut self, item: &FileEntry) -> Option<ChangeAction> {
        if item.path.is_root() {
            self.unlock(&item.path);
            return None;
        }
        let present =
            self.enter_parents(&item.path).then(|| fs::symlink_metadata(self.place(&item.path)).ok()).flatten();
        let replaced = present.as_ref().filter(|found| found.is_file()).map(freed_by);
        let growth = item.size.saturating_sub(replaced.unwrap_or_default());
        self.growth = self.growth.saturating_add(growth);
        if item.r#type == FileType::File
            && growth > 0
            && item.size > HOLE_MARGIN
            && self.large_files.len() < MAX_LARGE_FILES
        {
            self.large_files.push(LargeFile { path: item.path.clone(), size: item.size, growth });
        }
        self.replaces_a_file |= replaced.is_some();
        if item.r#type == FileType::Directory {
            self.ancestry.push((item.path.clone(), present.as_ref().is_some_and(Metadata::is_dir)));
        }
        let Some(found) = present else { return Some(ChangeAction::Add) };
        match (item.r#type, found.is_dir()) {
            (FileType::Directory, true) => self.unlocked_for_borg.add(self.place(&item.path), &found),
            (_, true) if !disk::entries(&self.place(&item.path)).is_ok_and(|entries| entries.is_empty()) => {
                self.obstacles.push(item.path.clone());
            }
            _ => {}
        }
        (!looks_the_same(item, &found, &self.place(&item.path))).then_some(ChangeAction::Replace)
    }

    /// Returns whether the parents of `path` lead to a directory of the volume. The archive does not replace a parent
    /// that is not restored itself, so such a parent is an obstacle if it is a file or a link that leads elsewhere.
    fn enter_parents(&mut self, path: &ArchivePath) -> bool {
        let is_above =
            |(directory, _): &(ArchivePath, bool)| directory != path && path.as_path().starts_with(directory.as_path());
        while self.ancestry.pop_if(|last| !is_above(last)).is_some() {}
        let depth = self.ancestry.len();
        if depth + 1 < path.as_path().components().count() {
            for parent in path.parents().into_iter().skip(depth) {
                let exists = self.is_inside() && fs::symlink_metadata(self.place(&parent)).is_ok();
                let leads_on = exists
                    && self
                        .place(&parent)
                        .canonicalize()
                        .is_ok_and(|real| real.is_dir() && real.starts_with(&self.root));
                if leads_on {
                    self.unlock(&parent);
                } else if exists && !self.obstacles.contains(&parent) {
                    self.obstacles.push(parent.clone());
                }
                self.ancestry.push((parent, leads_on));
            }
        }
        self.is_inside()
    }

    fn place(&self, path: &ArchivePath) -> PathBuf {
        self.root.join(path.as_path())
    }

    fn is_inside(&self) -> bool {
        self.ancestry.last().is_none_or(|(_, is_directory)| *is_directory)
    }

    fn unlock(&mut self, directory: &ArchivePath) {
        if let Ok(found) = fs::symlink_metadata(self.place(directory)) {
            self.unlocked.add(self.place(directory), &found);
        }
    }
}

fn looks_the_same(item: &FileEntry, found: &Metadata, place: &Path) -> bool {
    // Borg lists times in microseconds.
    let has_same_time = disk::modified(found).duration_since(item.mtime).as_micros().abs() <= 1;
    match item.r#type {
        FileType::Directory => found.is_dir(),
        FileType::File => found.is_file() && found.len() == item.size && has_same_time,
        FileType::HardLink => found.is_file() && has_same_time,
        FileType::SymbolicLink => {
            let target = item.link_target.as_ref().map(|target| unescape(target.as_bytes()));
            fs::read_link(place).ok().map(|found| found.into_os_string().into_encoded_bytes()) == target
        }
        FileType::Special => !found.is_dir() && !found.is_file() && !found.is_symlink(),
    }
}
