//! How much space a repository takes.

use std::{fs, io};

use borg_storage::format::{disk::modified, hints::Hints, segments};

use super::{Volume, overview::Overview, undo_data::UndoData};

/// Measured from file names and sizes only.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Usage {
    /// The number of the last commit.
    pub transaction: Option<u64>,
    pub index_bytes: u64,
    pub committed_bytes: u64,
    pub largest_segment_bytes: u64,
    /// Written by a backup that is running or has failed. The next write frees those of a failed backup.
    pub uncommitted_bytes: u64,
    /// What the undo window keeps and has promised.
    pub undo_bytes: u64,
    /// What it keeps only until a backup needs the space.
    pub yielding_bytes: u64,
}

impl Usage {
    pub fn of(volume: &Volume) -> io::Result<Self> {
        let undo = UndoData::of(volume)?;
        let yielding_bytes = undo.yielding_bytes()?;
        let mut usage =
            Self { undo_bytes: undo.bytes()?.saturating_sub(yielding_bytes), yielding_bytes, ..Self::default() };
        if let Some(index) = segments::index(&volume.repository)? {
            usage.transaction = Some(index.number);
            usage.index_bytes = index.metadata.len();
        }
        let Overview { earlier, files, .. } = Overview::of(volume)?;
        // Without an index, borg replays every segment.
        let indexed = files.partition_point(|file| usage.transaction.is_none_or(|last| file.number <= last));
        let (committed, all) = (earlier.tally.plus(files.split_at(indexed).0), earlier.tally.plus(&files));
        (usage.committed_bytes, usage.uncommitted_bytes) = (committed.bytes, all.bytes - committed.bytes);
        usage.largest_segment_bytes = all.largest_bytes;
        Ok(usage)
    }

    /// The size of the borg repository itself.
    pub fn total_bytes(&self) -> u64 {
        self.index_bytes + self.committed_bytes + self.uncommitted_bytes
    }
}

/// The usage that borg compares with its quota.
pub fn counted_by_borg(volume: &Volume) -> Option<u64> {
    hinted(volume)?.0
}

/// What a compaction of every segment would free, as far as borg's hints tell.
pub fn deleted_bytes(volume: &Volume) -> u64 {
    hinted(volume).map_or(0, |(_, bytes)| bytes)
}

/// The hints grow with the repository, so each is read only once.
fn hinted(volume: &Volume) -> Option<(Option<u64>, u64)> {
    let (index, note) = (segments::index(&volume.repository).ok()??, volume.runtime("hints"));
    let version = (index.number, modified(&index.metadata));
    let noted = fs::read(&note).ok().and_then(|json| serde_json::from_slice(&json).ok());
    if let Some((_, figures)) = noted.filter(|(noted_for, _)| version == *noted_for) {
        return Some(figures);
    }
    let hints = Hints::read(&volume.repository, index.number)?;
    let figures = (hints.quota_use(), hints.garbage_bytes());
    let _ = fs::write(note, serde_json::to_vec(&(version, figures)).ok()?);
    Some(figures)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn segments_after_the_last_index_are_uncommitted() {
        let (_directory, volume) = Volume::temporary(jiff::Timestamp::now);
        fs::create_dir_all(volume.repository.join("data/0")).unwrap();
        for (name, size) in [("index.9", 1), ("index.10", 7), ("index.tmp", 99), ("data/0/10", 100), ("data/0/11", 30)]
        {
            fs::write(volume.repository.join(name), vec![0; size]).unwrap();
        }
        let usage = Usage::of(&volume).unwrap();
        assert_eq!((usage.transaction, usage.index_bytes), (Some(10), 7));
        assert_eq!((usage.committed_bytes, usage.uncommitted_bytes), (100, 30));
    }

    #[test]
    fn a_repository_before_borg_init_is_empty() {
        let (_directory, volume) = Volume::temporary(jiff::Timestamp::now);
        assert_eq!(Usage::of(&volume).unwrap(), Usage::default());
    }
}
