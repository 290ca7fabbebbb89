//! Puts back the two things that the server can make again by itself: the config, and the entry that ends a commit.

use std::{fs, path::Path};

use anyhow::{Context, Result, bail};
use borg_crds::contract::integrity::DamageKind;
use borg_storage::format::{
    config::Config,
    disk::{self, modified, unless_missing},
    segments::{self, COMMIT, COMMIT_SEGMENT_BYTES, MAGIC},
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

/// The text of the config as the server last saw it, or without a history the newest that it has seen.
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
        format!("the server has no copy of the config. Copy the one of an export to {}.", path.display())
    })?;
    if path.exists() {
        disk::move_file(&path, &set_aside_at(repository, Timestamp::now()).join("config"))?;
    }
    Ok(disk::replace(&path, copy.text.as_bytes())?)
}

fn commit(repository: &Path, lost: &LostCommit) -> Result<()> {
    let mut rest: Vec<Segment> = segments::segments(repository)?.iter().map(Segment::from).collect();
    let is_all_that_lacks = |shape: &CommitSegments| {
        rest.retain(|segment| segment.number != shape.transaction || segment.bytes > COMMIT_SEGMENT_BYTES);
        let left = CommitSegments::of(&rest, shape.transaction);
        (left.segments + 1, left.bytes + COMMIT_SEGMENT_BYTES) == (shape.segments, shape.bytes)
    };
    let aside = set_aside_at(repository, lost.found_at);
    let Some(CommitSegments { transaction, .. }) = lost.shape().filter(is_all_that_lacks) else {
        bail!(
            "the commit cannot be written again, because its segments have changed too. Those that were left when \
             the loss was found are in {}. To go on without it, run `{} --accept-loss`.",
            aside.display(),
            layout::plugin_command(repository, "check")
        );
    };
    let per_directory = Config::read(repository)?.and_then(|config| config.get("segments_per_dir").parse().ok());
    let directory = per_directory.and_then(|count| transaction.checked_div(count));
    let directory = directory.context("the repository's config has no segments_per_dir")?;
    let path = repository.join(format!("data/{directory}/{transaction}"));
    Ok(disk::replace(&path, &[&MAGIC[..], &COMMIT].concat())?)
}

/// Borg's next write erases the segments after the commit that it has fallen back to.
pub(super) fn keep_orphans(repository: &Path, lost: &LostCommit) -> Result<()> {
    let last = segments::committed(repository)?.last().map(|segment| segment.number);
    let aside = set_aside_at(repository, lost.found_at);
    for orphan in segments::segments(repository)?.iter().filter(|segment| Some(segment.number) > last) {
        disk::link_or_copy(&orphan.path, &aside.join(orphan.path.strip_prefix(repository)?))?;
    }
    Ok(())
}

/// Makes room for `borg init` or an import where the segments are gone, and erases nothing.
pub fn set_remains_aside(repository: &Path) -> Result<()> {
    if fs::symlink_metadata(repository).is_ok() {
        disk::move_file(repository, &set_aside_at(repository, Timestamp::now()))?;
    }
    Ok(())
}
