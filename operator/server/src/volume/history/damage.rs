//! Distinguishes data loss from borg's normal work, and records it. Borg keeps no such record: it falls back to an
//! earlier commit, and after a repair its files look the same as after a compaction.

use borg_contract::{
    integrity::{Damage, DamageKind, Integrity},
    upkeep::inventory::KnownLosses,
};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{
    History,
    loss::Loss,
    record::{RepositoryState, Segment, whole_second},
    scan::Scan,
};

/// The segments up to one commit. Borg removes none of them without a later commit, and never shortens one.
#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
pub(super) struct CommitSegments {
    pub transaction: u64,
    pub segments: usize,
    pub bytes: u64,
}

/// The state of the repository before it lost its last commit.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct LostCommit {
    pub found_at: Timestamp,
    shape: Option<CommitSegments>,
    manifest: String,
    /// The time of its file.
    #[serde(default)]
    pub committed_at: Option<Timestamp>,
}

impl CommitSegments {
    pub fn of(segments: &[Segment], transaction: u64) -> Self {
        let within = || segments.iter().filter(|segment| segment.number <= transaction);
        Self { transaction, segments: within().count(), bytes: within().map(|segment| segment.bytes).sum() }
    }
}

impl RepositoryState {
    pub fn up_to(&self, transaction: u64) -> CommitSegments {
        let CommitSegments { segments, bytes, .. } = CommitSegments::of(&self.segments, transaction);
        CommitSegments { transaction, segments: self.unlisted.segments + segments, bytes: self.unlisted.bytes + bytes }
    }
}

impl LostCommit {
    pub fn shape(&self) -> Option<CommitSegments> {
        self.shape
    }

    /// Whether a file with this time was written after the loss. The volume's clock can be ahead of the server's.
    pub fn precedes(&self, modified: Timestamp) -> bool {
        self.found_at < modified && self.committed_at.is_none_or(|time| time.as_second() < modified.as_second())
    }
}

impl History {
    pub(super) fn after_its_loss(now: Timestamp) -> Self {
        let integrity = Integrity { history_lost_at: Some(whole_second(now)), ..Integrity::default() };
        Self { integrity, ..Self::default() }
    }

    pub(super) fn take_in(&mut self, scan: &Scan, now: Timestamp) {
        if *scan != Scan::NoConfig {
            self.clear(DamageKind::ConfigMissing);
        }
        let had_commit = self.last_commit();
        match scan {
            Scan::Committed(seen, _) => self.advance(seen),
            Scan::NoConfig => {
                let finding =
                    "The repository's config file is missing or damaged, but its segments (data files) still exist.";
                self.note(DamageKind::ConfigMissing, finding, now);
            }
            // `borg init` is making another repository.
            Scan::NoSegments(Some(id)) | Scan::NoCommit(id) if *id != self.repository_id => {}
            Scan::NoCommit(_) => had_commit.into_iter().for_each(|number| self.note_lost_commit(number, now)),
            Scan::NoSegments(_) if had_commit.is_none() || self.integrity.has(DamageKind::RepositoryMissing) => {}
            // A client with full access has run `borg delete` on it.
            Scan::NoSegments(None)
                if !self.present.is_empty() && !self.is_append_only_present && !self.is_guarded_present =>
            {
                self.reset()
            }
            Scan::NoSegments(_) => self.note(
                DamageKind::RepositoryMissing,
                "All of the repository's segments are gone from its volume.",
                now,
            ),
        }
    }

    /// Call this before the rollback points are updated.
    pub(super) fn look_for_losses(&mut self, seen: &RepositoryState) {
        let Some(newest) = seen.segments.last().map(|segment| segment.number) else { return };
        self.whole_since.get_or_insert(seen.now);
        self.clear(DamageKind::RepositoryMissing);
        if let Some(lost) = self.last_commit().max(seen.index).filter(|known| *known > newest) {
            self.note_lost_commit(lost, seen.now);
        }
        let is_back = |lost: &LostCommit| {
            lost.shape == Some(seen.up_to(newest))
                && seen.manifest.as_ref().is_some_and(|manifest| manifest.digest == lost.manifest)
        };
        if self.lost_commit.take_if(|lost| is_back(lost)).is_some() {
            self.clear(DamageKind::CommitLost);
        }

        self.look_for_damaged_segments(seen, newest);
        // Until borg has written the index, a compaction may still remove segments.
        if seen.index == Some(newest) {
            self.shape = Some(seen.up_to(newest));
        }
    }

    pub fn last_commit(&self) -> Option<u64> {
        self.last_transaction().max(self.shape.map(|shape| shape.transaction))
    }

    /// The number and the time of the commit that is lost.
    pub fn lost_commit(&self) -> Option<(u64, Timestamp)> {
        let lost = self.lost_commit.as_ref()?;
        Some((lost.shape?.transaction, lost.committed_at?))
    }

    fn note_lost_commit(&mut self, number: u64, now: Timestamp) {
        let shape = self.shape.take().filter(|shape| shape.transaction == number);
        let committed_at = self.points.iter().rfind(|point| point.transaction == number).map(|point| point.act.time);
        self.lost_commit.get_or_insert_with(|| LostCommit {
            found_at: now,
            shape,
            manifest: self.manifest.clone(),
            committed_at,
        });
        let finding = format!(
            "The repository has lost its commit {number}, so borg falls back to an earlier one, \
             and the latest backup may be missing."
        );
        self.note(DamageKind::CommitLost, &finding, now);
    }

    pub fn note(&mut self, kind: DamageKind, finding: &str, now: Timestamp) {
        if self.integrity.has(kind) {
            return;
        }
        self.integrity.damage.push(Damage { kind, finding: finding.to_owned(), found_at: whole_second(now) });
        self.integrity.damage.sort_by_key(|damage| damage.kind);
        self.integrity.checked_at = None;
        match kind {
            DamageKind::ConfigMissing => return,
            DamageKind::SegmentsDamaged => self.loss = Some(Loss::new(self.shape, self.whole_since)),
            // Putting segments back does not make up for another loss.
            _ => self.loss.iter_mut().for_each(|loss| loss.whole_since = Some(now)),
        }
        self.whole_since = Some(now);
    }

    pub(super) fn clear(&mut self, kind: DamageKind) {
        self.integrity.damage.retain(|damage| damage.kind != kind);
    }

    /// Records that borg found no errors in the segments or the index. Borg cannot detect a lost commit or a lost
    /// history, so those stay until a user `accepts` them. Returns the damage that was cleared.
    pub fn pass_check(&mut self, accepts: bool, now: Timestamp) -> Vec<Damage> {
        let (cleared, staying): (Vec<Damage>, Vec<Damage>) = std::mem::take(&mut self.integrity.damage)
            .into_iter()
            .partition(|damage| accepts || damage.kind == DamageKind::SegmentsDamaged);
        self.integrity.checked_at = staying.is_empty().then(|| whole_second(now));
        self.integrity.damage = staying;
        if accepts {
            (self.lost_commit, self.integrity.history_lost_at) = (None, None);
        }
        (self.read_at, self.verify_wanted_at, self.needs_new_index) = (Some(now), None, false);
        let loss = self.loss.take();
        self.integrity.awaits_check = false;
        self.carries_append_only |= loss.is_some();
        match loss.filter(|loss| loss.is_made_up() && cleared.len() == 1) {
            Some(loss) => self.whole_since = loss.whole_since,
            // More may have been lost since the damage was first noted.
            None if !cleared.is_empty() => self.whole_since = Some(now),
            None => {}
        }
        cleared
    }

    pub fn is_damaged(&self) -> bool {
        !self.integrity.damage.is_empty()
    }

    pub fn is_in_trouble(&self) -> bool {
        self.integrity.is_verified() == Some(false)
    }

    /// `None` until there is a commit.
    pub fn watched_since(&self) -> Option<Timestamp> {
        self.whole_since
    }

    pub fn last_read_at(&self) -> Option<Timestamp> {
        self.read_at.or(self.integrity.checked_at)
    }

    /// The losses to report to an export.
    pub fn watch(&self, now: Timestamp) -> KnownLosses {
        KnownLosses { whole_since: self.whole_since.unwrap_or(now), is_damaged: self.is_damaged() }
    }
}
