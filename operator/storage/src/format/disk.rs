//! File operations that survive a crash, with borg's own permissions.

use std::{
    fs::{self, DirBuilder, File},
    io::{self, BufWriter, Write},
    os::unix::fs::{DirBuilderExt, OpenOptionsExt},
    path::Path,
};

use jiff::Timestamp;
use rustix::io::Errno;
use sha2::{Digest, Sha256};

/// ext4, XFS, Btrfs and tmpfs. On other file systems, `syncfs` may not reach the storage.
#[cfg(target_os = "linux")]
const SYNCED_AS_A_WHOLE: [u32; 4] = [0xef53, 0x5846_5342, 0x9123_683e, 0x0102_1994];

pub fn unless_missing<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) => Ok(None),
        result => result.map(Some),
    }
}

/// A missing directory counts as empty.
pub fn entries(directory: &Path) -> io::Result<Vec<fs::DirEntry>> {
    unless_missing(fs::read_dir(directory))?.into_iter().flatten().collect()
}

pub fn create_directory(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}

pub fn create_file(path: &Path) -> io::Result<File> {
    File::options().write(true).create(true).truncate(true).mode(0o600).open(path)
}

/// Replaces the file atomically: after a crash, it has either the old content or the new.
pub fn replace(path: &Path, content: &[u8]) -> io::Result<()> {
    replace_with(path, |file| file.write_all(content))
}

/// Like [`replace`], for content that is too large to have in memory twice.
pub fn replace_with(path: &Path, write: impl FnOnce(&mut BufWriter<File>) -> io::Result<()>) -> io::Result<()> {
    create_directory(path.parent().unwrap_or(path))?;
    let draft = path.with_added_extension("draft");
    let mut file = BufWriter::new(create_file(&draft)?);
    write(&mut file)?;
    sync_file(&file.into_inner()?)?;
    move_file(&draft, path)
}

/// Also creates the destination's directory.
pub fn move_file(from: &Path, to: &Path) -> io::Result<()> {
    let directory = to.parent().unwrap_or(to);
    if !directory.exists() {
        create_directory(directory)?;
        sync_directory(directory.parent().unwrap_or(directory))?;
    }
    fs::rename(from, to)?;
    sync_directory(directory)
}

/// Does nothing if `to` exists.
pub fn link_or_copy(from: &Path, to: &Path) -> io::Result<()> {
    let directory = to.parent().unwrap_or(to);
    create_directory(directory)?;
    if !to.exists() && fs::hard_link(from, to).is_err() {
        fs::copy(from, to)?;
        sync_file(&File::open(to)?)?;
    }
    sync_directory(directory)
}

/// On macOS, `sync_all` asks for F_FULLFSYNC, which an SMB share refuses. A plain fsync works there.
pub fn sync_file(file: &File) -> io::Result<()> {
    or_if_unsupported(file.sync_all(), || Ok(rustix::fs::fsync(file)?))
}

/// Writes these files of `directory`, and their names, to the disk.
pub fn sync_files(directory: &Path, names: &[String]) -> io::Result<()> {
    // Each sync waits for the disk, so for many files one sync of the whole file system is quicker.
    #[cfg(target_os = "linux")]
    if names.len() > 64 && SYNCED_AS_A_WHOLE.contains(&(rustix::fs::statfs(directory)?.f_type as u32)) {
        return Ok(rustix::fs::syncfs(File::open(directory)?)?);
    }
    names.iter().try_for_each(|name| sync_file(&File::options().write(true).open(directory.join(name))?))?;
    sync_directory(directory)
}

/// Says that the file's first `bytes` will not be read again. Linux then begins to write them, so that a later sync has
/// less to wait for, and reuses the memory of those that it has written.
pub fn write_behind(file: &File, bytes: u64) {
    #[cfg(target_os = "linux")]
    let _ = rustix::fs::fadvise(file, 0, bytes.try_into().ok(), rustix::fs::Advice::DontNeed);
    #[cfg(not(target_os = "linux"))]
    let _ = (file, bytes);
}

pub fn sync_directory(path: &Path) -> io::Result<()> {
    // Some network file systems cannot sync a directory.
    or_if_unsupported(sync_file(&File::open(path)?), || Ok(()))
}

/// Any other error stands, because a second sync can succeed although the first one lost data.
fn or_if_unsupported(result: io::Result<()>, instead: impl FnOnce() -> io::Result<()>) -> io::Result<()> {
    let unsupported = [Errno::NOTSUP, Errno::OPNOTSUPP, Errno::NOTTY, Errno::INVAL];
    match result {
        Err(error) if Errno::from_io_error(&error).is_some_and(|code| unsupported.contains(&code)) => instead(),
        result => result,
    }
}

/// The total size of the files below `directory`. Other processes may be changing them.
pub fn bytes_below(directory: &Path) -> io::Result<u64> {
    let size = |entry: fs::DirEntry| match unless_missing(entry.metadata())? {
        Some(metadata) if metadata.is_dir() => bytes_below(&entry.path()),
        metadata => Ok(metadata.map_or(0, |metadata| metadata.len())),
    };
    entries(directory)?.into_iter().map(size).sum()
}

pub fn modified(metadata: &fs::Metadata) -> Timestamp {
    metadata.modified().ok().and_then(|time| time.try_into().ok()).unwrap_or_default()
}

pub fn checksum(bytes: &[u8]) -> String {
    base16ct::lower::encode_string(&Sha256::digest(bytes))
}

/// Whether `text` could have come from [`checksum`].
pub fn is_checksum(text: &str) -> bool {
    base16ct::lower::decode_vec(text).is_ok_and(|bytes| bytes.len() == Sha256::output_size())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_sync_that_is_unsupported_is_tried_another_way() {
        let after = |first: Errno, second: Result<(), Errno>| {
            or_if_unsupported(Err(first.into()), || Ok(second?)).map_err(|error| Errno::from_io_error(&error))
        };
        assert_eq!(after(Errno::NOTSUP, Ok(())), Ok(()));
        assert_eq!(after(Errno::INVAL, Ok(())), Ok(()));
        assert_eq!(after(Errno::NOTSUP, Err(Errno::NOSPC)), Err(Some(Errno::NOSPC)));
        assert_eq!(after(Errno::IO, Ok(())), Err(Some(Errno::IO)));
    }
}
