//! What the undo window keeps of each compaction, so that a rollback can cross it.
//!
//! Before a compaction, every segment gets a hard link in a directory that is named after the last transaction.
//! Afterwards, only the links of the segments that borg has removed stay. The repository as of an earlier transaction
//! is therefore what it has now, together with what every compaction since then has removed.

use std::{
    fs, io,
    path::{Path, PathBuf},
    time::Duration,
};

use borg_contract::values::period::after;
use borg_storage::format::{
    disk::{self, modified, unless_missing},
    listing,
    listing::SegmentFile,
    segments,
};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Volume, record_file};

const RECORD: &str = "record.json";

/// How long the files stay if their record is damaged and there is no window to go by.
const WITHOUT_RECORD: Duration = Duration::from_hours(30 * 24);

/// What one compaction has removed.
pub struct Removed {
    pub transaction: u64,
    pub path: PathBuf,
    record: Record,
}

#[derive(Default, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
struct Record {
    compacted_at: Timestamp,
    until: Option<Timestamp>,
    /// `None` until the compaction has ended, and the links of the segments that stay are gone.
    bytes: Option<u64>,
    /// Whether a verify has found that one of the segments is damaged or missing.
    #[serde(default)]
    is_damaged: bool,
    /// Whether the default window has kept it, and so has not promised it.
    #[serde(default)]
    gives_way: bool,
}

impl Removed {
    /// Oldest first.
    pub fn all(volume: &Volume) -> io::Result<Vec<Self>> {
        let mut all = Vec::new();
        for found in segments::numbered(&directory(volume), "")? {
            let lost = || Record { compacted_at: modified(&found.metadata), ..Record::default() };
            let record = record_file::read(&found.path.join(RECORD))?.unwrap_or_else(lost);
            all.push(Self { transaction: found.number, path: found.path, record });
        }
        all.sort_by_key(|removed| removed.transaction);
        Ok(all)
    }

    /// A longer window applies at once. A shorter one does not take back what was promised.
    pub fn until(&self, window: Option<Duration>) -> Timestamp {
        let by_window = window.map(|window| after(self.record.compacted_at, window));
        self.record.until.max(by_window).unwrap_or(after(self.record.compacted_at, WITHOUT_RECORD))
    }

    pub fn is_settled(&self) -> bool {
        self.record.bytes.is_some()
    }

    pub fn gives_way(&self) -> bool {
        self.record.gives_way
    }

    pub fn bytes(&self) -> u64 {
        self.record.bytes.unwrap_or_default()
    }

    pub fn is_damaged(&self) -> bool {
        self.record.is_damaged
    }

    /// Whether all of its segments are there, and pass `is_intact`.
    pub fn is_whole(&self, mut is_intact: impl FnMut(&Path) -> bool) -> io::Result<bool> {
        let all = listing::all(&self.path)?;
        let has_all = self.record.bytes.is_none_or(|bytes| bytes == all.iter().map(|found| found.bytes).sum::<u64>());
        Ok(has_all && all.iter().all(|segment| is_intact(&segment.path_in(&self.path))))
    }

    /// Does nothing if it has been erased meanwhile, or is about to be.
    pub fn note_damage(mut self, volume: &Volume) -> io::Result<()> {
        let stored = record_file::read::<Record>(&self.path.join(RECORD))?;
        let is_same = stored.is_some_and(|stored| stored.compacted_at == self.record.compacted_at);
        self.record.is_damaged = true;
        if is_same && self.until(None) > volume.now() {
            record_file::write(&self.path.join(RECORD), &self.record)
        } else {
            Ok(())
        }
    }

    /// The record goes last, so that whatever a crash leaves behind still expires.
    pub fn erase(&self) -> io::Result<()> {
        unless_missing(fs::remove_dir_all(self.path.join("data")))?;
        fs::remove_dir_all(&self.path)
    }
}

pub fn directory(volume: &Volume) -> PathBuf {
    volume.own("undo")
}

/// Fails unless a file beside the repository can get a hard link where the segments would.
pub fn try_hard_link(volume: &Volume) -> io::Result<()> {
    let (original, link) = (volume.lock_file(), directory(volume).join("probe"));
    disk::create_directory(&directory(volume))?;
    unless_missing(fs::remove_file(&link))?;
    fs::hard_link(original, &link).and_then(|()| fs::remove_file(&link))
}

/// Keeps the repository as it is now, and returns the directory. Nothing but the compaction may write from now until [`settle`].
pub fn keep(volume: &Volume, window: Duration, gives_way: bool) -> io::Result<Option<PathBuf>> {
    let committed = listing::committed(&volume.repository)?;
    let Some(last) = committed.last() else { return Ok(None) };
    let (path, now) = (directory(volume).join(last.number.to_string()), volume.now());
    let record = Record { compacted_at: now, until: Some(after(now, window)), gives_way, ..Record::default() };
    record_file::write(&path.join(RECORD), &record)?;
    link(&committed, &volume.repository, &path)?;
    disk::sync_directory(&directory(volume))?;
    Ok(Some(path))
}

/// Gives each of the `segments` of `repository` a second name in `place`.
pub fn link(segments: &[SegmentFile], repository: &Path, place: &Path) -> io::Result<()> {
    for segment in segments {
        let link = segment.path_in(place);
        disk::create_directory(link.parent().unwrap_or(place))?;
        unless_missing(fs::remove_file(&link))?;
        fs::hard_link(segment.path_in(repository), link)?;
    }
    let folders = segments::numbered(&place.join("data"), "")?.into_iter().map(|folder| folder.path);
    folders.chain([place.join("data"), place.to_owned()]).try_for_each(|path| disk::sync_directory(&path))
}

/// Drops the links that a compaction, finished or not, has turned out not to need.
pub fn settle(volume: &Volume) -> io::Result<()> {
    for mut removed in Removed::all(volume)?.into_iter().filter(|removed| !removed.is_settled()) {
        let (live, mut bytes) = (listing::all(&volume.repository)?, 0);
        for link in listing::all(&removed.path)? {
            match listing::size_among(&live, link.number) {
                Some(_) => fs::remove_file(link.path_in(&removed.path))?,
                None => bytes += link.bytes,
            }
        }
        removed.record.bytes = Some(bytes);
        if bytes == 0 { removed.erase() } else { record_file::write(&removed.path.join(RECORD), &removed.record) }?;
    }
    Ok(())
}

pub fn set_aside(volume: &Volume, aside: &Path) -> io::Result<()> {
    if Removed::all(volume)?.is_empty() { Ok(()) } else { disk::move_file(&directory(volume), &aside.join("undo")) }
}

/// The kept segments that a rollback to `transaction` would give back.
pub fn needed_for(volume: &Volume, transaction: u64) -> io::Result<Vec<(u64, PathBuf)>> {
    let mut needed = Vec::new();
    for removed in Removed::all(volume)?.iter().filter(|removed| removed.transaction >= transaction) {
        let earlier = listing::all(&removed.path)?.into_iter().filter(|segment| segment.number <= transaction);
        needed.extend(earlier.map(|segment| (segment.number, segment.path_in(&removed.path))));
    }
    Ok(needed)
}

/// Undoes every compaction since `transaction`, and moves the later segments to `aside`. This can be repeated.
pub fn give_back(volume: &Volume, transaction: u64, aside: &Path) -> io::Result<()> {
    for removed in Removed::all(volume)?.iter().filter(|removed| removed.transaction >= transaction) {
        for segment in listing::all(&removed.path)? {
            let place = if segment.number <= transaction { &volume.repository } else { aside };
            let destination = segment.path_in(place);
            if !destination.try_exists()? {
                disk::move_file(&segment.path_in(&removed.path), &destination)?;
            }
        }
        removed.erase()?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    const HOUR: Duration = Duration::from_hours(1);

    #[test]
    fn a_shorter_window_or_none_ends_nothing_early() {
        let record = Record {
            gives_way: false,
            compacted_at: Timestamp::UNIX_EPOCH,
            until: Some(after(Timestamp::UNIX_EPOCH, 2 * HOUR)),
            bytes: None,
            is_damaged: false,
        };
        let removed = Removed { transaction: 0, path: PathBuf::new(), record };
        assert_eq!(
            [None, Some(HOUR), Some(3 * HOUR)].map(|window| removed.until(window).as_second() / 3600),
            [2, 2, 3]
        );
    }
}
