//! Keeps `history.json` small. All but its first two and its latest points move to a file that is only appended to, and
//! that is read only to list the points, to roll back and to compact.

use std::{
    fs::{self, File},
    io::{self, BufRead, BufReader, BufWriter, Read, Seek, SeekFrom, Write},
    os::unix::fs::OpenOptionsExt,
    path::{Path, PathBuf},
};

use base64::{Engine, prelude::BASE64_STANDARD};
use borg_storage::format::{
    disk::{self, unless_missing},
    listing,
};
use flate2::{
    Compression,
    read::{GzDecoder, GzEncoder},
};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{
    History,
    file::is_lasting,
    record::{Point, Segment},
};
use crate::volume::layout;

const HEADER: &[u8] = br#"{"version":1}"#;
/// The first is usually a compaction, and the second tells since when the next one has had something to do.
const FIRST: usize = 2;
/// At least this many stay, and at most twice as many.
const LATEST: usize = 32;
/// Enough for a million points. Whoever can write to a bucket can have written a checkpoint.
const MAX_UNPACKED_BYTES: u64 = 256 << 20;

/// Names the file. Whatever comes after `bytes` was left by a crash.
#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
pub(super) struct OlderPoints {
    id: u64,
    bytes: u64,
    count: usize,
}

impl OlderPoints {
    fn path(self, repository: &Path) -> PathBuf {
        directory(repository).join(format!("{}.jsonl", self.id))
    }

    fn append(self, repository: &Path, points: &[Point]) -> io::Result<Self> {
        disk::create_directory(&directory(repository))?;
        let file = File::options().write(true).create(true).truncate(false).mode(0o600).open(self.path(repository))?;
        let mut output = BufWriter::new(&file);
        output.write_all(HEADER)?;
        output.seek(SeekFrom::Start(self.bytes))?;
        for point in points {
            output.write_all(b"\n")?;
            serde_json::to_writer(&mut output, point)?;
        }
        let bytes = output.stream_position()?;
        output.flush()?;
        disk::sync_file(&file)?;
        disk::sync_directory(&directory(repository))?;
        Ok(Self { bytes, count: self.count + points.len(), ..self })
    }

    /// Damage costs only the points that it has hit.
    fn read(self, repository: &Path) -> io::Result<Vec<Point>> {
        let mut points = Vec::new();
        let mut read = || -> io::Result<()> {
            for line in BufReader::new(File::open(self.path(repository))?.take(self.bytes)).split(b'\n') {
                points.extend(serde_json::from_slice::<Point>(&line?).ok());
            }
            Ok(())
        };
        match unless_missing(read()) {
            Err(error) if !is_lasting(&error) => Err(error),
            _ => Ok(points),
        }
    }

    /// The file as a short text, for a checkpoint. `None` if it cannot be read.
    pub fn pack(self, repository: &Path) -> Option<String> {
        let (file, mut packed) = (File::open(self.path(repository)).ok()?, Vec::new());
        GzEncoder::new(file.take(self.bytes), Compression::fast()).read_to_end(&mut packed).ok()?;
        Some(BASE64_STANDARD.encode(packed))
    }

    pub fn unpack(self, repository: &Path, packed: &str) -> io::Result<()> {
        let packed = BASE64_STANDARD.decode(packed).map_err(io::Error::other)?;
        disk::create_directory(&directory(repository))?;
        let mut file = disk::create_file(&self.path(repository))?;
        io::copy(&mut GzDecoder::new(packed.as_slice()).take(self.bytes.min(MAX_UNPACKED_BYTES)), &mut file)?;
        disk::sync_file(&file).and_then(|()| disk::sync_directory(&directory(repository)))
    }
}

/// Returns whether it has moved any. On a full disk, they stay where they are.
pub(super) fn move_out(repository: &Path, history: &mut History) -> bool {
    // The target of a rollback must be among the latest, which stay.
    history.forget_undone_points();
    let count = history.points.len();
    if count <= FIRST + 2 * LATEST {
        return false;
    }
    let new =
        OlderPoints { id: Timestamp::now().as_microsecond().unsigned_abs(), bytes: HEADER.len() as u64, count: 0 };
    let leaving = history.points.get(FIRST..count - LATEST).unwrap_or_default();
    let Ok(older) = history.older_points.unwrap_or(new).append(repository, leaving) else { return false };
    history.older_points = Some(older);
    history.drop_points(FIRST..count - LATEST);
    true
}

/// Every point, oldest first. Nothing has kept the older ones up to date, so those that are not whole are left out.
pub(super) fn all_points(repository: &Path, history: &History) -> io::Result<Vec<Point>> {
    let Some(older) = history.older_points else { return Ok(history.points.clone()) };
    let segments: Vec<Segment> = listing::all(repository)?.iter().map(Segment::from).collect();
    let mut points = older.read(repository)?;
    points.retain(|point| point.is_whole_in(&segments));
    points.extend(history.points.iter().cloned());
    points.sort_unstable_by_key(|point| point.transaction);
    points.dedup_by_key(|point| point.transaction);
    Ok(points)
}

/// How many of the older points cannot be read.
pub fn unreadable_points(repository: &Path, history: &History) -> io::Result<usize> {
    history.older_points.map_or(Ok(0), |older| Ok(older.count.saturating_sub(older.read(repository)?.len())))
}

/// Call this only once `history` is stored.
pub(super) fn remove_unused(repository: &Path, history: &History) -> io::Result<()> {
    let used = history.older_points.map(|older| older.path(repository));
    let files = disk::entries(&directory(repository))?.into_iter().map(|entry| entry.path());
    files.filter(|path| Some(path) != used.as_ref()).try_for_each(fs::remove_file)
}

fn directory(repository: &Path) -> PathBuf {
    layout::own(repository, "points")
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::{super::record::whole_second, *};

    #[test]
    fn points_that_have_moved_out_are_offered_while_they_are_whole_also_after_a_crash() {
        let volume = tempfile::tempdir().unwrap();
        let (repository, mut history) = (&volume.path().join("photos"), History::default());
        let segment = |number| repository.join(format!("data/0/{number}"));
        disk::create_directory(&repository.join("data/0")).unwrap();
        for number in 0..200 {
            fs::write(segment(number), "").unwrap();
            let time = whole_second(disk::modified(&segment(number).metadata().unwrap()));
            let point = json!({"transaction": number, "time": time, "keys": [], "segments": number + 1, "repokey": "", "appendOnly": number == 5});
            history.points.push(serde_json::from_value(point).unwrap());
            // The server dies before it has stored this history.
            move_out(repository, &mut history.clone());
            move_out(repository, &mut history);
            assert!(history.points.len() <= FIRST + 2 * LATEST);
        }
        remove_unused(repository, &history).unwrap();
        assert_eq!(disk::entries(&directory(repository)).unwrap().len(), 1);
        let offered = || all_points(repository, &history).unwrap().into_iter().map(|point| point.transaction);
        assert!(offered().eq(0..200) && history.has_append_only_commits());

        let older = history.older_points.unwrap();
        let (packed, unreadable) =
            (older.pack(repository).unwrap(), || unreadable_points(repository, &history).unwrap());
        File::options().write(true).open(older.path(repository)).unwrap().set_len(older.bytes - 1).unwrap();
        assert_eq!((offered().count(), unreadable()), (199, 1));
        fs::remove_file(older.path(repository)).unwrap();
        fs::create_dir(older.path(repository)).unwrap();
        assert_eq!(offered().count() + unreadable(), 200);
        fs::remove_dir(older.path(repository)).unwrap();
        older.unpack(repository, &packed).unwrap();
        assert_eq!(unreadable(), 0);
        fs::remove_file(segment(100)).unwrap();
        assert!(offered().filter(|number| *number < 130).eq(0..100));

        assert!(super::super::undo::request_rollback(repository, &mut history, 90).unwrap());
        assert!(move_out(repository, &mut history) && history.is_rolling_back());
        assert_eq!((history.points.len(), history.last_transaction()), (FIRST + LATEST, Some(90)));
        assert!(all_points(repository, &history).unwrap().iter().map(|point| point.transaction).eq(0..=90));
    }
}
