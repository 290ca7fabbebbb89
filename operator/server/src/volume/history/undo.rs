//! What the undo window keeps of each compaction, so that a rollback can cross it.
//!
//! Before a compaction, every segment gets a hard link in a directory that is named after the last transaction.
//! Afterwards, only the links of the segments that borg has removed stay. The repository as of an earlier transaction
//! is therefore what it has now, together with what every compaction since then has removed.

use std::{
    collections::BTreeMap,
    fs, io,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::Result;
use borg_contract::{upkeep::outcome::Transaction, values::period::after};
use borg_storage::format::{
    disk,
    disk::{modified, unless_missing},
    listing, segments,
};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{
    History, older,
    record::{Point, Segment},
};
use crate::volume::{layout, record_file};

const RECORD: &str = "record.json";
const POINTS: &str = "points.json";
/// How long the files stay if their record is damaged and there is no window to go by.
const WITHOUT_RECORD: Duration = Duration::from_hours(30 * 24);

/// What one compaction has removed.
pub struct Removed {
    transaction: u64,
    path: PathBuf,
    record: Record,
}

#[derive(Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
struct Record {
    compacted_at: Timestamp,
    until: Option<Timestamp>,
    /// `None` until the compaction has ended, and the links of the segments that stay are gone.
    bytes: Option<u64>,
    /// Whether a verify has found that one of the segments is damaged or missing.
    #[serde(default)]
    is_damaged: bool,
}

#[derive(Default, Deserialize, Serialize)]
struct Points {
    points: Vec<Point>,
}

impl Removed {
    /// Oldest first.
    pub fn all(repository: &Path) -> io::Result<Vec<Self>> {
        let mut all = Vec::new();
        for found in segments::numbered(&directory(repository), "")? {
            let lost =
                || Record { compacted_at: modified(&found.metadata), until: None, bytes: None, is_damaged: false };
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
    pub fn note_damage(mut self) -> io::Result<()> {
        let stored = record_file::read::<Record>(&self.path.join(RECORD))?;
        let is_same = stored.is_some_and(|stored| stored.compacted_at == self.record.compacted_at);
        self.record.is_damaged = true;
        if is_same && self.until(None) > Timestamp::now() {
            record_file::write(&self.path.join(RECORD), &self.record)
        } else {
            Ok(())
        }
    }

    fn points(&self) -> io::Result<Vec<Point>> {
        Ok(record_file::read::<Points>(&self.path.join(POINTS))?.unwrap_or_default().points)
    }

    /// The record goes last, so that whatever a crash leaves behind still expires.
    fn erase(&self) -> io::Result<()> {
        unless_missing(fs::remove_dir_all(self.path.join("data")))?;
        fs::remove_dir_all(&self.path)
    }
}

fn directory(repository: &Path) -> PathBuf {
    layout::own(repository, "undo")
}

pub fn bytes(repository: &Path) -> io::Result<u64> {
    Ok(Removed::all(repository)?.iter().filter_map(|removed| removed.record.bytes).sum())
}

/// When the last of it is erased.
pub fn until(repository: &Path, window: Option<Duration>) -> io::Result<Option<Timestamp>> {
    Ok(Removed::all(repository)?.iter().map(|removed| removed.until(window)).max())
}

/// Fails unless a file beside the repository can get a hard link where the segments would.
pub fn try_hard_link(repository: &Path) -> io::Result<()> {
    let (original, link) = (layout::volume_lock(repository), directory(repository).join("probe"));
    disk::create_directory(&directory(repository))?;
    unless_missing(fs::remove_file(&link))?;
    fs::hard_link(original, &link).and_then(|()| fs::remove_file(&link))
}

/// Keeps the repository as it is now. No client may be connected from now until [`settle`].
pub fn keep(repository: &Path, history: &History, window: Duration) -> io::Result<()> {
    let Some(last) = listing::committed(repository)?.pop() else { return Ok(()) };
    let (path, now) = (directory(repository).join(last.number.to_string()), Timestamp::now());
    record_file::write(
        &path.join(RECORD),
        &Record { compacted_at: now, until: Some(after(now, window)), bytes: None, is_damaged: false },
    )?;
    record_file::write(&path.join(POINTS), &Points { points: older::all_points(repository, history)? })?;
    // They are listed again, so that the list and the points are not in memory together.
    for segment in listing::committed(repository)? {
        let link = segment.path_in(&path);
        disk::create_directory(link.parent().unwrap_or(&path))?;
        unless_missing(fs::remove_file(&link))?;
        fs::hard_link(segment.path_in(repository), link)?;
    }
    let folders = segments::numbered(&path.join("data"), "")?.into_iter().map(|folder| folder.path);
    folders
        .chain([path.join("data"), path.clone(), directory(repository)])
        .try_for_each(|path| disk::sync_directory(&path))
}

/// Drops the links that a compaction, finished or not, has turned out not to need.
pub fn settle(repository: &Path) -> io::Result<()> {
    for mut removed in Removed::all(repository)?.into_iter().filter(|removed| !removed.is_settled()) {
        let (live, mut bytes) = (listing::all(repository)?, 0);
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

/// Erases oldest first, because the points of each compaction need what the later ones have removed.
pub fn erase_while(repository: &Path, is_due: impl Fn(&Removed) -> bool) -> io::Result<()> {
    Removed::all(repository)?.iter().take_while(|removed| is_due(removed)).try_for_each(Removed::erase)
}

pub(super) fn set_aside(repository: &Path, aside: &Path) -> io::Result<()> {
    if Removed::all(repository)?.is_empty() {
        Ok(())
    } else {
        disk::move_file(&directory(repository), &aside.join("undo"))
    }
}

/// The segments that the repository has, and those that compactions have removed since `transaction`.
pub(super) fn segments_as_of(repository: &Path, transaction: u64) -> io::Result<Vec<Segment>> {
    let mut all = Vec::new();
    let since = Removed::all(repository)?.into_iter().filter(|removed| removed.transaction >= transaction);
    for place in since.map(|removed| removed.path).chain([repository.to_owned()]).rev() {
        all.extend(listing::all(&place)?.iter().map(Segment::from));
    }
    // The sort is stable, so a number keeps the repository's own segment, or else that of the newest compaction.
    all.sort_by_key(|segment| segment.number);
    all.dedup_by_key(|segment| segment.number);
    Ok(all)
}

/// The kept segments that a rollback to `transaction` would give back.
pub fn needed_for(repository: &Path, transaction: u64) -> io::Result<Vec<(u64, PathBuf)>> {
    let mut needed = Vec::new();
    for removed in Removed::all(repository)?.iter().filter(|removed| removed.transaction >= transaction) {
        let earlier = listing::all(&removed.path)?.into_iter().filter(|segment| segment.number <= transaction);
        needed.extend(earlier.map(|segment| (segment.number, segment.path_in(&removed.path))));
    }
    Ok(needed)
}

/// Every transaction that the repository can be rolled back to, oldest first.
pub fn transactions(repository: &Path, history: &History) -> io::Result<Vec<Transaction>> {
    let mut by_number = BTreeMap::new();
    for removed in Removed::all(repository)? {
        let segments = segments_as_of(repository, removed.transaction)?;
        let whole = removed.points()?.into_iter().filter(|point| point.is_whole_in(&segments));
        by_number.extend(whole.map(|point| (point.transaction, history.describe(&point))));
    }
    by_number.extend(
        older::all_points(repository, history)?.iter().map(|point| (point.transaction, history.describe(point))),
    );
    Ok(by_number.into_values().collect())
}

/// [`History::request_rollback`], also to a transaction from before a compaction.
pub fn request_rollback(repository: &Path, history: &mut History, transaction: u64) -> Result<bool> {
    let mut whole = History { points: older::all_points(repository, history)?, older_points: None, ..history.clone() };
    let has_target = |points: &[Point]| points.iter().any(|point| point.transaction == transaction);
    for removed in Removed::all(repository)?.iter().rev() {
        let earlier = removed.points()?;
        if !has_target(&whole.points) && has_target(&earlier) {
            whole.points.splice(..0, earlier);
        }
    }
    let is_needed = whole.request_rollback(transaction, Timestamp::now())?;
    if is_needed {
        *history = whole;
    }
    Ok(is_needed)
}

/// Undoes every compaction since `transaction`, and moves the later segments to `aside`. This can be repeated.
pub(super) fn give_back(repository: &Path, transaction: u64, aside: &Path) -> io::Result<()> {
    for removed in Removed::all(repository)?.iter().filter(|removed| removed.transaction >= transaction) {
        for segment in listing::all(&removed.path)? {
            let place = if segment.number <= transaction { repository } else { aside };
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
    use borg_storage::format::segments::{COMMIT, MAGIC};

    use super::{super::record::whole_second, *};

    const HOUR: Duration = Duration::from_hours(1);

    /// Commits the segments from `first` to `last`, and returns a history whose only point is that commit.
    fn commit(repository: &Path, first: u64, last: u64) -> History {
        let path = |number| repository.join(format!("data/0/{number}"));
        (first..last).for_each(|number| disk::replace(&path(number), &[0; 100]).unwrap());
        disk::replace(&path(last), &[&MAGIC[..], &COMMIT].concat()).unwrap();
        let (time, count) = (whole_second(modified(&path(last).metadata().unwrap())), numbers(repository).len());
        let point = serde_json::json!({"transaction": last, "time": time, "keys": [], "segments": count, "repokey": "", "appendOnly": false});
        History { points: vec![serde_json::from_value(point).unwrap()], ..History::default() }
    }

    fn compact(repository: &Path, history: &History, removes: &[u64], commits: u64) -> History {
        keep(repository, history, HOUR).unwrap();
        removes.iter().for_each(|number| fs::remove_file(repository.join(format!("data/0/{number}"))).unwrap());
        commit(repository, commits - 1, commits)
    }

    fn numbers(place: &Path) -> Vec<u64> {
        listing::all(place).unwrap().iter().map(|segment| segment.number).collect()
    }

    #[test]
    fn a_point_lasts_for_as_long_as_every_compaction_since_is_kept() {
        let volume = tempfile::tempdir().unwrap();
        let (repository, aside) = (&volume.path().join("photos"), volume.path().join("aside"));
        let second = compact(repository, &commit(repository, 0, 3), &[0, 3], 5);
        settle(repository).unwrap();
        let third = compact(repository, &second, &[1, 4, 5], 7);
        let offered = || transactions(repository, &third).unwrap().iter().map(|found| found.number).collect::<Vec<_>>();
        assert_eq!((offered(), bytes(repository).unwrap()), (vec![3, 5, 7], 117));
        settle(repository).unwrap();
        assert_eq!((offered(), bytes(repository).unwrap()), (vec![3, 5, 7], 334));

        let needed = directory(repository).join("5/data/0/1");
        fs::rename(&needed, &aside).unwrap();
        assert_eq!(offered(), [7]);
        fs::rename(&aside, &needed).unwrap();
        give_back(repository, 3, &aside).unwrap();
        give_back(repository, 3, &aside).unwrap();
        assert_eq!((numbers(repository), numbers(&aside)), (vec![0, 1, 2, 3, 6, 7], vec![4, 5]));
        assert!(Removed::all(repository).unwrap().is_empty());
    }

    #[test]
    fn a_shorter_window_or_none_ends_nothing_early() {
        let record = Record {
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
