//! The points that a rollback can return to, including those from before a compaction that the undo window has kept.

use std::{collections::BTreeMap, io, path::Path, time::Duration};

use anyhow::{Result, ensure};
use borg_contract::upkeep::outcome::Transaction;
use borg_storage::format::{listing, segments::COMMIT_SEGMENT_BYTES};
use serde::{Deserialize, Serialize};

use super::{History, older, record::Point};
use crate::{
    integrity::{Commit, Extent, Observation, Segment},
    volume::{
        Volume, configs,
        kept::{self, Removed},
        record_file,
    },
};

const POINTS: &str = "points.json";

#[derive(Default, Deserialize, Serialize)]
struct Points {
    points: Vec<Point>,
}

fn points_of(removed: &Removed) -> io::Result<Vec<Point>> {
    Ok(record_file::read::<Points>(&removed.path.join(POINTS))?.unwrap_or_default().points)
}

/// Keeps the repository and its points as they are now, before a compaction.
pub fn keep(volume: &Volume, history: &History, window: Duration, gives_way: bool) -> io::Result<()> {
    let Some(directory) = kept::keep(volume, window, gives_way)? else { return Ok(()) };
    record_file::write(&directory.join(POINTS), &Points { points: older::all_points(volume, history)? })
}

/// The segments that the repository has, and those that compactions have removed since `transaction`.
fn segments_as_of(volume: &Volume, transaction: u64) -> io::Result<Vec<Segment>> {
    let mut all = Vec::new();
    let since = Removed::all(volume)?.into_iter().filter(|removed| removed.transaction >= transaction);
    for place in since.map(|removed| removed.path).chain([volume.repository.clone()]).rev() {
        add_segments(&mut all, &place)?;
    }
    Ok(all)
}

/// The sort is stable, so a number keeps the repository's own segment, or else that of the newest compaction.
fn add_segments(all: &mut Vec<Segment>, place: &Path) -> io::Result<()> {
    all.extend(listing::all(place)?.iter().map(Segment::from));
    all.sort_by_key(|segment| segment.number);
    all.dedup_by_key(|segment| segment.number);
    Ok(())
}

/// Every transaction that the repository can be rolled back to, oldest first.
pub fn transactions(volume: &Volume, history: &History) -> io::Result<Vec<Transaction>> {
    let (mut by_number, mut segments) =
        (BTreeMap::new(), Vec::from_iter(listing::all(&volume.repository)?.iter().map(Segment::from)));
    for removed in Removed::all(volume)?.iter().rev() {
        add_segments(&mut segments, &removed.path)?;
        for point in points_of(removed)?.into_iter().filter(|point| point.is_whole_in(&segments)) {
            by_number.entry(point.transaction).or_insert_with(|| history.describe(&point));
        }
    }
    by_number
        .extend(older::all_points(volume, history)?.iter().map(|point| (point.transaction, history.describe(point))));
    Ok(by_number.into_values().collect())
}

/// Call this in a change, which then carries it out. Returns false if the repository is at that point already.
pub fn request_rollback(volume: &Volume, history: &mut History, transaction: u64) -> Result<bool> {
    let mut whole = History { points: older::all_points(volume, history)?, older_points: None, ..history.clone() };
    let has_target = |points: &[Point]| points.iter().any(|point| point.transaction == transaction);
    for removed in Removed::all(volume)?.iter().rev() {
        let earlier = points_of(removed)?;
        if !has_target(&whole.points) && has_target(&earlier) {
            whole.points.splice(..0, earlier);
        }
    }
    if !whole.request_rollback(transaction, volume.now())? {
        return Ok(false);
    }
    let Some(rollback) = whole.rollback.clone() else { return Ok(false) };
    let (to, segments) = (&rollback.to, segments_as_of(volume, transaction)?);
    // What is left of a commit that was cut short and given up passes every checksum.
    let has_commit = segments.iter().any(|found| found.number == transaction && found.bytes >= COMMIT_SEGMENT_BYTES);
    ensure!(
        has_commit && to.is_whole_in(&segments),
        "cannot roll back, because segments of transaction {transaction} are missing"
    );
    ensure!(
        configs::find(volume, &to.repokey)?.is_some(),
        "cannot roll back, because the server's copy of that transaction's repokey is missing"
    );
    if rollback.has_undone_commits {
        let extent = Extent::up_to(&segments, transaction);
        let is_as_recorded =
            to.bytes.map_or(!whole.integrity.has_shrunk(), |bytes| bytes == extent.bytes.unsigned_abs());
        let to = Commit { number: transaction, time: to.act.time, extent, manifest: None };
        whole.observe(&Observation::RolledBack { to, is_as_recorded }, volume.now());
    }
    *history = whole;
    Ok(true)
}

#[cfg(test)]
mod tests {
    use std::{fs, path::Path};

    use borg_contract::values::period::whole_second;
    use borg_storage::format::{
        disk::{self, modified},
        segments::{COMMIT, MAGIC},
    };
    use jiff::Timestamp;

    use super::{
        kept::{give_back, settle},
        *,
    };
    use crate::volume::undo_data::UndoData;

    const HOUR: Duration = Duration::from_hours(1);

    /// Commits the segments from `first` to `last`, and returns a history whose only point is that commit.
    fn commit(volume: &Volume, first: u64, last: u64) -> History {
        let path = |number| volume.repository.join(format!("data/0/{number}"));
        (first..last).for_each(|number| disk::replace(&path(number), &[0; 100]).unwrap());
        disk::replace(&path(last), &[&MAGIC[..], &COMMIT].concat()).unwrap();
        let (time, count) =
            (whole_second(modified(&path(last).metadata().unwrap())), numbers(&volume.repository).len());
        let point = serde_json::json!({"transaction": last, "time": time, "keys": [], "segments": count, "repokey": "", "appendOnly": false});
        History { points: vec![serde_json::from_value(point).unwrap()], ..History::default() }
    }

    fn compact(volume: &Volume, history: &History, removes: &[u64], commits: u64) -> History {
        keep(volume, history, HOUR, false).unwrap();
        removes.iter().for_each(|number| fs::remove_file(volume.repository.join(format!("data/0/{number}"))).unwrap());
        commit(volume, commits - 1, commits)
    }

    fn numbers(place: &Path) -> Vec<u64> {
        listing::all(place).unwrap().iter().map(|segment| segment.number).collect()
    }

    #[test]
    fn a_point_lasts_for_as_long_as_every_compaction_since_is_kept() {
        let (_directory, volume) = Volume::temporary(Timestamp::now);
        let (volume, aside) = (&volume, volume.root().join("aside"));
        let second = compact(volume, &commit(volume, 0, 3), &[0, 3], 5);
        settle(volume).unwrap();
        let third = compact(volume, &second, &[1, 4, 5], 7);
        let offered = || transactions(volume, &third).unwrap().iter().map(|found| found.number).collect::<Vec<_>>();
        assert_eq!((offered(), UndoData::of(volume).unwrap().bytes().unwrap()), (vec![3, 5, 7], 117));
        settle(volume).unwrap();
        assert_eq!((offered(), UndoData::of(volume).unwrap().bytes().unwrap()), (vec![3, 5, 7], 334));

        let needed = volume.own("undo/5/data/0/1");
        fs::rename(&needed, &aside).unwrap();
        assert_eq!(offered(), [7]);
        fs::rename(&aside, &needed).unwrap();
        give_back(volume, 3, &aside).unwrap();
        give_back(volume, 3, &aside).unwrap();
        assert_eq!((numbers(&volume.repository), numbers(&aside)), (vec![0, 1, 2, 3, 6, 7], vec![4, 5]));
        assert!(Removed::all(volume).unwrap().is_empty());
    }
}
