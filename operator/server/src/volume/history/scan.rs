//! Scans the repository's files, which borg may be changing at the same time.

use std::path::Path;

use anyhow::{Context, Result};
use borg_storage::format::{
    config::Config,
    disk::{checksum, modified},
    entries::Fault,
    hints::Hints,
    index::NeededSegments,
    manifest,
    segments::{self, COMMIT_SEGMENT_BYTES},
};
use jiff::Timestamp;

use super::{
    History,
    damage::{CommitSegments, LostCommit},
    record::{RepositoryState, Segment},
};

const MAX_SCANS: usize = 5;

#[derive(Debug, PartialEq)]
pub(super) enum Scan {
    /// Holds the repository ID from the config, if there is one.
    NoSegments(Option<String>),
    NoConfig,
    NoCommit(String),
    Committed(RepositoryState, Config),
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

/// Updates `history` from the files on the volume. Returns the config if the repository has a commit.
pub(super) fn catch_up(repository: &Path, history: &mut History, depth: Depth) -> Result<Option<Config>> {
    let now = Timestamp::now();
    let again = |history: &History| scan(repository, history, depth, now).context("cannot read the repository");
    let mut seen = again(history)?;
    for _ in 0..MAX_SCANS {
        let mut next = history.clone();
        next.take_in(&seen, now);
        // A scan that overlaps a compaction can look like a loss, so believe it only if a second scan agrees.
        if next.integrity.damage != history.integrity.damage {
            let second = again(history)?;
            if second != seen {
                seen = second;
                continue;
            }
        }
        *history = next;
        if let Some(shape) =
            history.lost_commit.as_ref().and_then(LostCommit::shape).filter(|_| depth != Depth::Listing)
        {
            history.note_segments(lost_with_commit(repository, shape)?, now);
        }
        return Ok(if let Scan::Committed(_, config) = seen { Some(config) } else { None });
    }
    Ok(None)
}

fn scan(repository: &Path, history: &History, depth: Depth, now: Timestamp) -> Result<Scan> {
    // Borg writes the index after the commit, so an index that is listed first is never ahead of the segments.
    let index = segments::index(repository)?;
    let committed = segments::committed(repository)?;
    let config = Config::read(repository)?.filter(|config| !config.get("id").is_empty());
    if committed.is_empty() && segments::segments(repository)?.is_empty() {
        return Ok(Scan::NoSegments(config.map(|config| config.get("id"))));
    }
    let Some(config) = config else { return Ok(Scan::NoConfig) };
    let repository_id = config.get("id");
    let Some(last) = committed.last() else { return Ok(Scan::NoCommit(repository_id)) };

    let found: Vec<Segment> = committed.iter().map(Segment::from).collect();
    let shape = CommitSegments::of(&found, last.number);
    let is_unread = depth == Depth::Whole || (depth == Depth::Index && history.shape != Some(shape));
    let has_fewer =
        history.shape.is_some_and(|before| before.transaction == last.number && before.segments > shape.segments);
    let hints = || Hints::read(repository, last.number);
    let is_absent = |number: &u64| segments::size_among(&committed, *number).is_none();
    // Ignore an unreadable index. Borg rebuilds it, but only if the session is allowed to start.
    let needs = index.as_ref().filter(|index| is_unread && index.number == last.number);
    let lacking = match needs.and_then(|index| NeededSegments::read(&index.path).ok()?) {
        Some(needs) => needs.unmet(|number| segments::size_among(&committed, number)),
        None => is_unread.then(hints).flatten().iter().flat_map(Hints::needed_segments).filter(is_absent).collect(),
    };
    let absent = (is_unread && has_fewer).then(hints).flatten();
    let state = RepositoryState {
        now,
        segments: found,
        index: index.map(|index| index.number),
        lacking,
        absent: absent.iter().flat_map(Hints::known_segments).filter(is_absent).collect(),
        manifest: manifest::find(repository, &committed)?,
        repokey: checksum(format!("{repository_id} {}", config.get("key")).as_bytes()),
        repository_id,
    };
    Ok(Scan::Committed(state, config))
}

/// The other segments that a lost commit lacks. Its index and its hints last until borg next opens the repository.
fn lost_with_commit(repository: &Path, shape: CommitSegments) -> Result<Vec<(u64, Fault)>> {
    let commit = shape.transaction;
    if segments::committed(repository)?.last().is_some_and(|last| last.number >= commit) {
        return Ok(Vec::new());
    }
    let all = segments::segments(repository)?;
    let size_of = |number| segments::size_among(&all, number);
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

impl From<&segments::Numbered> for Segment {
    fn from(found: &segments::Numbered) -> Self {
        let bytes = found.metadata.len();
        Self {
            number: found.number,
            bytes,
            modified: modified(&found.metadata),
            is_commit: bytes == COMMIT_SEGMENT_BYTES,
        }
    }
}
