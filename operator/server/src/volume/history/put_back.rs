//! Restores the two things that the server can recreate by itself: the config, and the entry that ends a commit.

use std::{
    fs::{self, File},
    path::Path,
};

use anyhow::{Context, Result, bail};
use borg_contract::{
    integrity::{ACCEPT_LOSS, DamageKind, REPAIR_FROM_EXPORT},
    problem::Problem,
    reason::Reason,
};
use borg_storage::format::{
    config::Config,
    disk::{self, modified, unless_missing},
    listing,
    segments::{COMMIT, COMMIT_SEGMENT_BYTES, MAGIC},
};
use jiff::Timestamp;

use super::{
    History, config_copy,
    damage::{CommitSegments, LostCommit},
    record::Segment,
    rollback::set_aside_at,
};
use crate::volume::layout;

/// Returns whether there was anything to put back.
pub fn put_back(repository: &Path, history: &History) -> Result<bool> {
    if history.integrity.has(DamageKind::ConfigMissing) {
        return config(repository, history).map(|()| true);
    }
    history.lost_commit.as_ref().map_or(Ok(false), |lost| commit(repository, lost).map(|()| true))
}

/// The config as the server last saw it. If the history is lost, this is the newest copy that the server has kept.
pub fn last_config(repository: &Path, history: &History) -> Result<Option<Config>> {
    let copies = disk::entries(&layout::own(repository, "configs"))?.into_iter().map(|entry| entry.path());
    let newest = copies.filter(|path| path.extension().is_none());
    let newest = newest.max_by_key(|path| path.metadata().ok().map(|metadata| modified(&metadata)));
    let path = if history.repokey.is_empty() { newest } else { Some(config_copy(repository, &history.repokey)) };
    let text = path.map(|path| unless_missing(fs::read_to_string(path))).transpose()?.flatten();
    Ok(text.map(|text| Config { text }))
}

fn config(repository: &Path, history: &History) -> Result<()> {
    let path = repository.join("config");
    let copy = last_config(repository, history)?.with_context(|| {
        format!(
            "the server has no copy of the repository's config. Copy the file `config` from an export to {} in the \
             server's pod.",
            path.display()
        )
    })?;
    if path.exists() {
        disk::move_file(&path, &set_aside_at(repository, Timestamp::now()).join("config"))?;
    }
    Ok(disk::replace(&path, copy.text.as_bytes())?)
}

/// Whether the lost commit can be written again.
pub fn lacks_only_its_commit(repository: &Path, history: &History) -> Result<bool> {
    let Some(lost) = &history.lost_commit else { return Ok(false) };
    let is_past =
        listing::committed(repository)?.last().map(|last| last.number) >= lost.shape().map(|shape| shape.transaction);
    Ok(!is_past && shape_if_whole(repository, lost)?.is_some())
}

fn shape_if_whole(repository: &Path, lost: &LostCommit) -> Result<Option<CommitSegments>> {
    let mut rest: Vec<Segment> = listing::all(repository)?.iter().map(Segment::from).collect();
    Ok(lost.shape().filter(|shape| {
        rest.retain(|segment| segment.number != shape.transaction || segment.bytes > COMMIT_SEGMENT_BYTES);
        let left = CommitSegments::of(&rest, shape.transaction);
        // The next backup takes the same numbers, and its segments can have the same sizes too.
        let is_replaced = |segment: &Segment| segment.number <= shape.transaction && lost.precedes(segment.modified);
        (left.segments + 1, left.bytes + COMMIT_SEGMENT_BYTES) == (shape.segments, shape.bytes)
            && !rest.iter().any(is_replaced)
    }))
}

fn commit(repository: &Path, lost: &LostCommit) -> Result<()> {
    let aside = set_aside_at(repository, lost.found_at);
    let Some(CommitSegments { transaction, .. }) = shape_if_whole(repository, lost)? else {
        let finding = format!(
            "the lost commit cannot be written again, because its segments have changed too. The segments that were \
             left when the loss was found are in {} in the server's pod.",
            aside.display()
        );
        bail!(
            Problem::new(Reason::CommitLost, finding)
                .remedy("To take the others from an export", &[REPAIR_FROM_EXPORT])
                .remedy("To continue without the commit", &[ACCEPT_LOSS])
        );
    };
    let per_directory = Config::read(repository)?.and_then(|config| config.get("segments_per_dir").parse().ok());
    let directory = per_directory.and_then(|count| transaction.checked_div(count));
    let directory = directory.context("the repository's config has no segments_per_dir")?;
    let path = repository.join(format!("data/{directory}/{transaction}"));
    disk::replace(&path, &[&MAGIC[..], &COMMIT].concat())?;
    // The history, the copies and the undo window know a commit by its time.
    Ok(lost.committed_at.map_or(Ok(()), |time| File::options().write(true).open(&path)?.set_modified(time.into()))?)
}

/// Sets aside the segments after the commit that borg has fallen back to, because borg's next write erases them.
pub(super) fn keep_orphans(repository: &Path, lost: &LostCommit) -> Result<()> {
    let last = listing::committed(repository)?.last().map(|segment| segment.number);
    let aside = set_aside_at(repository, lost.found_at);
    for orphan in listing::all(repository)?.iter().filter(|segment| Some(segment.number) > last) {
        disk::link_or_copy(&orphan.path_in(repository), &orphan.path_in(&aside))?;
    }
    Ok(())
}

/// Sets aside what is left of a repository that has lost its segments, to make room for `borg init` or an import.
pub fn set_remains_aside(repository: &Path) -> Result<()> {
    if fs::symlink_metadata(repository).is_ok() {
        disk::move_file(repository, &set_aside_at(repository, Timestamp::now()))?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_commit_is_not_written_for_a_later_backup_of_the_same_size() {
        let volume = tempfile::tempdir().unwrap();
        let repository = volume.path().join("photos");
        let time = |second| Timestamp::from_second(second).unwrap();
        let write = |number: u64, bytes: &[u8], second| {
            let path = repository.join(format!("data/0/{number}"));
            disk::replace(&path, bytes).unwrap();
            File::open(path).unwrap().set_modified(time(second).into()).unwrap();
        };
        let commit_time = || repository.join("data/0/1").metadata().ok().map(|metadata| modified(&metadata));
        disk::replace(&repository.join("config"), b"[repository]\nsegments_per_dir = 1000\n").unwrap();
        let shape = json!({"transaction": 1, "segments": 2, "bytes": 117});
        let lost = json!({"foundAt": time(200), "committedAt": time(100), "manifest": "", "shape": shape});
        let lost = serde_json::from_value(lost).unwrap();

        write(0, &[2; 100], 201);
        assert!(commit(&repository, &lost).is_err() && commit_time().is_none());
        write(1, &[&MAGIC[..], &COMMIT].concat(), 202);
        assert!(commit(&repository, &lost).unwrap_err().to_string().contains("cannot be written again"));
        assert_eq!(commit_time(), Some(time(202)));

        // This is what an interrupted attempt leaves.
        write(0, &[1; 100], 100);
        commit(&repository, &lost).unwrap();
        assert_eq!(commit_time(), Some(time(100)));
    }
}
