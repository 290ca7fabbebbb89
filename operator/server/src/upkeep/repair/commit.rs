//! Writes a lost commit again. Every commit has the same bytes, so the server needs no copy for that.

use std::io::Write;

use anyhow::{Context, Result};
use borg_storage::format::{
    config::Config,
    disk, listing,
    segments::{self, COMMIT, COMMIT_SEGMENT_BYTES, MAGIC},
};

use crate::{
    history::{self, History},
    integrity::{Chore, Commit, Extent, LostCommit, Observation, Segment},
    upkeep::verify,
    volume::Volume,
};

/// The lost commit, unless a client has used its numbers again, which ends every chance to get it back.
pub fn that_may_come_back<'a>(volume: &Volume, history: &'a History) -> Result<Option<&'a LostCommit>> {
    let Some(lost) = history.integrity.lost_commit() else { return Ok(None) };
    let last = listing::committed(&volume.repository)?.pop();
    let is_replaced = last.is_some_and(|last| last.number >= lost.number || is_written_since(lost, &(&last).into()));
    Ok((!is_replaced).then_some(lost))
}

/// The lost commit, if nothing else of it is missing.
pub fn that_can_be_written<'a>(volume: &Volume, history: &'a History) -> Result<Option<&'a Commit>> {
    if !history.integrity.chores().contains(&Chore::RewriteCommit) {
        return Ok(None);
    }
    let Some(lost) = that_may_come_back(volume, history)? else { return Ok(None) };
    let all = Vec::from_iter(listing::all(&volume.repository)?.iter().map(Segment::from));
    Ok(lost.seen.as_ref().filter(|commit| lacks_only_its_commit(lost, commit, all)))
}

/// Returns whether it has done so. No client may be writing.
pub fn write_again(volume: &Volume) -> Result<bool> {
    let (repository, history) = (&volume.repository, history::refresh(volume)?);
    let Some(commit) = that_can_be_written(volume, &history)? else { return Ok(false) };
    // Without that commit's index, borg reads its segments, and would open nothing at all if one were damaged.
    if segments::index(repository)?.is_none_or(|index| index.number != commit.number) {
        let fallback = history.integrity.last_commit().map(|last| last.number);
        let own = listing::all(repository)?
            .into_iter()
            .filter(|file| Some(file.number) > fallback && file.number < commit.number);
        let faults = verify::faults_among(repository, own);
        if !faults.is_empty() {
            return history::observe(volume, &[Observation::Faults(&faults)]).map(|_| false);
        }
    }
    history::change(volume, |history| {
        let Some(&Commit { number, time, .. }) = that_can_be_written(volume, history)? else { return Ok(false) };
        let name = Config::read(repository)?.and_then(|config| config.segment_name(number));
        let name = name.context("the repository's config has no segments_per_dir")?;
        disk::replace_with(&repository.join(name), |file| {
            file.write_all(&[&MAGIC[..], &COMMIT].concat()).and_then(|()| file.flush())?;
            // The history, the copies and the undo window know a commit by its time.
            file.get_ref().set_modified(time.into())
        })?;
        history.observe(&Observation::PutBack(number), volume.now());
        history.compare(volume).map(|()| true)
    })
}

/// The next backup takes the same numbers, and its segments can have the same sizes too.
fn lacks_only_its_commit(lost: &LostCommit, commit: &Commit, mut segments: Vec<Segment>) -> bool {
    segments
        .retain(|one| one.number < commit.number || (one.number == commit.number && one.bytes > COMMIT_SEGMENT_BYTES));
    Extent::up_to(&segments, commit.number) + Extent::new(1, COMMIT_SEGMENT_BYTES) == commit.extent
        && !segments.iter().any(|segment| is_written_since(lost, segment))
}

/// The volume's clock can be ahead of the server's.
fn is_written_since(lost: &LostCommit, segment: &Segment) -> bool {
    let is_later = |commit: &Commit| commit.time.as_second() < segment.modified.as_second();
    lost.found_at < segment.modified && lost.seen.as_ref().is_none_or(is_later)
}

#[cfg(test)]
mod tests {
    use jiff::Timestamp;

    use super::*;

    #[test]
    fn a_commit_is_not_written_for_a_later_backup_of_the_same_size() {
        let time = |second| Timestamp::from_second(second).unwrap();
        let commit = Commit { number: 1, time: time(100), extent: Extent::new(2, 117), manifest: None };
        let lost = LostCommit { found_at: time(200), number: 1, seen: Some(commit.clone()) };
        let is_writable = |files: &[(u64, u64, i64)]| {
            let segment =
                |&(number, bytes, second): &(u64, u64, i64)| Segment { number, bytes, modified: time(second) };
            lacks_only_its_commit(&lost, &commit, files.iter().map(segment).collect())
        };
        assert!(is_writable(&[(0, 100, 100)]));
        assert!(is_writable(&[(0, 100, 100), (1, 9, 150), (2, 50, 160)]), "the commit is cut short");
        assert!(!is_writable(&[(0, 100, 201)]));
        assert!(!is_writable(&[(0, 99, 100)]));
    }
}
