//! The history as it is stored, and how a look at the repository moves it on. Its JSON is a stored format.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use anyhow::{Context, Result};
use borg_crds::{
    contract::integrity::Integrity,
    values::{keys::Grant, period::after},
};
use borg_storage::{
    format::manifest::Manifest,
    protocol::upkeep::{Attribution, Transaction, replay_remedy},
};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::damage::{CommitSegments, LostCommit};

const ADVISE_FOR: Duration = Duration::from_hours(30 * 24);

#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct History {
    pub repository_id: String,
    pub last_write: Option<Timestamp>,
    pub keys_last_used: BTreeMap<String, Timestamp>,
    pub repokey_change: Option<Attribution>,
    /// The keys that had a session at the last update. Whatever happens until the next one is theirs.
    pub(super) present: BTreeSet<String>,
    pub(super) is_append_only_present: bool,
    pub(super) manifest: String,
    /// Names the copy of the config that is in force.
    pub(super) repokey: String,
    pub(super) points: Vec<Point>,
    pub(super) rollback: Option<Rollback>,
    pub integrity: Integrity,
    /// See [`borg_storage::protocol::inventory::KnownLosses`].
    pub(super) whole_since: Option<Timestamp>,
    /// The repository when borg had last finished writing.
    pub(super) shape: Option<CommitSegments>,
    pub(super) lost_commit: Option<LostCommit>,
}

/// A commit that can be returned to.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Point {
    pub transaction: u64,
    #[serde(flatten)]
    pub act: Attribution,
    /// How many segments it consists of. With any of them gone, returning to it would destroy the repository.
    segments: usize,
    pub repokey: String,
    /// An append-only key may have made it.
    append_only: bool,
    pub last_write: Option<Timestamp>,
}

/// The latest rollback. It is stored before it begins, so that it is finished after a crash.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Rollback {
    pub time: Timestamp,
    pub to: Point,
    /// False if only the repokey went back.
    pub has_undone_commits: bool,
    pub is_finished: bool,
}

/// The repository at one moment.
#[derive(Debug, PartialEq)]
pub(super) struct RepositoryState {
    pub now: Timestamp,
    pub repository_id: String,
    /// In order, ending with the last commit.
    pub segments: Vec<Segment>,
    /// The transaction that the index describes.
    pub index: Option<u64>,
    /// The segments that the index needs and does not find whole, if it was read.
    pub lacking: Vec<u64>,
    pub manifest: Option<Manifest>,
    pub repokey: String,
}

#[derive(Debug, PartialEq)]
pub(super) struct Segment {
    pub number: u64,
    pub bytes: u64,
    pub modified: Timestamp,
    pub is_commit: bool,
}

impl Point {
    /// The time tells its commit from another of the same number.
    pub fn is_whole_in(&self, segments: &[Segment]) -> bool {
        let commit = self.segments.checked_sub(1).and_then(|position| segments.get(position));
        commit.is_some_and(|commit| commit.number == self.transaction && whole_second(commit.modified) == self.act.time)
    }
}

impl History {
    pub(super) fn advance(&mut self, seen: &RepositoryState) {
        // A client can garble the id in the config, but cannot touch the segments.
        if self.repository_id != seen.repository_id
            && !self.points.iter().any(|point| point.is_whole_in(&seen.segments))
        {
            // Without an id, it may be this very repository whose history was lost.
            if !self.repository_id.is_empty() {
                self.begin_anew();
            }
            self.repository_id.clone_from(&seen.repository_id);
            self.repokey.clone_from(&seen.repokey);
        }
        self.look_for_losses(seen);
        let written = seen.manifest.as_ref().filter(|manifest| manifest.digest != self.manifest);
        if let Some(manifest) = written {
            // After a rollback the manifest is new to us, but the time is known.
            if !self.manifest.is_empty() || self.last_write.is_none() {
                self.last_write = Some(whole_second(manifest.stored));
            }
            self.manifest.clone_from(&manifest.digest);
        }
        // A commit never gets a repokey that came in the same session, and upkeep never makes one final.
        let of_last_point = self.points.last().filter(|_| written.is_none()).map(|point| &point.repokey);
        self.add_points(seen, &of_last_point.unwrap_or(&self.repokey).clone());
        if self.repokey != seen.repokey {
            self.repokey.clone_from(&seen.repokey);
            self.repokey_change = Some(self.act(seen.now));
        }
    }

    /// Forgets the repository, but not its clients.
    pub(super) fn begin_anew(&mut self) {
        let Self { keys_last_used, present, is_append_only_present, .. } = std::mem::take(self);
        *self = Self { keys_last_used, present, is_append_only_present, ..Self::default() };
    }

    fn add_points(&mut self, seen: &RepositoryState, repokey: &str) {
        let count_up_to = |number: u64| seen.segments.partition_point(|segment| segment.number <= number);
        let (known, before) = (self.points.len(), self.points.last().map(|point| point.transaction));
        // Only a compaction makes an append-only key's work final. Damage and changed file times end points too.
        let is_not_final = self.points.iter().any(|point| {
            point.append_only
                && !point.is_whole_in(&seen.segments)
                && (self.is_damaged() || count_up_to(point.transaction) == point.segments)
        });
        let is_unknown = self.integrity.history_lost_at.is_some();
        self.points.retain(|point| point.is_whole_in(&seen.segments));
        let last = self.points.last().map(|point| point.transaction);

        let new = seen.segments.get(last.map_or(0, count_up_to)..).unwrap_or_default();
        // A gap means a compaction, and then only the newest commit is sure to be whole.
        let is_gapless = before
            .zip(new.last())
            .is_some_and(|(before, newest)| self.points.len() == known && newest.number - before == new.len() as u64);
        let Some((newest, earlier)) = new.split_last() else {
            self.points.last_mut().into_iter().for_each(|point| point.append_only |= is_not_final);
            return;
        };
        for segment in earlier.iter().filter(|segment| segment.is_commit && is_gapless).chain([newest]) {
            let act = self.act(segment.modified);
            self.points.push(Point {
                transaction: segment.number,
                segments: count_up_to(segment.number),
                repokey: repokey.to_owned(),
                append_only: self.is_append_only_present || is_not_final || is_unknown,
                last_write: self.last_write.min(Some(act.time)),
                act,
            });
        }
    }

    fn act(&self, time: Timestamp) -> Attribution {
        Attribution { time: whole_second(time), keys: self.present.iter().cloned().collect() }
    }

    /// Whether a compaction would make the work of an append-only key final, even of one that is removed by now.
    pub fn has_append_only_commits(&self) -> bool {
        self.integrity.history_lost_at.is_some() || self.points.iter().any(|point| point.append_only)
    }

    pub fn is_rolling_back(&self) -> bool {
        self.rollback.as_ref().is_some_and(|rollback| !rollback.is_finished)
    }

    pub fn transactions(&self) -> Vec<Transaction> {
        let transaction = |point: &Point| Transaction {
            number: point.transaction,
            act: point.act.clone(),
            has_other_repokey: point.repokey != self.repokey,
        };
        self.points.iter().map(transaction).collect()
    }

    /// Returns false if the repository is at that point already.
    pub fn request_rollback(&mut self, transaction: u64, now: Timestamp) -> Result<bool> {
        let to = self.points.iter().find(|point| point.transaction == transaction);
        let to =
            to.with_context(|| format!("the transaction {transaction} cannot be returned to. List them again."))?;
        let has_undone_commits = self.points.last() != Some(to);
        if !has_undone_commits && to.repokey == self.repokey {
            return Ok(false);
        }
        self.rollback = Some(Rollback { time: now, to: to.clone(), has_undone_commits, is_finished: false });
        Ok(true)
    }

    /// What a client needs after a rollback, until its key has committed again.
    pub fn rollback_advice(&self, fingerprint: &str, now: Timestamp) -> Option<String> {
        let rollback = self.rollback.as_ref().filter(|last| last.has_undone_commits)?;
        let since = self.points.iter().filter(|point| point.transaction > rollback.to.transaction);
        let has_coped = since.flat_map(|point| &point.act.keys).any(|key| key == fingerprint);
        (!has_coped && now < after(rollback.time, ADVISE_FOR)).then(|| {
            format!(
                "The repository was rolled back to {}. {}",
                rollback.to.act.time,
                replay_remedy(&self.repository_id)
            )
        })
    }

    /// Forgets the keys that are no longer in `grants`.
    pub fn note_use(&mut self, fingerprint: &str, now: Timestamp, grants: &[Grant]) {
        self.keys_last_used.retain(|known, _| grants.iter().any(|grant| grant.key.fingerprint() == known));
        self.keys_last_used.insert(fingerprint.to_owned(), whole_second(now));
    }
}

pub(super) fn whole_second(time: Timestamp) -> Timestamp {
    Timestamp::from_second(time.as_second()).unwrap_or(time)
}
