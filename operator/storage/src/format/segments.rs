//! Segments are borg's numbered log files. A committed segment never changes, and only a compaction removes it.

use std::{
    fs, io,
    path::{Path, PathBuf},
};

use super::{
    disk::{entries, unless_missing},
    listing,
};

/// What every segment begins with.
pub const MAGIC: [u8; 8] = *b"BORG_SEG";
/// A commit entry: its checksum, its length and its tag.
pub const COMMIT: [u8; 9] = *b"\x40\xf4\x3c\x25\x09\x00\x00\x00\x02";
/// Since 1.2, borg writes each commit to a separate segment. No other entry fits into a segment of this size.
pub const COMMIT_SEGMENT_BYTES: u64 = 17;

/// A file whose name ends in a number.
#[derive(Clone, Debug)]
pub struct Numbered {
    pub number: u64,
    pub path: PathBuf,
    pub metadata: fs::Metadata,
}

/// All segments, sorted by number. [`listing::all`] takes a sixth of the memory.
pub fn segments(repository: &Path) -> io::Result<Vec<Numbered>> {
    segments_where(repository, |_| true)
}

/// Holds only the wanted segments in memory, because a list of all can take tens of megabytes.
pub fn segments_where(repository: &Path, is_wanted: impl Fn(&Numbered) -> bool) -> io::Result<Vec<Numbered>> {
    let mut segments = Vec::new();
    for directory in numbered(&repository.join("data"), "")? {
        segments.extend(numbered(&directory.path, "")?.into_iter().filter(&is_wanted));
    }
    segments.sort_by_key(|segment| segment.number);
    Ok(segments)
}

/// The newest index. Its number is the transaction that it describes.
pub fn index(repository: &Path) -> io::Result<Option<Numbered>> {
    Ok(numbered(repository, "index.")?.into_iter().max_by_key(|index| index.number))
}

/// The segments up to the last commit. The index can lag behind that after a crash.
pub fn committed(repository: &Path) -> io::Result<Vec<Numbered>> {
    let commit = listing::committed(repository)?.pop().map(|commit| commit.number);
    segments_where(repository, |found| Some(found.number) <= commit)
}

/// The entries of `directory` whose names are `prefix` and a number.
pub fn numbered(directory: &Path, prefix: &str) -> io::Result<Vec<Numbered>> {
    let mut found = Vec::new();
    for entry in entries(directory)? {
        let number = entry.file_name().to_str().and_then(|name| name.strip_prefix(prefix)?.parse().ok());
        let Some(number) = number else { continue };
        // A commit or a compaction can remove files during the listing.
        if let Some(metadata) = unless_missing(fs::metadata(entry.path()))? {
            found.push(Numbered { number, path: entry.path(), metadata });
        }
    }
    Ok(found)
}
