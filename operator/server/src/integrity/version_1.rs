//! Reads what a history of version 1 knows about damage.

use std::collections::BTreeMap;

use borg_contract::{
    integrity::{DamageKind, Integrity},
    upkeep::outcome::Fault,
};
use jiff::Timestamp;
use serde::Deserialize;

use super::state::{Archives, BadSegments, Check, Commit, Extent, Index, Loss, LostCommit, State, Watch};

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Version1 {
    pub integrity: Integrity,
    whole_since: Option<Timestamp>,
    shape: Option<Shape>,
    lost_commit: Option<StoredCommit>,
    loss: Option<StoredLoss>,
    read_at: Option<Timestamp>,
    verify_wanted_at: Option<Timestamp>,
    needs_new_index: bool,
}

#[derive(Clone, Copy, Deserialize)]
struct Shape {
    transaction: u64,
    #[serde(flatten)]
    extent: Extent,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct StoredCommit {
    found_at: Timestamp,
    shape: Option<Shape>,
    manifest: String,
    committed_at: Option<Timestamp>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct StoredLoss {
    segments: BTreeMap<u64, Fault>,
    /// These two are from before the damage.
    shape: Option<Shape>,
    whole_since: Option<Timestamp>,
    needs_check: bool,
    has_lost_the_index: bool,
}

impl Version1 {
    /// `last_point` is the number and the time of the history's last transaction.
    pub fn into_state(self, last_point: Option<(u64, Timestamp)>, is_rolling_back: bool) -> State {
        let found_at = |kind| self.integrity.damage.iter().find(|one| one.kind == kind).map(|one| one.found_at);
        let before = self.loss.unwrap_or_default();
        let since = before.whole_since.or(self.whole_since).or(last_point.map(|(_, time)| time));
        let Some(whole_since) = since.or(found_at(DamageKind::ConfigMissing)) else { return State::Empty };

        let shape = if is_rolling_back { None } else { before.shape.or(self.shape) };
        let last = shape.map(|Shape { transaction: number, extent }| {
            let point = last_point.filter(|(last, _)| *last == number);
            Commit { number, extent, time: point.map_or(whole_since, |(_, time)| time), manifest: None }
        });
        let commit = self.lost_commit.map(|StoredCommit { found_at, shape, manifest, committed_at }| {
            let time = committed_at.unwrap_or(found_at);
            let seen = shape.map(|Shape { transaction: number, extent }| Commit {
                number,
                extent,
                time,
                manifest: Some(manifest),
            });
            let number = shape.map(|shape| shape.transaction).or(last_point.map(|(last, _)| last.saturating_add(1)));
            LostCommit { found_at, number: number.unwrap_or_default(), seen }
        });
        let segments = found_at(DamageKind::SegmentsDamaged).or(commit.as_ref().map(|lost| lost.found_at));
        let missing = |shape: Shape| {
            let named = before.segments.range(..=shape.transaction);
            Extent::new(named.filter(|(_, fault)| **fault == Fault::Missing).count(), 0)
        };
        let shortfall = if commit.is_none() { before.shape.map(missing) } else { None };
        let segments = segments.map(|found_at| BadSegments {
            found_at,
            // The next listing measures the bytes, and must not take the missing segments for a compaction.
            shortfall,
            check: match (before.segments.is_empty() && commit.is_none(), before.needs_check) {
                (true, _) => Check::Due,
                (_, true) => Check::Failed,
                _ => Check::NotNeeded,
            },
            named: before.segments,
            has_lost_the_index: before.has_lost_the_index,
        });
        let suspected_at = if segments.is_some() { self.verify_wanted_at } else { None };
        let (repository, config) = (found_at(DamageKind::RepositoryMissing), found_at(DamageKind::ConfigMissing));
        let watch = Watch {
            last: if commit.is_none() { last } else { None },
            archives: self.integrity.history_lost_at.map_or(Archives::Watched, |_| Archives::Unchecked),
            index: if self.needs_new_index { Index::Wrong } else { Index::Usable },
            whole_since,
            read_at: self.read_at.or(self.integrity.checked_at),
            passed_at: self.integrity.checked_at,
        };
        State::of(watch, Loss { repository, config, commit, segments, suspected_at })
    }
}
