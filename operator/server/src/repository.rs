//! What a borg 1.x repository's files tell without its key.

use std::{
    fs,
    io::{self, BufReader},
    path::{Path, PathBuf},
};

use jiff::Timestamp;

/// Measured from names, sizes and times alone.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Usage {
    /// The number of the last commit.
    pub transaction: Option<u64>,
    pub last_write: Option<Timestamp>,
    pub index_bytes: u64,
    pub committed_bytes: u64,
    /// Of a backup that is running or has failed. The next write frees them.
    pub uncommitted_bytes: u64,
}

impl Usage {
    pub fn total_bytes(&self) -> u64 {
        self.index_bytes + self.committed_bytes + self.uncommitted_bytes
    }
}

pub fn exists(repository: &Path) -> bool {
    repository.join("config").is_file() && repository.join("data").is_dir()
}

pub fn usage(repository: &Path) -> io::Result<Usage> {
    let mut usage = Usage::default();
    if let Some((number, _, index)) = numbered(repository, "index.")?.into_iter().max_by_key(|(number, ..)| *number) {
        usage.transaction = Some(number);
        usage.index_bytes = index.len();
        usage.last_write = Timestamp::from_second(std::os::unix::fs::MetadataExt::mtime(&index)).ok();
    }
    for (_, directory, _) in numbered(&repository.join("data"), "")? {
        for (number, _, segment) in numbered(&directory, "")? {
            // Without an index, borg replays every segment.
            if usage.transaction.is_none_or(|last| number <= last) {
                usage.committed_bytes += segment.len();
            } else {
                usage.uncommitted_bytes += segment.len();
            }
        }
    }
    Ok(usage)
}

/// The figure that borg holds its quota against, which can drift from the size of the segments.
pub fn quota_use(repository: &Path, transaction: u64) -> Option<u64> {
    let hints = fs::File::open(repository.join(format!("hints.{transaction}"))).ok()?;
    field(&rmpv::decode::read_value(&mut BufReader::new(hints)).ok()?, "storage_quota_use")?.as_u64()
}

/// Looks `name` up in a MessagePack map. Borg writes names as text or as bytes, by version.
pub fn field<'a>(map: &'a rmpv::Value, name: &str) -> Option<&'a rmpv::Value> {
    map.as_map()?.iter().find(|(key, _)| key.as_slice() == Some(name.as_bytes())).map(|(_, value)| value)
}

pub fn segment_limit(repository: &Path) -> Option<u64> {
    let config = fs::read_to_string(repository.join("config")).ok()?;
    let (_, value) =
        config.lines().filter_map(|line| line.split_once('=')).find(|(key, _)| key.trim() == "max_segment_size")?;
    value.trim().parse().ok()
}

/// Removes borg's locks, and returns whether there were any. Borg takes a lock from another pod for a live one.
pub fn clear_locks(repository: &Path) -> io::Result<bool> {
    let exclusive = unless_missing(fs::remove_dir_all(repository.join("lock.exclusive")))?;
    let roster = unless_missing(fs::remove_file(repository.join("lock.roster")))?;
    Ok(exclusive.or(roster).is_some())
}

/// The entries of `directory` whose names are `prefix` and a number.
fn numbered(directory: &Path, prefix: &str) -> io::Result<Vec<(u64, PathBuf, fs::Metadata)>> {
    let mut found = Vec::new();
    for entry in unless_missing(fs::read_dir(directory))?.into_iter().flatten() {
        let entry = entry?;
        let number = entry.file_name().to_str().and_then(|name| name.strip_prefix(prefix)?.parse().ok());
        // A commit or a compaction removes files while we look.
        if let (Some(number), Some(metadata)) = (number, unless_missing(entry.metadata())?) {
            found.push((number, entry.path(), metadata));
        }
    }
    Ok(found)
}

pub fn unless_missing<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        result => result.map(Some),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn segments_after_the_last_index_are_uncommitted() {
        let repository = tempfile::tempdir().unwrap();
        fs::create_dir_all(repository.path().join("data/0")).unwrap();
        for (name, size) in [("index.9", 1), ("index.10", 7), ("index.tmp", 99), ("data/0/10", 100), ("data/0/11", 30)]
        {
            fs::write(repository.path().join(name), vec![0; size]).unwrap();
        }
        let usage = usage(repository.path()).unwrap();
        assert_eq!((usage.transaction, usage.index_bytes), (Some(10), 7));
        assert_eq!((usage.committed_bytes, usage.uncommitted_bytes), (100, 30));
    }

    #[test]
    fn a_repository_before_borg_init_is_empty() {
        let volume = tempfile::tempdir().unwrap();
        assert_eq!(usage(&volume.path().join("new")).unwrap(), Usage::default());
        assert!(!clear_locks(&volume.path().join("new")).unwrap());
    }
}
