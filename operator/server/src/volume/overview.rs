//! Lists a large repository in about the time of a small one.
//!
//! Borg only adds segments, until it compacts. So the older segments are summed up once, and the sum holds for as long
//! as their directories keep their times. A file that is cut short changes no directory, and shows at the next recount.

use std::{
    collections::BTreeMap,
    fs, io,
    path::{Path, PathBuf},
    time::Duration,
};

use borg_contract::values::period::after;
use borg_storage::format::{
    disk::{modified, unless_missing},
    listing::{self, SegmentFile, Tally},
    segments,
};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::Volume;

/// With fewer segments, each listing looks at all of them.
const LARGE: usize = 1000;
/// Each listing looks at this many of the newest segments, or at up to twice as many.
const NEWEST: usize = 32;
const RECOUNT: Duration = Duration::from_mins(10);
/// A directory's time is coarse, so it can hide a change that comes soon after another.
const SETTLING: Duration = Duration::from_secs(2);

/// The segments with a number below `end`.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
pub struct Summary {
    pub end: u64,
    pub tally: Tally,
    directories: BTreeMap<u64, Directory>,
    counted_at: Timestamp,
}

#[derive(Clone, Copy, Debug, Default, Deserialize, PartialEq, Serialize)]
struct Directory {
    /// How many of the summed segments it has.
    count: usize,
    /// `None` if it may have other segments too.
    modified: Option<Timestamp>,
}

pub struct Overview {
    pub earlier: Summary,
    /// All other segments, in order.
    pub files: Vec<SegmentFile>,
    pub last_commit: Option<u64>,
    /// The times that the directories had before they were read, where those can be relied on.
    settled: BTreeMap<u64, Timestamp>,
}

impl AsRef<[SegmentFile]> for Overview {
    fn as_ref(&self) -> &[SegmentFile] {
        &self.files
    }
}

impl Overview {
    pub fn of(volume: &Volume) -> io::Result<Self> {
        Self::since(&volume.repository, remembered(volume), volume.now())
    }

    /// Looks at every segment, unless `summary` still holds.
    pub fn since(repository: &Path, summary: Option<Summary>, now: Timestamp) -> io::Result<Self> {
        match listing::with_last_commit(repository, || list(repository, summary.as_ref(), now))? {
            (overview, None) if overview.earlier.tally.count > 0 => Self::since(repository, None, now),
            (overview, last_commit) => Ok(Self { last_commit, ..overview }),
        }
    }

    /// The committed segments among [`Self::files`].
    pub fn committed(&self) -> &[SegmentFile] {
        self.files.split_at(self.files.partition_point(|file| Some(file.number) <= self.last_commit)).0
    }

    /// Lets the next listings leave out all but the newest segments.
    pub fn remember(&self, volume: &Volume) -> io::Result<()> {
        match self.summary() {
            Some(summary) if summary == self.earlier => Ok(()),
            Some(summary) => {
                let draft = path(volume).with_extension("draft");
                fs::write(&draft, serde_json::to_vec(&summary)?).and_then(|()| fs::rename(draft, path(volume)))
            }
            None => forget(volume),
        }
    }

    fn summary(&self) -> Option<Summary> {
        let (mut summary, committed) = (self.earlier.clone(), self.committed().len());
        let (older, newest) = self.files.split_at(if committed > 2 * NEWEST { committed - NEWEST } else { 0 });
        summary.tally = summary.tally.plus(older);
        for file in older {
            summary.directories.entry(file.directory).or_default().count += 1;
            summary.end = file.number + 1;
        }
        for (number, directory) in &mut summary.directories {
            let is_summed_up = newest.iter().all(|file| file.directory != *number);
            directory.modified = if is_summed_up { self.settled.get(number).copied() } else { None };
        }
        (summary.tally.count >= LARGE).then_some(summary)
    }
}

fn list(repository: &Path, summary: Option<&Summary>, now: Timestamp) -> io::Result<Overview> {
    let (mut files, mut settled, mut summed) = (Vec::new(), BTreeMap::new(), 0);
    let earlier = summary.cloned().unwrap_or(Summary { counted_at: now, ..Summary::default() });
    for directory in segments::numbered(&repository.join("data"), "")? {
        let (time, known) = (modified(&directory.metadata), earlier.directories.get(&directory.number).copied());
        settled.extend((after(time, SETTLING) < now).then_some((directory.number, time)));
        summed += match known.unwrap_or_default() {
            Directory { count, modified: Some(known) } if known == time => count,
            Directory { modified: Some(_), .. } => return list(repository, None, now),
            Directory { modified: None, .. } => listing::add_directory(&directory, earlier.end, &mut files)?,
        };
    }
    if summed != earlier.tally.count {
        return list(repository, None, now);
    }
    files.sort_unstable_by_key(|file| file.number);
    Ok(Overview { earlier, files, last_commit: None, settled })
}

pub fn remembered(volume: &Volume) -> Option<Summary> {
    serde_json::from_slice(&fs::read(path(volume)).ok()?).ok()
}

/// Makes the next listing look at every segment.
pub fn forget(volume: &Volume) -> io::Result<()> {
    unless_missing(fs::remove_file(path(volume))).map(drop)
}

pub fn recount_due(volume: &Volume) -> Option<Timestamp> {
    remembered(volume).map(|summary| after(summary.counted_at, RECOUNT))
}

fn path(volume: &Volume) -> PathBuf {
    volume.runtime("segment-summary")
}

#[cfg(test)]
mod tests {
    use std::{fs::File, time::SystemTime};

    use borg_storage::format::segments::{COMMIT, MAGIC};

    use super::*;

    fn commit(repository: &Path, numbers: std::ops::Range<u64>) {
        for number in numbers {
            let directory = repository.join(format!("data/{}", number / 500));
            fs::create_dir_all(&directory).unwrap();
            fs::write(directory.join(number.to_string()), [&MAGIC[..], &COMMIT].concat()).unwrap();
        }
    }

    #[test]
    fn a_summary_gives_the_sums_of_a_whole_listing_and_ends_when_a_segment_is_removed() {
        let volume = tempfile::tempdir().unwrap();
        let repository = volume.path();
        let look = |summary: &Option<Summary>| {
            let overview = Overview::since(repository, summary.clone(), Timestamp::now()).unwrap();
            let whole = Tally::default().plus(&listing::all(repository).unwrap());
            assert_eq!(overview.earlier.tally.plus(&overview.files), whole);
            (overview.files.len(), overview.summary())
        };
        commit(repository, 0..900);
        assert_eq!(look(&None), (900, None));
        commit(repository, 900..1490);
        // The second directory stays too recent to go by its time.
        File::open(repository.join("data/0")).unwrap().set_modified(SystemTime::UNIX_EPOCH).unwrap();
        let (_, first) = look(&None);
        assert_eq!(look(&first).0, NEWEST);
        commit(repository, 1490..1600);
        let (listed, second) = look(&first);
        assert_eq!((listed, look(&second).0), (NEWEST + 110, NEWEST));

        for name in ["data/1/700", "data/3/1510", "data/2", "data/0/7"] {
            let (segment, aside) = (repository.join(name), repository.join("aside"));
            fs::rename(&segment, &aside).unwrap();
            assert!(look(&second).0 >= 1100, "{name}");
            fs::rename(&aside, &segment).unwrap();
        }
    }
}
