//! The history as it is stored, and how a look at the repository moves it on. Its JSON is a stored format.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use anyhow::{Context, Result};
use borg_crds::{keys::Grant, period::after};
use borg_storage::{
    manifest::Manifest,
    upkeep::{Act, Transaction, replay_remedy},
};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

const ADVISE_FOR: Duration = Duration::from_hours(30 * 24);

#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct History {
    pub repository_id: String,
    pub last_write: Option<Timestamp>,
    pub keys_last_used: BTreeMap<String, Timestamp>,
    pub repokey_change: Option<Act>,
    /// The keys that had a session at the last update. Whatever happens until the next one is theirs.
    pub(super) present: BTreeSet<String>,
    pub(super) is_append_only_present: bool,
    pub(super) manifest: String,
    /// Names the copy of the config that is in force.
    pub(super) repokey: String,
    pub(super) points: Vec<Point>,
    pub(super) rollback: Option<Rollback>,
}

/// A commit that can be returned to.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Point {
    pub transaction: u64,
    #[serde(flatten)]
    pub act: Act,
    /// How many segments it consists of. With any of them gone, returning to it would destroy the repository.
    segments: usize,
    pub repokey: String,
    /// An append-only key may have made it.
    #[serde(default)]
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
pub(super) struct Sighting {
    pub now: Timestamp,
    pub repository_id: String,
    /// In order, ending with the last commit.
    pub segments: Vec<Segment>,
    pub manifest: Option<Manifest>,
    pub repokey: String,
}

pub(super) struct Segment {
    pub number: u64,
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
    pub(super) fn advance(&mut self, seen: &Sighting) {
        // A client can garble the id in the config, but cannot touch the segments.
        if self.repository_id != seen.repository_id
            && !self.points.iter().any(|point| point.is_whole_in(&seen.segments))
        {
            *self = Self {
                repository_id: seen.repository_id.clone(),
                repokey: seen.repokey.clone(),
                keys_last_used: self.keys_last_used.clone(),
                present: self.present.clone(),
                is_append_only_present: self.is_append_only_present,
                ..Self::default()
            };
        }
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

    fn add_points(&mut self, seen: &Sighting, repokey: &str) {
        let count_up_to = |number: u64| seen.segments.partition_point(|segment| segment.number <= number);
        let (known, before) = (self.points.len(), self.points.last().map(|point| point.transaction));
        self.points.retain(|point| point.is_whole_in(&seen.segments));
        let last = self.points.last().map(|point| point.transaction);

        let new = seen.segments.get(last.map_or(0, count_up_to)..).unwrap_or_default();
        // A gap means a compaction, and then only the newest commit is sure to be whole.
        let is_gapless = before
            .zip(new.last())
            .is_some_and(|(before, newest)| self.points.len() == known && newest.number - before == new.len() as u64);
        let Some((newest, earlier)) = new.split_last() else { return };
        for segment in earlier.iter().filter(|segment| segment.is_commit && is_gapless).chain([newest]) {
            let act = self.act(segment.modified);
            self.points.push(Point {
                transaction: segment.number,
                segments: count_up_to(segment.number),
                repokey: repokey.to_owned(),
                append_only: self.is_append_only_present,
                last_write: self.last_write.min(Some(act.time)),
                act,
            });
        }
    }

    fn act(&self, time: Timestamp) -> Act {
        Act { time: whole_second(time), keys: self.present.iter().cloned().collect() }
    }

    /// Whether a compaction would make the work of an append-only key final, even of one that is removed by now.
    pub fn has_append_only_commits(&self) -> bool {
        self.points.iter().any(|point| point.append_only)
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

fn whole_second(time: Timestamp) -> Timestamp {
    Timestamp::from_second(time.as_second()).unwrap_or(time)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Odd segments are commits, and each was written at the second of its number.
    fn see(history: &mut History, key: &str, segments: &[u64], manifest: u64, repokey: &str) {
        let time = |second: u64| Timestamp::from_second(second as i64).unwrap();
        let segment = |&number: &u64| Segment { number, modified: time(number), is_commit: number % 2 == 1 };
        history.present = [key.to_owned()].into();
        history.advance(&Sighting {
            now: time(100),
            repository_id: "id".to_owned(),
            segments: segments.iter().map(segment).collect(),
            manifest: Some(Manifest { digest: manifest.to_string(), stored: time(segments[segments.len() - 2]) }),
            repokey: repokey.to_owned(),
        });
    }

    fn points(history: &History) -> Vec<String> {
        let describe = |point: &Point| format!("{} {} {}", point.transaction, point.act.keys.join("+"), point.repokey);
        history.points.iter().map(describe).collect()
    }

    fn after_two_backups() -> History {
        let mut history = History::default();
        see(&mut history, "owner", &[0, 1], 0, "good");
        see(&mut history, "web", &[0, 1, 2, 3], 2, "good");
        history
    }

    #[test]
    fn every_commit_is_a_point_with_the_repokey_from_before_its_session() {
        let mut history = after_two_backups();
        see(&mut history, "intruder", &[0, 1, 2, 3, 4, 5, 6, 7], 6, "bad");
        assert_eq!(points(&history), ["1 owner good", "3 web good", "5 intruder good", "7 intruder good"]);
        assert_eq!(history.repokey_change.unwrap().keys, ["intruder"]);
    }

    #[test]
    fn a_compaction_ends_the_points_before_it_and_moves_neither_last_write_nor_repokey() {
        let mut history = after_two_backups();
        see(&mut history, "intruder", &[0, 1, 2, 3], 2, "bad");
        see(&mut history, "owner", &[2, 4, 5, 6, 7], 2, "bad");
        assert_eq!(points(&history), ["7 owner good"]);
        assert_eq!(history.last_write.unwrap().as_second(), 2);
        assert!(history.request_rollback(3, Timestamp::MAX).is_err());
        assert!(history.request_rollback(7, Timestamp::MAX).unwrap());
    }

    #[test]
    fn a_gap_that_a_client_can_cause_ends_no_earlier_point() {
        let mut history = after_two_backups();
        see(&mut history, "intruder", &[0, 1, 2, 3, 5, 8, 9], 8, "good");
        assert_eq!(points(&history), ["1 owner good", "3 web good", "9 intruder good"]);
    }

    #[test]
    fn a_garbled_id_ends_no_point() {
        let mut history = after_two_backups();
        history.repository_id = "as it was before".to_owned();
        see(&mut history, "intruder", &[0, 1, 2, 3], 2, "bad");
        assert_eq!(points(&history), ["1 owner good", "3 web good"]);
    }

    #[test]
    fn the_stored_form_is_read() {
        let point = r#"{"transaction":1,"time":"2026-12-01T00:00:00Z","keys":["k"],"segments":2,"repokey":"a",
            "appendOnly":true,"lastWrite":"2026-12-01T00:00:00Z"}"#;
        let json = format!(
            r#"{{"repositoryId":"id","lastWrite":"2026-12-01T00:00:00Z","keysLastUsed":{{"k":"2026-12-01T00:00:00Z"}},
            "repokeyChange":null,"present":[],"isAppendOnlyPresent":false,"manifest":"m","repokey":"a","points":[{point}],
            "rollback":{{"time":"2026-12-02T00:00:00Z","to":{point},"hasUndoneCommits":true,"isFinished":true}}}}"#
        );
        let history: History = serde_json::from_str(&json).unwrap();
        assert_eq!(points(&history), ["1 k a"]);
        assert_eq!(serde_json::to_value(history).unwrap(), json.parse::<serde_json::Value>().unwrap());
    }
}
