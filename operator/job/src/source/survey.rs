//! A look at every name in the source before borg reads it, and another afterwards. Borg misses a file that is moved from
//! where it has not been yet to where it has, and says nothing.

use std::{
    collections::{BTreeSet, HashSet},
    fs,
    fs::DirEntry,
    hash::{DefaultHasher, Hash, Hasher},
    os::unix::fs::{DirEntryExt, MetadataExt},
    path::{Path, PathBuf},
};

use borg_contract::job::DATA_DIR;
use jiff::Timestamp;

use super::database::Database;

/// Borg reads a longer path, but extracts by whole paths, which Linux limits.
pub const MAX_PATH_BYTES: usize = 4095 - DATA_DIR.len() - 1;

pub struct Survey<'a> {
    root: &'a Path,
    /// An empty set is the whole source.
    paths: &'a BTreeSet<PathBuf>,
    ended_at: Timestamp,
    /// Each inode with the [`digest`] of its path, in order.
    places: Vec<(u64, u64)>,
    pub databases: Vec<Database>,
    pub too_long: Vec<PathBuf>,
}

/// A file or a directory that was there before, and may have been at another path meanwhile.
pub struct Moved {
    pub path: PathBuf,
    /// The digests of this path and of the earlier ones, unless another file has had them too.
    pub digests: Vec<u64>,
}

impl<'a> Survey<'a> {
    pub fn of(root: &'a Path, paths: &'a BTreeSet<PathBuf>) -> Self {
        let (mut places, mut databases, mut too_long) = (Vec::new(), Vec::new(), Vec::new());
        walk_all(root, paths, |path, entry| {
            places.push((entry.ino(), digest(path)));
            databases.extend(Database::at(root, path, entry));
            too_long.extend((path.as_os_str().len() > MAX_PATH_BYTES).then(|| path.to_owned()));
        });
        places.sort_unstable();
        Self { root, paths, ended_at: Timestamp::now(), places, databases, too_long }
    }

    /// What has been moved since, and the databases that are at a new path.
    pub fn look_again(&self) -> (Vec<Moved>, Vec<Database>) {
        let (mut moved, mut databases, mut arrivals) = (Vec::new(), Vec::new(), HashSet::new());
        walk_all(self.root, self.paths, |path, entry| {
            let (inode, own) = (entry.ino(), digest(path));
            let Ok(found) = entry.metadata() else { return };
            if self.places.binary_search(&(inode, own)).is_ok() {
                // It may have been away for a while. Unlike a write, a move leaves the modification time behind.
                let (changed, modified) = ((found.ctime(), found.ctime_nsec()), (found.mtime(), found.mtime_nsec()));
                if changed > modified
                    && changed >= (self.ended_at.as_second(), self.ended_at.subsec_nanosecond().into())
                {
                    moved.push(Moved { path: path.to_owned(), digests: vec![own] });
                }
                return;
            }
            arrivals.insert(own);
            databases.extend(Database::at(self.root, path, entry));
            let earlier = self.places.iter().skip(self.places.partition_point(|place| place.0 < inode));
            let digests =
                Vec::from_iter(earlier.take_while(|place| place.0 == inode).map(|place| place.1).chain([own]));
            // A new file can get the inode of a deleted one.
            let born =
                found.created().or_else(|unknown| if digests.len() > 1 { found.modified() } else { Err(unknown) });
            if born.is_ok_and(|time| time <= self.ended_at.into()) {
                moved.push(Moved { path: path.to_owned(), digests });
            }
        });
        // An archive that has such a path, as after the rotation of a log, may have either of its files.
        let reused =
            HashSet::<u64>::from_iter(self.places.iter().map(|place| place.1).filter(|path| arrivals.contains(path)));
        moved.iter_mut().for_each(|one| one.digests.retain(|path| !reused.contains(path)));
        (moved, databases)
    }
}

pub fn digest(path: &Path) -> u64 {
    let mut hasher = DefaultHasher::new();
    path.as_os_str().hash(&mut hasher);
    hasher.finish()
}

fn walk_all(root: &Path, paths: &BTreeSet<PathBuf>, mut visit: impl FnMut(&Path, &DirEntry)) {
    if paths.is_empty() {
        return walk(root, Path::new(""), visit);
    }
    for path in paths.iter().filter(|path| !path.ancestors().skip(1).any(|parent| paths.contains(parent))) {
        let siblings = fs::read_dir(root.join(path.parent().unwrap_or(path))).into_iter().flatten().flatten();
        siblings.filter(|entry| Some(&*entry.file_name()) == path.file_name()).for_each(|entry| visit(path, &entry));
        walk(root, path, &mut visit);
    }
}

/// Visits what is below `start`. Whatever cannot be read is left for borg to report.
pub fn walk(root: &Path, start: &Path, mut visit: impl FnMut(&Path, &DirEntry)) {
    let mut directories = vec![start.to_owned()];
    while let Some(directory) = directories.pop() {
        for entry in fs::read_dir(root.join(&directory)).into_iter().flatten().flatten() {
            let path = directory.join(entry.file_name());
            visit(&path, &entry);
            directories.extend(entry.file_type().is_ok_and(|kind| kind.is_dir()).then_some(path));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn source(files: &[(&str, &[u8])]) -> tempfile::TempDir {
        let root = tempfile::tempdir().unwrap();
        for (path, head) in files {
            fs::create_dir_all(root.path().join(path).parent().unwrap()).unwrap();
            fs::write(root.path().join(path), [head, &[0; 1024][head.len()..]].concat()).unwrap();
        }
        root
    }

    #[test]
    fn a_file_that_moves_is_found_and_one_that_is_new_or_deleted_is_not() {
        let (root, all) = (source(&[("a/one", b""), ("a/two", b""), ("gone", b""), ("stays", b"")]), BTreeSet::new());
        let (survey, place) = (Survey::of(root.path(), &all), |path| root.path().join(path));
        std::thread::sleep(std::time::Duration::from_millis(20));
        fs::rename(place("a"), place("b")).unwrap();
        fs::remove_file(place("gone")).unwrap();
        fs::write(place("new"), "").unwrap();
        let moved = survey.look_again().0;
        assert_eq!(
            BTreeSet::from_iter(moved.iter().map(|one| one.path.to_str().unwrap())),
            ["b", "b/one", "b/two"].into()
        );
        assert!(moved.iter().any(|one| one.digests == ["a/one", "b/one"].map(|path| digest(path.as_ref()))));
    }

    #[test]
    fn a_name_that_another_file_has_taken_does_not_vouch_for_the_moved_one() {
        let (root, all) = (source(&[("log", b"")]), BTreeSet::new());
        let survey = Survey::of(root.path(), &all);
        std::thread::sleep(std::time::Duration::from_millis(20));
        fs::rename(root.path().join("log"), root.path().join("log.1")).unwrap();
        fs::write(root.path().join("log"), "").unwrap();
        assert_eq!(
            Vec::from_iter(survey.look_again().0.into_iter().flat_map(|one| one.digests)),
            [digest("log.1".as_ref())]
        );
    }

    #[test]
    fn a_database_is_known_by_its_files_and_changes_only_with_them() {
        let files: [(&str, &[u8]); 6] = [
            ("app/data", b"SQLite format 3\0"),
            ("pg/global/pg_control", b""),
            ("pg/base/1", b""),
            ("notes/CURRENT", b""),
            ("level/CURRENT", b""),
            ("level/LOCK", b""),
        ];
        let (root, all) = (source(&files), BTreeSet::new());
        let survey = Survey::of(root.path(), &all);
        let changed_by = |path| {
            fs::write(root.path().join(path), "written").unwrap();
            let changed = survey.databases.iter().filter(|database| database.has_changed(root.path()));
            Vec::from_iter(BTreeSet::from_iter(changed.map(|database| database.place().to_str().unwrap()))).join(" ")
        };
        assert_eq!(survey.databases.len(), 3);
        assert_eq!(
            ["notes/CURRENT", "app/data-shm", "app/data-wal", "pg/base/1"].map(changed_by),
            ["", "", "app/data", "app/data pg"]
        );
        let some = ["app/data", "pg/base"].map(PathBuf::from).into();
        assert_eq!(Survey::of(root.path(), &some).databases.len(), 1);
    }
}
