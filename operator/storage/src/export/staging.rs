//! Where verified files wait until all have arrived.

use std::{
    collections::{BTreeSet, HashSet},
    fs, io,
    path::{Path, PathBuf},
};

use borg_contract::upkeep::inventory::{Entry, Inventory};
use jiff::Timestamp;

use crate::format::{disk, disk::unless_missing};

/// Lists the files that are being written, one to a line. After a crash, none of them can be trusted.
const UNSYNCED: &str = "unsynced";

/// Each staged file's name includes its size and time, so the directory itself records which versions have arrived.
pub struct Staging(pub PathBuf);

impl Staging {
    pub fn has(&self, file: &Entry) -> bool {
        fs::metadata(self.path(file)).is_ok_and(|metadata| metadata.len() == file.bytes)
    }

    /// Every file that it [has](Self::has).
    pub(super) fn contents(&self) -> io::Result<HashSet<Entry>> {
        let whole = |found: &fs::DirEntry| {
            entry_of(found.file_name().to_str()?)
                .filter(|file| found.metadata().is_ok_and(|own| own.len() == file.bytes))
        };
        Ok(disk::entries(&self.0)?.iter().filter_map(whole).collect())
    }

    /// Moves `file` to its place in `repository`, unless an interrupted copy has already moved it.
    pub fn install(&self, file: &Entry, repository: &Path) -> io::Result<()> {
        if self.has(file) { disk::move_file(&self.path(file), &repository.join(&file.name)) } else { Ok(()) }
    }

    /// Like [`Self::install`], but waits for the disk only once for each directory.
    pub fn install_all<'a>(&self, files: impl Iterator<Item = &'a Entry>, repository: &Path) -> io::Result<()> {
        let (staged, mut directories) =
            (self.contents()?, BTreeSet::from([repository.join("data"), repository.into()]));
        disk::create_directory(&repository.join("data"))?;
        for file in files.filter(|file| staged.contains(file)) {
            let destination = repository.join(&file.name);
            if let Some(directory) = destination.parent().filter(|directory| directories.insert(directory.into())) {
                disk::create_directory(directory)?;
            }
            fs::rename(self.path(file), destination)?;
        }
        directories.iter().rev().try_for_each(|directory| disk::sync_directory(directory))
    }

    /// Removes the files that an earlier copy has not finished, and those that `inventory` does not list.
    pub fn prepare_for(&self, inventory: &Inventory) -> io::Result<()> {
        disk::create_directory(&self.0)?;
        let left = disk::entries(&self.0)?;
        if left.is_empty() {
            return Ok(());
        }
        let unsynced = unless_missing(fs::read_to_string(self.0.join(UNSYNCED)))?.unwrap_or_default();
        let (unsynced, offered) =
            (HashSet::<&str>::from_iter(unsynced.lines()), HashSet::<&Entry>::from_iter(&inventory.files));
        let is_useful =
            |name: &str| !unsynced.contains(name) && entry_of(name).is_some_and(|file| offered.contains(&file));
        for found in left
            .iter()
            .filter(|found| !found.file_name().to_str().is_some_and(|name| name == UNSYNCED || is_useful(name)))
        {
            fs::remove_file(found.path())?;
        }
        self.end_batch(&[])
    }

    /// The caller may then write `files` at their [paths](Self::path), without waiting for the disk.
    pub(super) fn begin_batch(&self, files: &[&Entry]) -> io::Result<()> {
        disk::replace(&self.0.join(UNSYNCED), names(files).join("\n").as_bytes())
    }

    /// The caller must have removed each file of the batch that is not among the `verified` ones.
    pub(super) fn end_batch(&self, verified: &[&Entry]) -> io::Result<()> {
        disk::sync_files(&self.0, &names(verified))?;
        unless_missing(fs::remove_file(self.0.join(UNSYNCED)))?;
        disk::sync_directory(&self.0)
    }

    pub fn path(&self, file: &Entry) -> PathBuf {
        self.0.join(name_of(file))
    }
}

fn names(files: &[&Entry]) -> Vec<String> {
    files.iter().map(|file| name_of(file)).collect()
}

fn name_of(file: &Entry) -> String {
    format!("{}_{}_{}", file.name.replace('/', "-"), file.bytes, file.modified.as_nanosecond())
}

fn entry_of(name: &str) -> Option<Entry> {
    let (name, version) = name.split_once('_')?;
    let (bytes, time) = version.split_once('_')?;
    let modified = Timestamp::from_nanosecond(time.parse().ok()?).ok()?;
    Some(Entry { name: name.replace('-', "/"), bytes: bytes.parse().ok()?, modified })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn after_a_crash_only_the_files_of_finished_batches_count() {
        let directory = tempfile::tempdir().unwrap();
        let staging = Staging(directory.path().to_owned());
        let entry =
            |name: &str| Entry { name: name.to_owned(), bytes: 1, modified: Timestamp::from_second(-5).unwrap() };
        let [finished, interrupted] = ["data/0/1", "index.1"].map(entry);
        for file in [&finished, &interrupted] {
            staging.begin_batch(&[file]).unwrap();
            fs::write(staging.path(file), "x").unwrap();
            (file == &finished).then(|| staging.end_batch(&[file]).unwrap());
        }
        staging.prepare_for(&Inventory { files: vec![finished.clone(), interrupted], ..Inventory::default() }).unwrap();
        assert_eq!(staging.contents().unwrap(), [finished].into());
    }
}
