//! Segments are borg's numbered log files. A committed segment never changes, and only a compaction removes it.

use std::{
    fs::{self, File},
    io,
    os::unix::fs::FileExt,
    path::{Path, PathBuf},
};

use super::disk::{entries, unless_missing};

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

/// All segments, sorted by number.
pub fn segments(repository: &Path) -> io::Result<Vec<Numbered>> {
    let mut segments = Vec::new();
    for directory in numbered(&repository.join("data"), "")? {
        segments.extend(numbered(&directory.path, "")?);
    }
    segments.sort_by_key(|segment| segment.number);
    Ok(segments)
}

/// The size of the segment `number`. `segments` must be sorted by number.
pub fn size_among(segments: &[Numbered], number: u64) -> Option<u64> {
    let position = segments.binary_search_by_key(&number, |segment| segment.number).ok()?;
    segments.get(position).map(|segment| segment.metadata.len())
}

/// The newest index. Its number is the transaction that it describes.
pub fn index(repository: &Path) -> io::Result<Option<Numbered>> {
    Ok(numbered(repository, "index.")?.into_iter().max_by_key(|index| index.number))
}

/// The segments up to the last commit. The index can lag behind that after a crash.
pub fn committed(repository: &Path) -> io::Result<Vec<Numbered>> {
    for candidate in segments(repository)?.iter().rev() {
        if ends_with_commit(candidate)? {
            // List again: only a listing that began after the commit is sure to have every earlier segment.
            return Ok(segments(repository)?.into_iter().filter(|found| found.number <= candidate.number).collect());
        }
    }
    Ok(Vec::new())
}

fn ends_with_commit(segment: &Numbered) -> io::Result<bool> {
    let Some(file) = unless_missing(File::open(&segment.path))? else { return Ok(false) };
    let mut tail = [0; COMMIT.len()];
    let Some(start) = segment.metadata.len().checked_sub(COMMIT.len() as u64) else { return Ok(false) };
    Ok(file.read_at(&mut tail, start)? == tail.len() && tail == COMMIT)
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
