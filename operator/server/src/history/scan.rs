//! Scans the repository's files, which borg may be changing at the same time.

use std::path::Path;

use anyhow::{Context, Result};
use borg_contract::upkeep::outcome::Fault;
use borg_storage::format::{
    config::Config, disk::checksum, hints::Hints, index::NeededSegments, listing, listing::SegmentFile, manifest,
    segments,
};
use jiff::Timestamp;

use super::{History, record::RepositoryState};
use crate::{
    integrity::{Commit, Extent, Files, Observation, Segment},
    volume::{
        Volume,
        overview::{self, Overview, Summary},
    },
};

const MAX_SCANS: usize = 5;

#[derive(Debug, PartialEq)]
pub(super) enum Scan {
    /// Holds the repository ID from the config, if there is one.
    NoSegments(Option<String>),
    NoConfig,
    /// Holds the repository ID, and the transaction of the index.
    NoCommit(String, Option<u64>),
    Committed(Box<RepositoryState>, Config),
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Depth {
    /// File names and sizes only.
    Listing,
    /// Also the index, unless the segments have not changed since the index was last read.
    Index,
    /// The index in any case.
    Whole,
}

impl History {
    /// Compares the segments with the index, even if they look unchanged. Call this in a change.
    pub fn compare(&mut self, volume: &Volume) -> Result<()> {
        catch_up(volume, self, Depth::Whole).map(drop)
    }

    pub(super) fn take_in(&mut self, scan: &Scan, now: Timestamp) {
        // Only a client with full access can run `borg delete` on the whole repository.
        let may_be_deleted = !self.present.is_empty() && !self.is_append_only_present && !self.is_guarded_present;
        match scan {
            Scan::Committed(seen, _) => self.advance(seen),
            Scan::NoConfig => self.observe(&Observation::NoConfig, now),
            // `borg init` is making another repository.
            Scan::NoSegments(Some(id)) | Scan::NoCommit(id, None) if *id != self.repository_id => {}
            Scan::NoCommit(_, index) => self.observe(&Observation::NoCommit { index: *index }, now),
            Scan::NoSegments(None) if may_be_deleted && self.last_commit().is_some() && !self.integrity.is_gone() => {
                self.reset()
            }
            Scan::NoSegments(_) => self.observe(&Observation::NoSegments, now),
        }
    }
}

/// Updates `history` from the files on the volume. Returns the config and the listing if the repository has a commit.
pub(super) fn catch_up(volume: &Volume, history: &mut History, depth: Depth) -> Result<Option<(Config, Overview)>> {
    let (repository, now, last) = (&volume.repository, volume.now(), history.integrity.last_commit().cloned());
    let again = |summary| scan(repository, last.as_ref(), summary, depth, now).context("cannot read the repository");
    // The history must have seen the summed segments, and anything unusual is worth a look at all of them.
    let is_known = |summary: &Summary| last.as_ref().is_some_and(|last| last.number >= summary.end);
    let may_sum = depth != Depth::Whole && !history.integrity.has_damaged_files();
    let (mut seen, mut listing) = again(overview::remembered(volume).filter(|summary| may_sum && is_known(summary)))?;
    for _ in 0..MAX_SCANS {
        let mut next = history.clone();
        next.take_in(&seen, now);
        let is_other = next.repository_id != history.repository_id && listing.earlier.tally.count > 0;
        // A scan that overlaps a compaction can look like a loss, so believe it only if a second scan agrees.
        if next.integrity.differs_from(&history.integrity) || is_other {
            let second = again(None)?;
            if second.0 != seen {
                (seen, listing) = second;
                continue;
            }
        }
        *history = next;
        let lost = history.integrity.lost_commit().and_then(|lost| lost.seen.as_ref());
        if let Some(commit) = lost
            && depth != Depth::Listing
        {
            history.observe(&Observation::Faults(&lost_with_commit(repository, commit)?), now);
        }
        return Ok(if let Scan::Committed(_, config) = seen { Some((config, listing)) } else { None });
    }
    Ok(None)
}

fn scan(
    repository: &Path,
    known: Option<&Commit>,
    summary: Option<Summary>,
    depth: Depth,
    now: Timestamp,
) -> Result<(Scan, Overview)> {
    // Borg writes the index after the commit, so an index that is listed first is never ahead of the segments.
    let index = segments::index(repository)?;
    let listing = Overview::since(repository, summary, now)?;
    let config = Config::read(repository)?.filter(|config| !config.get("id").is_empty());
    if listing.files.is_empty() {
        return Ok((Scan::NoSegments(config.map(|config| config.get("id"))), listing));
    }
    let Some(config) = config else { return Ok((Scan::NoConfig, listing)) };
    let (repository_id, committed, earlier) = (config.get("id"), listing.committed(), &listing.earlier);
    let Some(last) = committed.last() else {
        return Ok((Scan::NoCommit(repository_id, index.map(|index| index.number)), listing));
    };

    let manifest =
        manifest::find_with(repository, |number| Some(listing::find(committed, number)?.path_in(repository)))?;
    let mut files = Files {
        unlisted: Extent::new(earlier.tally.count, earlier.tally.bytes),
        segments: committed.iter().map(Segment::from).collect(),
        index: index.as_ref().map(|index| index.number),
        manifest: manifest.as_ref().map(|manifest| manifest.digest.clone()),
        ..Files::default()
    };
    let (extent, before) = (files.up_to(last.number), known.filter(|known| known.number == last.number));
    if depth == Depth::Whole || (depth == Depth::Index && before.is_none_or(|before| before.extent != extent)) {
        let size_of =
            |number| if number < earlier.end { Some(u64::MAX) } else { listing::size_among(committed, number) };
        let (hints, is_absent) = (|| Hints::read(repository, last.number), |number: &u64| size_of(*number).is_none());
        let index = index.filter(|index| index.number == last.number);
        match index.as_ref().and_then(|index| NeededSegments::read(&index.path).ok()?) {
            Some(needs) => files.lacking = needs.unmet(size_of),
            None => {
                // Borg rebuilds an unreadable index, but only if the session is allowed to start.
                files.index.take_if(|_| index.is_some());
                files.lacking = hints().iter().flat_map(Hints::needed_segments).filter(is_absent).collect();
            }
        }
        if before.is_some_and(|before| before.extent.segments > extent.segments) {
            files.absent = hints().iter().flat_map(Hints::known_segments).filter(is_absent).collect();
        }
    }
    let repokey = checksum(format!("{repository_id} {}", config.get("key")).as_bytes());
    let state = RepositoryState { now, repository_id, files, written_at: manifest.map(|found| found.stored), repokey };
    Ok((Scan::Committed(state.into(), config), listing))
}

/// The other segments that a lost commit lacks. Its index and its hints last until borg next opens the repository.
fn lost_with_commit(repository: &Path, lost: &Commit) -> Result<Vec<(u64, Fault)>> {
    let commit = lost.number;
    if listing::committed(repository)?.last().is_some_and(|last| last.number >= commit) {
        return Ok(Vec::new());
    }
    let all = listing::all(repository)?;
    let size_of = |number| listing::size_among(&all, number);
    let needs = NeededSegments::read(&repository.join(format!("index.{commit}"))).ok().flatten();
    let mut lacking = needs.unwrap_or_default().unmet(size_of);
    if let Some(hints) = Hints::read(repository, commit) {
        let absent: Vec<u64> =
            hints.known_segments().filter(|number| *number < commit && size_of(*number).is_none()).collect();
        let count = all.partition_point(|segment| segment.number < commit) + absent.len() + 1;
        if i64::try_from(count) == Ok(lost.extent.segments) {
            lacking.extend(absent);
        }
        lacking.extend(hints.needed_segments().filter(|number| size_of(*number).is_none()));
    }
    let fault = |number| (number, size_of(number).map_or(Fault::Missing, |_| Fault::Truncated));
    Ok(lacking.into_iter().map(fault).collect())
}

impl From<&SegmentFile> for Segment {
    fn from(&SegmentFile { number, bytes, modified, .. }: &SegmentFile) -> Self {
        Self { number, bytes, modified }
    }
}
