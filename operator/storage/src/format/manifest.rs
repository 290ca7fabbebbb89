//! Finds the manifest, which is the encrypted list of archives. A new manifest is written only when a client creates or
//! deletes an archive; a compaction moves the manifest unchanged.

use std::{
    fs::File,
    io::{self, BufReader, Seek, SeekFrom},
    path::{Path, PathBuf},
};

use jiff::Timestamp;

use super::{
    disk::{checksum, modified, unless_missing},
    index::{DELETED_BUCKET, EMPTY_BUCKET, HEADER_BYTES, read_array},
    segments::{Numbered, index},
};

pub const MANIFEST_ID: [u8; 32] = [0; 32];
/// Enough bytes to identify a manifest: they include the entry's checksum and length, and the manifest's MAC. No
/// manifest is shorter than this.
const IDENTIFYING_BYTES: usize = 96;

#[derive(Clone, Debug, PartialEq)]
pub struct Manifest {
    pub digest: String,
    /// The modification time of the segment that holds the manifest.
    pub stored: Timestamp,
}

/// `None` before the first commit, and for a moment while borg replaces the index.
pub fn find(repository: &Path, segments: &[Numbered]) -> io::Result<Option<Manifest>> {
    find_with(repository, |number| Some(segments.iter().find(|segment| segment.number == number)?.path.clone()))
}

/// Like [`find`], with a function that knows where each committed segment is.
pub fn find_with(repository: &Path, path_of: impl Fn(u64) -> Option<PathBuf>) -> io::Result<Option<Manifest>> {
    let open = |path: Option<PathBuf>| path.map_or(Ok(None), |path| unless_missing(File::open(path)));
    let Some(index) = open(index(repository)?.map(|index| index.path))? else { return Ok(None) };
    let Some((number, offset)) = look_up(index)? else { return Ok(None) };
    let Some(mut file) = open(path_of(number.into()))? else { return Ok(None) };
    file.seek(SeekFrom::Start(offset.into()))?;
    let (start, stored) = (read_array::<IDENTIFYING_BYTES>(&mut file)?, modified(&file.metadata()?));
    Ok(start.map(|start| Manifest { digest: checksum(&start), stored }))
}

/// The manifest's segment and offset. Its id hashes to the first bucket, and borg probes onwards from there.
fn look_up(mut index: File) -> io::Result<Option<(u32, u32)>> {
    index.seek(SeekFrom::Start(HEADER_BYTES))?;
    let mut buckets = BufReader::new(index);
    while let (Some(id), Some(segment), Some(offset)) =
        (read_array(&mut buckets)?, read_array(&mut buckets)?, read_array(&mut buckets)?)
    {
        match u32::from_le_bytes(segment) {
            EMPTY_BUCKET => break,
            DELETED_BUCKET => {}
            segment if id == MANIFEST_ID => return Ok(Some((segment, u32::from_le_bytes(offset)))),
            _ => {}
        }
    }
    Ok(None)
}
