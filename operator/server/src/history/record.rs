//! The stored history, and how a scan of the repository updates it. Later releases must be able to read its JSON.

use std::{
    borrow::Cow,
    collections::{BTreeMap, BTreeSet},
    ops::Range,
    time::Duration,
};

use anyhow::{Context, Result};
use borg_contract::{
    integrity::Integrity,
    notice::RolledBack,
    upkeep::outcome::{Attribution, Transaction, replay_remedy},
    values::{
        keys::Grant,
        period::{after, whole_second},
    },
};
use borg_storage::format::segments::COMMIT_SEGMENT_BYTES;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::older::OlderPoints;
use crate::integrity::{self, Commit, Extent, Files, Observation, Segment, State};

const ADVISE_FOR: Duration = Duration::from_hours(30 * 24);

#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct History {
    pub repository_id: String,
    pub last_write: Option<Timestamp>,
    pub keys_last_used: BTreeMap<String, Timestamp>,
    pub repokey_change: Option<Attribution>,
    /// The keys that had a session at the last update. Changes until the next update are attributed to them.
    pub(super) present: BTreeSet<String>,
    pub(super) is_append_only_present: bool,
    /// Whether one of them had a session under an undo window.
    pub(super) is_guarded_present: bool,
    pub(super) manifest: String,
    /// The file name of the copy of the current config.
    pub repokey: String,
    pub(super) points: Vec<Point>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) older_points: Option<OlderPoints>,
    pub(super) rollback: Option<Rollback>,
    /// Only [`Self::observe`] changes this.
    #[serde(rename = "integrityState")]
    pub integrity: State,
    /// When the server found its history damaged or deleted, until the owner has accepted that.
    pub lost_at: Option<Timestamp>,
    /// Whether points are about to end that an append-only key may have made, although nothing was compacted.
    pub(super) carries_append_only: bool,
    /// Whether reading has found trouble that no change has stored yet.
    #[serde(skip)]
    pub has_news: bool,
}

/// A commit that the repository can be rolled back to.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Point {
    pub transaction: u64,
    #[serde(flatten)]
    pub act: Attribution,
    /// The number of segments up to this commit. If any is missing, a rollback would destroy the repository.
    segments: usize,
    /// Their size. `None` if files were damaged at that time, and in a history of version 1.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub bytes: Option<u64>,
    pub repokey: String,
    /// Whether an append-only key may have made this commit.
    pub append_only: bool,
    pub last_write: Option<Timestamp>,
}

/// The latest rollback. It is stored before it begins, so that the server can finish it after a crash.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Rollback {
    pub time: Timestamp,
    pub to: Point,
    /// False if the rollback restored only the repokey.
    pub has_undone_commits: bool,
    pub is_finished: bool,
    /// The keys that have committed since, as far as their points have left the history.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    #[serde(rename = "hasCoped")]
    pub written_since: BTreeSet<String>,
}

/// The repository at one moment.
#[derive(Debug, PartialEq)]
pub(super) struct RepositoryState {
    pub now: Timestamp,
    pub repository_id: String,
    pub files: Files,
    /// The time of the segment that holds the manifest.
    pub written_at: Option<Timestamp>,
    pub repokey: String,
}

impl Point {
    /// Whether all of this commit's segments still exist. The time distinguishes it from a later commit that reuses its
    /// number.
    pub fn is_whole_in(&self, segments: &[Segment]) -> bool {
        self.is_whole_after(0, segments)
    }

    fn as_commit(&self) -> Option<Commit> {
        let extent = Extent::new(self.segments, self.bytes?);
        Some(Commit { number: self.transaction, time: self.act.time, extent, manifest: None })
    }

    fn is_whole_after(&self, unlisted: usize, segments: &[Segment]) -> bool {
        let Some(position) = self.segments.checked_sub(unlisted + 1) else { return unlisted > 0 };
        let commit = segments.get(position);
        commit.is_some_and(|commit| commit.number == self.transaction && whole_second(commit.modified) == self.act.time)
    }
}

impl History {
    pub(super) fn after_its_loss(now: Timestamp) -> Self {
        Self { lost_at: Some(whole_second(now)), has_news: true, ..Self::default() }
    }

    pub fn observe(&mut self, observation: &Observation<'_>, now: Timestamp) {
        let had_damaged_files = self.integrity.has_damaged_files();
        self.integrity = integrity::step(std::mem::take(&mut self.integrity), observation, now);
        self.carries_append_only |= had_damaged_files && !self.integrity.has_damaged_files();
    }

    /// What the operator, the plugin and the clients are told.
    pub fn report(&self) -> Integrity {
        Integrity { history_lost_at: self.lost_at, ..self.integrity.report() }
    }

    pub fn is_in_trouble(&self) -> bool {
        self.integrity.is_damaged() || self.lost_at.is_some()
    }

    pub(super) fn advance(&mut self, seen: &RepositoryState) {
        let RepositoryState { files, now, .. } = seen;
        // A client can corrupt the ID in the config but cannot change the segments, so trust the segments.
        if self.repository_id != seen.repository_id
            && !self.points.iter().any(|point| point.is_whole_after(unlisted(files), &files.segments))
        {
            // An empty ID can mean that this same repository's history was lost, so do not reset the history.
            if !self.repository_id.is_empty() {
                self.reset();
            }
            self.repository_id.clone_from(&seen.repository_id);
            self.repokey.clone_from(&seen.repokey);
        }
        let newest = files.segments.last().map(|newest| (newest.number, whole_second(newest.modified)));
        let point = self.points.iter().rfind(|point| Some((point.transaction, point.act.time)) == newest);
        let (recorded, is_from_a_client) = (point.and_then(Point::as_commit), !self.present.is_empty());
        self.observe(&Observation::Files { files, recorded, is_from_a_client }, *now);

        let written = files.manifest.as_ref().filter(|digest| **digest != self.manifest);
        if let Some(digest) = written {
            // After a rollback the manifest looks new, but the rollback has already restored the time of the last
            // write.
            if !self.manifest.is_empty() || self.last_write.is_none() {
                self.last_write = seen.written_at.map(whole_second);
            }
            self.manifest.clone_from(digest);
        }
        // A commit keeps the repokey from before its session, so that a rollback can undo a repokey change. A
        // maintenance commit keeps the previous commit's repokey, so that it does not make such a change final.
        let repokey = match self.points.last() {
            Some(point) if written.is_none() => point.repokey.clone(),
            _ => self.repokey.clone(),
        };
        self.add_points(files, &repokey);
        if self.repokey != seen.repokey {
            self.repokey.clone_from(&seen.repokey);
            self.repokey_change = Some(self.act(*now));
        }
    }

    /// `segments`, and a stand-in for each missing one, so that the points after it last until it is put back.
    fn with_missing<'a>(&self, segments: &'a [Segment]) -> Cow<'a, [Segment]> {
        let (mut all, newest) = (Cow::Borrowed(segments), segments.last().map(|last| last.number));
        for number in self.integrity.damaged_segments().into_keys().filter(|number| Some(*number) < newest) {
            let point = self.points.iter().find(|point| point.transaction == number);
            let stand_in = Segment { number, bytes: 0, modified: point.map_or(Timestamp::MIN, |point| point.act.time) };
            match all.binary_search_by_key(&number, |segment| segment.number) {
                Ok(position) if point.is_some() => all.to_mut().splice(position..=position, [stand_in]).for_each(drop),
                Ok(_) => {}
                Err(position) => all.to_mut().insert(position, stand_in),
            }
        }
        all
    }

    /// Forgets the repository, but not its clients.
    pub fn reset(&mut self) {
        let Self { keys_last_used, present, is_append_only_present, is_guarded_present, .. } = std::mem::take(self);
        *self = Self { keys_last_used, present, is_append_only_present, is_guarded_present, ..Self::default() };
    }

    fn add_points(&mut self, files: &Files, repokey: &str) {
        let (unlisted, segments) = (unlisted(files), &*self.with_missing(&files.segments));
        let has_damaged_files = self.integrity.has_damaged_files();
        let listed_up_to = |number: u64| segments.partition_point(|segment| segment.number <= number);
        let count_up_to = |number: u64| unlisted + listed_up_to(number);
        let (known, before) = (self.points.len(), self.points.last().map(|point| point.transaction));
        // Only a compaction makes an append-only key's changes final. Damage and changed file times also remove
        // rollback points, and then the flag must carry over to the next point.
        let is_carried = std::mem::take(&mut self.carries_append_only);
        let is_not_final = self.points.iter().any(|point| {
            point.append_only
                && !point.is_whole_after(unlisted, segments)
                && (is_carried || has_damaged_files || count_up_to(point.transaction) == point.segments)
        });
        let is_unknown = self.lost_at.is_some();
        self.points.retain(|point| point.is_whole_after(unlisted, segments));
        self.older_points.take_if(|_| self.points.is_empty());
        let last = self.points.last().map(|point| point.transaction);

        let new = segments.get(last.map_or(0, listed_up_to)..).unwrap_or_default();
        // A gap in the numbers means a compaction, after which only the newest commit is sure to be complete.
        let is_gapless = before
            .zip(new.last())
            .is_some_and(|(before, newest)| self.points.len() == known && newest.number - before == new.len() as u64);
        let Some(newest) = new.last() else {
            self.points.last_mut().into_iter().for_each(|point| point.append_only |= is_not_final);
            return;
        };
        let mut bytes = last.map_or(files.unlisted, |last| files.up_to(last)).bytes.unsigned_abs();
        for segment in new {
            bytes += segment.bytes;
            if segment != newest && !(is_gapless && segment.bytes == COMMIT_SEGMENT_BYTES) {
                continue;
            }
            let act = self.act(segment.modified);
            self.points.push(Point {
                transaction: segment.number,
                segments: count_up_to(segment.number),
                bytes: (!has_damaged_files).then_some(bytes),
                repokey: repokey.to_owned(),
                append_only: self.is_append_only_present || is_not_final || is_unknown,
                last_write: self.last_write.min(Some(act.time)),
                act,
            });
        }
    }

    /// Removes points that are kept elsewhere, but not what they tell about the present.
    pub(super) fn drop_points(&mut self, positions: Range<usize>) {
        let (next, mut append_only) = (positions.start, false);
        for point in self.points.drain(positions) {
            append_only |= point.append_only;
            if let Some(rollback) = self.rollback.as_mut().filter(|last| point.transaction > last.to.transaction) {
                rollback.written_since.extend(point.act.keys);
            }
        }
        self.points.shrink_to_fit();
        self.points.get_mut(next).into_iter().for_each(|point| point.append_only |= append_only);
    }

    fn act(&self, time: Timestamp) -> Attribution {
        Attribution { time: whole_second(time), keys: self.present.iter().cloned().collect() }
    }

    /// Whether a compaction would make an append-only key's changes final, even if that key has since been removed.
    pub fn has_append_only_commits(&self) -> bool {
        self.lost_at.is_some() || self.points.iter().any(|point| point.append_only)
    }

    pub fn rolled_back_at(&self) -> Option<Timestamp> {
        self.rollback.as_ref().map(|rollback| rollback.time)
    }

    pub fn is_rolling_back(&self) -> bool {
        self.rollback.as_ref().is_some_and(|rollback| !rollback.is_finished)
    }

    /// The last rollback that has undone commits.
    pub fn last_rollback(&self) -> Option<RolledBack> {
        let rollback = self.rollback.as_ref().filter(|last| last.has_undone_commits)?;
        Some(RolledBack { at: rollback.time, to: rollback.to.act.time })
    }

    /// When the first commit after the compaction that ended with `transaction` was made, if there is one.
    pub fn first_commit_after(&self, transaction: Option<u64>) -> Option<Timestamp> {
        let position = self.points.iter().position(|point| Some(point.transaction) == transaction);
        self.points.get(position.map_or(0, |position| position + 1)).map(|point| point.act.time)
    }

    pub fn last_transaction(&self) -> Option<u64> {
        self.points.last().map(|point| point.transaction)
    }

    /// Changes with each commit and each new repokey.
    pub fn mark(&self) -> String {
        format!("{} {} {}", self.last_commit().unwrap_or_default(), self.manifest, self.repokey)
    }

    pub fn last_commit(&self) -> Option<u64> {
        self.last_transaction().max(self.integrity.last_commit().map(|last| last.number))
    }

    pub(super) fn describe(&self, point: &Point) -> Transaction {
        let has_other_repokey = point.repokey != self.repokey;
        Transaction {
            number: point.transaction,
            act: point.act.clone(),
            has_other_repokey,
            added_bytes: None,
            has_deleted: None,
        }
    }

    /// Returns false if the repository is at that point already.
    pub(super) fn request_rollback(&mut self, transaction: u64, now: Timestamp) -> Result<bool> {
        let to = self.points.iter().find(|point| point.transaction == transaction);
        let to = to.with_context(|| {
            format!(
                "cannot roll back to transaction {transaction}. Run the command without --to to list the \
                 transactions that are available."
            )
        })?;
        let has_undone_commits = self.points.last() != Some(to);
        if !has_undone_commits && to.repokey == self.repokey {
            return Ok(false);
        }
        self.rollback = Some(Rollback {
            time: now,
            to: to.clone(),
            has_undone_commits,
            is_finished: false,
            written_since: BTreeSet::new(),
        });
        Ok(true)
    }

    /// Drops the points that an unfinished rollback is about to undo.
    pub(super) fn forget_undone_points(&mut self) {
        if let Some(rollback) = self.rollback.as_ref().filter(|rollback| !rollback.is_finished) {
            self.points.retain(|point| point.transaction <= rollback.to.transaction);
        }
    }

    /// The advice that a client is shown after a rollback, until its key has committed again.
    pub fn rollback_advice(&self, fingerprint: &str, now: Timestamp) -> Option<String> {
        let rollback = self.rollback.as_ref().filter(|last| last.has_undone_commits)?;
        let since = self.points.iter().filter(|point| point.transaction > rollback.to.transaction);
        let has_written =
            since.flat_map(|point| &point.act.keys).chain(&rollback.written_since).any(|key| key == fingerprint);
        (!has_written && now < after(rollback.time, ADVISE_FOR)).then(|| {
            format!(
                "The repository was rolled back to {}. {}",
                rollback.to.act.time,
                replay_remedy(&self.repository_id)
            )
        })
    }

    /// Records that the key was used, and forgets the keys that are not in `grants`.
    pub fn note_use(&mut self, fingerprint: &str, now: Timestamp, grants: &[Grant]) {
        self.keys_last_used.retain(|known, _| grants.iter().any(|grant| grant.key.fingerprint() == known));
        self.keys_last_used.insert(fingerprint.to_owned(), whole_second(now));
    }
}

fn unlisted(files: &Files) -> usize {
    files.unlisted.segments.try_into().unwrap_or_default()
}
