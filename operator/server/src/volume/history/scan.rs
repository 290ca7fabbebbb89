//! Scans the repository's files, which borg may be changing at the same time.

use std::path::Path;

use anyhow::{Context, Result};
use borg_contract::upkeep::outcome::Fault;
use borg_storage::format::{
    config::Config, disk::checksum, hints::Hints, index::NeededSegments, listing, listing::SegmentFile, manifest,
    segments, segments::COMMIT_SEGMENT_BYTES,
};
use jiff::Timestamp;

use super::{
    History,
    damage::{CommitSegments, LostCommit},
    record::{RepositoryState, Segment, Unlisted},
};
use crate::volume::overview::{self, Overview, Summary};

const MAX_SCANS: usize = 5;

#[derive(Debug, PartialEq)]
pub(super) enum Scan {
    /// Holds the repository ID from the config, if there is one.
    NoSegments(Option<String>),
    NoConfig,
    NoCommit(String),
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

/// Updates `history` from the files on the volume. Returns the config and the listing if the repository has a commit.
pub(super) fn catch_up(repository: &Path, history: &mut History, depth: Depth) -> Result<Option<(Config, Overview)>> {
    let now = Timestamp::now();
    let again = |history: &History, summary| {
        scan(repository, history, summary, depth, now).context("cannot read the repository")
    };
    // The history must have seen the summed segments, and anything unusual is worth a look at all of them.
    let is_known = |summary: &Summary| history.shape.is_some_and(|shape| shape.transaction >= summary.end);
    let summary = overview::remembered().filter(|_| depth != Depth::Whole && !history.is_damaged()).filter(is_known);
    let (mut seen, mut listing) = again(history, summary)?;
    for _ in 0..MAX_SCANS {
        let mut next = history.clone();
        next.take_in(&seen, now);
        let is_other = next.repository_id != history.repository_id && listing.earlier.tally.count > 0;
        // A scan that overlaps a compaction can look like a loss, so believe it only if a second scan agrees.
        if next.integrity.damage != history.integrity.damage || is_other {
            let second = again(history, None)?;
            if second.0 != seen {
                (seen, listing) = second;
                continue;
            }
        }
        *history = next;
        if let Some(shape) =
            history.lost_commit.as_ref().and_then(LostCommit::shape).filter(|_| depth != Depth::Listing)
        {
            history.note_segments(lost_with_commit(repository, shape)?, now);
        }
        return Ok(if let Scan::Committed(_, config) = seen { Some((config, listing)) } else { None });
    }
    Ok(None)
}

fn scan(
    repository: &Path,
    history: &History,
    summary: Option<Summary>,
    depth: Depth,
    now: Timestamp,
) -> Result<(Scan, Overview)> {
    // Borg writes the index after the commit, so an index that is listed first is never ahead of the segments.
    let index = segments::index(repository)?;
    let listing = Overview::since(repository, summary)?;
    let config = Config::read(repository)?.filter(|config| !config.get("id").is_empty());
    if listing.files.is_empty() {
        return Ok((Scan::NoSegments(config.map(|config| config.get("id"))), listing));
    }
    let Some(config) = config else { return Ok((Scan::NoConfig, listing)) };
    let (repository_id, committed, earlier) = (config.get("id"), listing.committed(), &listing.earlier);
    let Some(last) = committed.last() else { return Ok((Scan::NoCommit(repository_id), listing)) };

    let mut state = RepositoryState {
        now,
        unlisted: Unlisted { segments: earlier.tally.count, bytes: earlier.tally.bytes },
        segments: committed.iter().map(Segment::from).collect(),
        index: index.as_ref().map(|index| index.number),
        lacking: Vec::new(),
        absent: Vec::new(),
        manifest: manifest::find_with(repository, |number| {
            Some(listing::find(committed, number)?.path_in(repository))
        })?,
        repokey: checksum(format!("{repository_id} {}", config.get("key")).as_bytes()),
        repository_id,
    };
    let shape = state.up_to(last.number);
    if depth == Depth::Whole || (depth == Depth::Index && history.shape != Some(shape)) {
        let size_of =
            |number| if number < earlier.end { Some(u64::MAX) } else { listing::size_among(committed, number) };
        let (hints, is_absent) = (|| Hints::read(repository, last.number), |number: &u64| size_of(*number).is_none());
        // Ignore an unreadable index. Borg rebuilds it, but only if the session is allowed to start.
        let needs = index.filter(|index| index.number == last.number);
        state.lacking = match needs.and_then(|index| NeededSegments::read(&index.path).ok()?) {
            Some(needs) => needs.unmet(size_of),
            None => hints().iter().flat_map(Hints::needed_segments).filter(is_absent).collect(),
        };
        if history.shape.is_some_and(|before| before.transaction == last.number && before.segments > shape.segments) {
            state.absent = hints().iter().flat_map(Hints::known_segments).filter(is_absent).collect();
        }
    }
    Ok((Scan::Committed(state.into(), config), listing))
}

/// The other segments that a lost commit lacks. Its index and its hints last until borg next opens the repository.
fn lost_with_commit(repository: &Path, shape: CommitSegments) -> Result<Vec<(u64, Fault)>> {
    let commit = shape.transaction;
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
        let adds_up = all.partition_point(|segment| segment.number < commit) + absent.len() + 1 == shape.segments;
        lacking.extend(
            absent
                .into_iter()
                .filter(|_| adds_up)
                .chain(hints.needed_segments().filter(|number| size_of(*number).is_none())),
        );
    }
    Ok(lacking
        .into_iter()
        .map(|number| (number, size_of(number).map_or(Fault::Missing, |_| Fault::Truncated)))
        .collect())
}

impl From<&SegmentFile> for Segment {
    fn from(&SegmentFile { number, bytes, modified, .. }: &SegmentFile) -> Self {
        Self { number, bytes, modified, is_commit: bytes == COMMIT_SEGMENT_BYTES }
    }
}
