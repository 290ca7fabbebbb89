//! Lists the segments in 40 bytes each, because years of hourly backups leave a hundred thousand of them.

use std::{
    fs::{self, DirEntry, File, Metadata},
    io,
    os::unix::fs::FileExt,
    path::{Path, PathBuf},
};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh64::xxh64;

use super::{
    disk::{self, modified, unless_missing},
    segments::{self, COMMIT},
};

/// One version of a segment's file. Borg reuses numbers, so the size and the time are part of it.
#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
pub struct SegmentFile {
    pub directory: u64,
    pub number: u64,
    pub bytes: u64,
    pub modified: Timestamp,
}

/// The sum of some segments.
#[derive(Clone, Copy, Debug, Default, Deserialize, PartialEq, Serialize)]
pub struct Tally {
    pub count: usize,
    pub bytes: u64,
    pub largest_bytes: u64,
    /// Differs if the number, the size or the time of any of them does.
    pub mark: u64,
}

impl SegmentFile {
    /// Its path below the repository.
    pub fn name(&self) -> String {
        format!("data/{}/{}", self.directory, self.number)
    }

    pub fn path_in(&self, repository: &Path) -> PathBuf {
        repository.join(self.name())
    }

    fn ends_with_commit(&self, repository: &Path) -> io::Result<bool> {
        let Some(file) = unless_missing(File::open(self.path_in(repository)))? else { return Ok(false) };
        let mut tail = [0; COMMIT.len()];
        let Some(start) = self.bytes.checked_sub(COMMIT.len() as u64) else { return Ok(false) };
        Ok(file.read_at(&mut tail, start)? == tail.len() && tail == COMMIT)
    }
}

impl Tally {
    #[must_use]
    pub fn plus(self, files: &[SegmentFile]) -> Self {
        files.iter().fold(self, |sum, file| {
            let version = [file.number, file.bytes, file.modified.as_nanosecond() as u64].map(u64::to_le_bytes);
            Self {
                count: sum.count + 1,
                bytes: sum.bytes.saturating_add(file.bytes),
                largest_bytes: sum.largest_bytes.max(file.bytes),
                mark: sum.mark.wrapping_add(xxh64(version.as_flattened(), 0)),
            }
        })
    }
}

/// All segments, sorted by number.
pub fn all(repository: &Path) -> io::Result<Vec<SegmentFile>> {
    let mut files = Vec::new();
    for directory in segments::numbered(&repository.join("data"), "")? {
        add_directory(&directory, 0, &mut files)?;
    }
    files.sort_unstable_by_key(|file| file.number);
    Ok(files)
}

/// The numbers of all segments, in no particular order.
pub fn numbers(repository: &Path) -> io::Result<Vec<u64>> {
    let mut numbers = Vec::new();
    for directory in segments::numbered(&repository.join("data"), "")? {
        numbers.extend(disk::entries(&directory.path)?.iter().filter_map(number_of));
    }
    Ok(numbers)
}

fn number_of(entry: &DirEntry) -> Option<u64> {
    entry.file_name().to_str()?.parse().ok()
}

/// Adds the directory's segments from the number `first` on. Returns how many earlier ones it has.
pub fn add_directory(directory: &segments::Numbered, first: u64, files: &mut Vec<SegmentFile>) -> io::Result<usize> {
    let mut earlier = 0;
    for entry in disk::entries(&directory.path)? {
        let Some(number) = number_of(&entry) else { continue };
        if number < first {
            earlier += 1;
        // A commit or a compaction can remove files during the listing.
        } else if let Some(found) = unless_missing(metadata(&entry))? {
            files.push(SegmentFile {
                directory: directory.number,
                number,
                bytes: found.len(),
                modified: modified(&found),
            });
        }
    }
    Ok(earlier)
}

/// An entry's own metadata is quicker to get than that of a path, but does not follow a link.
fn metadata(entry: &DirEntry) -> io::Result<Metadata> {
    entry.metadata().and_then(|found| if found.is_symlink() { fs::metadata(entry.path()) } else { Ok(found) })
}

/// The segments up to the last commit. The index can lag behind that after a crash.
pub fn committed(repository: &Path) -> io::Result<Vec<SegmentFile>> {
    let (mut files, commit) = with_last_commit(repository, || all(repository))?;
    files.retain(|file| Some(file.number) <= commit);
    Ok(files)
}

/// A listing from `list` that lacks no segment before the last commit, and the number of that commit.
pub fn with_last_commit<L: AsRef<[SegmentFile]>>(
    repository: &Path,
    list: impl Fn() -> io::Result<L>,
) -> io::Result<(L, Option<u64>)> {
    let indexed = segments::index(repository)?.map(|index| index.number);
    let (listing, mut commit) = (list()?, None);
    for file in listing.as_ref().iter().rev() {
        if file.ends_with_commit(repository)? {
            commit = Some(file.number);
            break;
        }
    }
    // Only a listing that began after the commit is sure to have every earlier segment. Borg writes the index after it.
    if commit.is_none() || commit == indexed {
        return Ok((listing, commit));
    }
    drop(listing);
    Ok((list()?, commit))
}

/// `files` must be sorted by number.
pub fn find(files: &[SegmentFile], number: u64) -> Option<&SegmentFile> {
    files.get(files.binary_search_by_key(&number, |file| file.number).ok()?)
}

/// The size of the segment `number`. `files` must be sorted by number.
pub fn size_among(files: &[SegmentFile], number: u64) -> Option<u64> {
    find(files, number).map(|file| file.bytes)
}
