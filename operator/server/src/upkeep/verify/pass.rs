//! Reads every segment and checks its CRCs, without borg's lock.
//!
//! A committed segment never changes, but a compaction or a rollback can remove it at any time. So a fault counts only
//! if the file that was read is still in its place afterwards. Missing segments are found by the history's own scan.

use std::{
    fs::{self, File},
    io,
    os::unix::fs::MetadataExt,
    path::Path,
};

use anyhow::{Context, Result};
use borg_contract::upkeep::outcome::Fault;
use borg_storage::format::{
    disk::{modified, unless_missing},
    entries,
    index::NeededSegments,
    listing,
    listing::SegmentFile,
    segments,
};
use rustix::fs::{Advice, fadvise};
use tracing::warn;

use crate::{
    access::sessions,
    history,
    history::{As, History},
    integrity::Observation,
    volume::{
        Volume, borg,
        borg::Lock,
        kept::Removed,
        records::{Record, VerifyFailure, VerifyProgress},
        undo_data,
    },
};

pub struct Pass<'a> {
    volume: &'a Volume,
    pub progress: VerifyProgress,
    pub segments: u64,
    /// The segments that were known to be damaged at the start, and those of them that have turned out to be intact.
    suspects: Vec<u64>,
    cleared: Vec<u64>,
    pub unrecorded: Vec<(u64, Fault)>,
}

impl<'a> Pass<'a> {
    pub fn begin(volume: &'a Volume, earlier: Option<VerifyProgress>) -> Result<Self> {
        let compared = history::change(volume, |history| history.compare(volume).map(|()| history.clone()));
        let history = compared.or_else(|_| history::read(volume, As::Now))?;
        let fresh = VerifyProgress { started_at: volume.now(), next_segment: 0, done_bytes: 0, total_bytes: 0 };
        let (progress, suspects) =
            (earlier.unwrap_or(fresh), history.integrity.damaged_segments().into_keys().collect());
        Ok(Self { volume, progress, segments: 0, suspects, cleared: Vec::new(), unrecorded: Vec::new() })
    }

    /// Calls `rest` after each read, and `report` after each segment. Returns false as soon as `report` does.
    pub fn read_all(
        &mut self,
        rest: &mut dyn FnMut(),
        report: &mut dyn FnMut(&VerifyProgress) -> Result<bool>,
    ) -> Result<bool> {
        // A compaction moves what has not been read yet to new segments.
        let mut has_moved = true;
        while std::mem::take(&mut has_moved) {
            let mut left = listing::committed(&self.volume.repository).context("cannot list the segments")?;
            left.retain(|segment| segment.number >= self.progress.next_segment);
            self.progress.total_bytes = self.progress.done_bytes + left.iter().map(|found| found.bytes).sum::<u64>();
            for segment in &left {
                has_moved |= !self.read(segment, rest)?;
                self.progress.next_segment = segment.number + 1;
                self.progress.done_bytes += segment.bytes;
                if !report(&self.progress)? {
                    return Ok(false);
                }
            }
        }
        Ok(true)
    }

    /// Reads what the undo window keeps from earlier compactions.
    pub fn read_kept(&self, rest: &mut dyn FnMut()) -> Result<()> {
        for removed in Removed::all(self.volume)?.into_iter().filter(Removed::is_settled) {
            if !removed.is_whole(|path| examine(path, rest).is_none())? {
                // A rollback, a backup or `compact --drop-undo` may be taking its files away.
                let gate = sessions::gate(self.volume)?;
                gate.lock_shared()?;
                let _lock = undo_data::lock(self.volume)?;
                removed.note_damage(self.volume)?;
            }
        }
        Ok(())
    }

    /// Returns false if the segment is gone.
    fn read(&mut self, segment: &SegmentFile, rest: &mut dyn FnMut()) -> Result<bool> {
        let version = |path: &Path| fs::metadata(path).ok().map(|found| (found.ino(), found.len(), modified(&found)));
        let path = segment.path_in(&self.volume.repository);
        let before = version(&path);
        // A network file system can fail once and then recover.
        let fault = match examine(&path, rest) {
            Some(Fault::Unreadable) => examine(&path, rest),
            fault => fault,
        };
        let (number, started_at) = (segment.number, self.progress.started_at);
        match fault {
            Some(Fault::Missing) => return Ok(false),
            None => self.cleared.extend(self.suspects.binary_search(&number).ok().map(|_| number)),
            Some(fault) => {
                let is_real = |history: &History| Some(number) <= history.last_commit() && version(&path) == before;
                let note = |history: &mut History| {
                    if is_real(history) {
                        warn!(segment = number, %fault, "a segment is damaged");
                        history.observe(
                            &Observation::FaultInVerify { segment: number, fault, started_at },
                            self.volume.now(),
                        );
                    }
                    Ok(())
                };
                if history::change(self.volume, note).is_err() && is_real(&history::read(self.volume, As::Now)?) {
                    self.unrecorded.push((number, fault));
                }
            }
        }
        self.segments += 1;
        Ok(true)
    }

    pub fn describe_unrecorded(&self) -> String {
        let damage =
            self.unrecorded.first().map(|(number, fault)| format!(", which is that the segment {number} {fault}"));
        format!("it cannot record the result{}", damage.unwrap_or_default())
    }

    pub fn finish(&self) -> Result<History> {
        let (volume, started_at) = (self.volume, self.progress.started_at);
        let is_index_damaged = match segments::index(&volume.repository)? {
            Some(index) => !NeededSegments::read(&index.path).is_ok_and(|needs| needs.is_some()) && index.path.exists(),
            // A listing can miss the index in the instant in which borg replaces it.
            None => segments::index(&volume.repository)?.is_none() && borg::lock(volume)? != Lock::Held,
        };
        let history = history::change(volume, |history| {
            history.compare(volume)?;
            for &(segment, fault) in &self.unrecorded {
                history.observe(&Observation::FaultInVerify { segment, fault, started_at }, volume.now());
            }
            let is_index_damaged = is_index_damaged && history.last_commit().is_some();
            history
                .observe(&Observation::Verified { started_at, intact: &self.cleared, is_index_damaged }, volume.now());
            Ok(history.clone())
        })?;
        VerifyFailure::remove(volume)?;
        Ok(history)
    }
}

/// Reads these segments of `repository` at full speed, and records nothing.
pub fn faults_among(repository: &Path, files: impl IntoIterator<Item = SegmentFile>) -> Vec<(u64, Fault)> {
    let fault = |file: SegmentFile| Some((file.number, examine(&file.path_in(repository), &mut || ())?));
    files.into_iter().filter_map(fault).collect()
}

/// Calls `rest` after each read.
pub fn examine(path: &Path, rest: &mut dyn FnMut()) -> Option<Fault> {
    let mut read = || -> io::Result<Option<Fault>> {
        let Some(file) = unless_missing(File::open(path))? else { return Ok(Some(Fault::Missing)) };
        // The cache could hide what the disk has, and other programs have better uses for it.
        let uncache = || fadvise(&file, 0, None, Advice::DontNeed).ok();
        uncache();
        let fault = entries::examine(entries::buffered(&file, |_| rest())?, |_| ());
        uncache();
        fault
    };
    read().unwrap_or(Some(Fault::Unreadable))
}
