//! Keeps `history.json` small. All but its first two and its latest points move to a file that is only appended to, and
//! that is read only to list the points, to roll back and to compact.

use std::{
    fs,
    fs::File,
    io,
    io::{BufRead, BufReader, BufWriter, Read, Seek, SeekFrom, Write},
    os::unix::fs::OpenOptionsExt,
    path::PathBuf,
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
use serde::{Deserialize, Serialize};

use super::{History, file::is_lasting, record::Point};
use crate::{integrity::Segment, volume::Volume};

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
    fn path(self, volume: &Volume) -> PathBuf {
        directory(volume).join(format!("{}.jsonl", self.id))
    }

    fn append(self, volume: &Volume, points: &[Point]) -> io::Result<Self> {
        disk::create_directory(&directory(volume))?;
        let file = File::options().write(true).create(true).truncate(false).mode(0o600).open(self.path(volume))?;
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
        disk::sync_directory(&directory(volume))?;
        Ok(Self { bytes, count: self.count + points.len(), ..self })
    }

    /// Damage costs only the points that it has hit.
    fn read(self, volume: &Volume) -> io::Result<Vec<Point>> {
        let mut points = Vec::new();
        let mut read = || -> io::Result<()> {
            for line in BufReader::new(File::open(self.path(volume))?.take(self.bytes)).split(b'\n') {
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
    pub fn pack(self, volume: &Volume) -> Option<String> {
        let (file, mut packed) = (File::open(self.path(volume)).ok()?, Vec::new());
        GzEncoder::new(file.take(self.bytes), Compression::fast()).read_to_end(&mut packed).ok()?;
        Some(BASE64_STANDARD.encode(packed))
    }

    pub fn unpack(self, volume: &Volume, packed: &str) -> io::Result<()> {
        let packed = BASE64_STANDARD.decode(packed).map_err(io::Error::other)?;
        disk::create_directory(&directory(volume))?;
        let mut file = disk::create_file(&self.path(volume))?;
        io::copy(&mut GzDecoder::new(packed.as_slice()).take(self.bytes.min(MAX_UNPACKED_BYTES)), &mut file)?;
        disk::sync_file(&file).and_then(|()| disk::sync_directory(&directory(volume)))
    }
}

/// Returns whether it has moved any. On a full disk, they stay where they are.
pub(super) fn move_out(volume: &Volume, history: &mut History) -> bool {
    // The target of a rollback must be among the latest, which stay.
    history.forget_undone_points();
    let count = history.points.len();
    if count <= FIRST + 2 * LATEST {
        return false;
    }
    let new = OlderPoints { id: volume.now().as_microsecond().unsigned_abs(), bytes: HEADER.len() as u64, count: 0 };
    let leaving = history.points.get(FIRST..count - LATEST).unwrap_or_default();
    let Ok(older) = history.older_points.unwrap_or(new).append(volume, leaving) else { return false };
    history.older_points = Some(older);
    history.drop_points(FIRST..count - LATEST);
    true
}

/// Every point, oldest first. Nothing has kept the older ones up to date, so those that are not whole are left out.
pub(super) fn all_points(volume: &Volume, history: &History) -> io::Result<Vec<Point>> {
    let Some(older) = history.older_points else { return Ok(history.points.clone()) };
    let segments: Vec<Segment> = listing::all(&volume.repository)?.iter().map(Segment::from).collect();
    let mut points = older.read(volume)?;
    points.retain(|point| point.is_whole_in(&segments));
    points.extend(history.points.iter().cloned());
    points.sort_unstable_by_key(|point| point.transaction);
    points.dedup_by_key(|point| point.transaction);
    Ok(points)
}

impl History {
    /// How many of the older points cannot be read.
    pub fn unreadable_points(&self, volume: &Volume) -> io::Result<usize> {
        self.older_points.map_or(Ok(0), |older| Ok(older.count.saturating_sub(older.read(volume)?.len())))
    }
}

/// Call this only once `history` is stored.
pub(super) fn remove_unused(volume: &Volume, history: &History) -> io::Result<()> {
    let used = history.older_points.map(|older| older.path(volume));
    let files = disk::entries(&directory(volume))?.into_iter().map(|entry| entry.path());
    files.filter(|path| Some(path) != used.as_ref()).try_for_each(fs::remove_file)
}

fn directory(volume: &Volume) -> PathBuf {
    volume.own("points")
}

#[cfg(test)]
mod tests {
    use borg_contract::values::period::whole_second;
    use jiff::Timestamp;
    use serde_json::json;

    use super::*;

    #[test]
    fn points_that_have_moved_out_are_offered_while_they_are_whole_also_after_a_crash() {
        let (_directory, volume) = Volume::temporary(Timestamp::now);
        let (volume, mut history) = (&volume, History::default());
        let segment = |number| volume.repository.join(format!("data/0/{number}"));
        disk::create_directory(&volume.repository.join("data/0")).unwrap();
        for number in 0..200 {
            fs::write(segment(number), [0; 17]).unwrap();
            let time = whole_second(disk::modified(&segment(number).metadata().unwrap()));
            let point = json!({"transaction": number, "time": time, "keys": [], "segments": number + 1, "repokey": "", "appendOnly": number == 5});
            history.points.push(serde_json::from_value(point).unwrap());
            // The server dies before it has stored this history.
            move_out(volume, &mut history.clone());
            move_out(volume, &mut history);
            assert!(history.points.len() <= FIRST + 2 * LATEST);
        }
        remove_unused(volume, &history).unwrap();
        assert_eq!(disk::entries(&directory(volume)).unwrap().len(), 1);
        let offered = || all_points(volume, &history).unwrap().into_iter().map(|point| point.transaction);
        assert!(offered().eq(0..200) && history.has_append_only_commits());

        let older = history.older_points.unwrap();
        let (packed, unreadable) = (older.pack(volume).unwrap(), || history.unreadable_points(volume).unwrap());
        File::options().write(true).open(older.path(volume)).unwrap().set_len(older.bytes - 1).unwrap();
        assert_eq!((offered().count(), unreadable()), (199, 1));
        fs::remove_file(older.path(volume)).unwrap();
        fs::create_dir(older.path(volume)).unwrap();
        assert_eq!(offered().count() + unreadable(), 200);
        fs::remove_dir(older.path(volume)).unwrap();
        older.unpack(volume, &packed).unwrap();
        assert_eq!(unreadable(), 0);
        fs::remove_file(segment(100)).unwrap();
        assert!(offered().filter(|number| *number < 130).eq(0..100));

        crate::volume::configs::keep(volume, "key", "").unwrap();
        assert!(super::super::undo::request_rollback(volume, &mut history, 90).unwrap());
        assert!(move_out(volume, &mut history) && history.is_rolling_back());
        assert_eq!((history.points.len(), history.last_transaction()), (FIRST + LATEST, Some(90)));
        assert!(all_points(volume, &history).unwrap().iter().map(|point| point.transaction).eq(0..=90));
    }
}
