//! Which segments are damaged, and whether putting segments back has made up for all that was lost.

use std::{borrow::Cow, collections::BTreeMap};

use borg_contract::{integrity::DamageKind::SegmentsDamaged, upkeep::outcome::Fault};
use borg_storage::format::segments::COMMIT_SEGMENT_BYTES;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{
    History,
    damage::CommitSegments,
    record::{RepositoryState, Segment, whole_second},
};

const MAX_NAMED: usize = 6;
const SHRUNK: &str = "A segment (data file) of the repository is missing or truncated.";
const UNPROVEN: &str = "The segments (data files) that were known to be damaged are intact again, but only a check can \
    tell whether anything else is missing.";

#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Loss {
    segments: BTreeMap<u64, Fault>,
    /// These two are as they were in the [`History`] before the damage.
    shape: Option<CommitSegments>,
    pub whole_since: Option<Timestamp>,
    /// Whether the repository has as many segments and bytes as `shape` again.
    has_its_shape: bool,
    has_put_back: bool,
    /// Whether there was a sign of damage that only borg's check can rule out.
    needs_check: bool,
    /// Whether a segment has become intact in some other way than by a repair.
    has_changed_by_itself: bool,
    /// Borg builds a new index without a missing segment, and its check then finds nothing wrong.
    has_lost_the_index: bool,
}

impl Loss {
    pub fn new(shape: Option<CommitSegments>, whole_since: Option<Timestamp>) -> Self {
        Self { shape, whole_since, ..Self::default() }
    }

    fn looks_whole(&self) -> bool {
        self.segments.is_empty() && self.has_put_back && self.has_its_shape
    }

    /// Whether the very segments that were lost are all back.
    pub fn is_made_up(&self) -> bool {
        self.looks_whole() && !self.has_changed_by_itself
    }

    fn finding(&self) -> String {
        let mut parts: Vec<String> =
            self.segments.iter().take(MAX_NAMED).map(|(number, fault)| format!("{number} {fault}")).collect();
        let more = self.segments.len().saturating_sub(MAX_NAMED);
        parts.extend((more > 0).then(|| format!("{more} more {} damaged", if more == 1 { "is" } else { "are" })));
        match parts.as_slice() {
            [] => UNPROVEN.to_owned(),
            [only] => format!("The repository's segment (data file) {only}."),
            [earlier @ .., last] => format!("The repository's segment (data file) {}, and {last}.", earlier.join(", ")),
        }
    }
}

impl History {
    pub fn damaged_segments(&self) -> BTreeMap<u64, Fault> {
        self.loss.as_ref().map(|loss| loss.segments.clone()).unwrap_or_default()
    }

    /// Call this before the history's shape is updated. `newest` is the last commit.
    pub(super) fn look_for_damaged_segments(&mut self, seen: &RepositoryState, newest: u64) {
        let is_there = |number: &u64| seen.segments.binary_search_by_key(number, |segment| segment.number).is_ok();
        let shrunk = self.shape.map(|before| (before, seen.up_to(before.transaction)));
        let shrunk = shrunk.filter(|(before, now)| {
            now.bytes < before.bytes && (newest == before.transaction || now.segments == before.segments)
        });
        if let Some((before, now)) = shrunk {
            let known = self.damaged_segments();
            let absent: Vec<u64> = seen.absent.iter().copied().filter(|number| !known.contains_key(number)).collect();
            let loss = self.suspect(SHRUNK, seen.now);
            // The loss's own shape does not cover the segments that were written since.
            loss.needs_check |= loss.shape.is_some_and(|shape| shape.transaction != before.transaction);
            // The hints can list segments that a compaction has removed, and those must never be put back.
            if absent.len() + now.segments == before.segments {
                self.note_segments(absent.into_iter().map(|number| (number, Fault::Missing)), seen.now);
            }
            self.shape = Some(now);
        }
        let fault = |number: &u64| (*number, if is_there(number) { Fault::Truncated } else { Fault::Missing });
        self.note_segments(seen.lacking.iter().map(fault), seen.now);

        let Some(loss) = &mut self.loss else { return };
        loss.has_lost_the_index |= seen.index.is_none();
        loss.has_its_shape = loss.shape.is_none_or(|before| {
            let now = seen.up_to(before.transaction);
            now.segments >= before.segments && now.bytes >= before.bytes
        });
        if loss.is_made_up() && !loss.needs_check && !self.needs_new_index {
            self.whole_since = self.loss.take().and_then(|loss| loss.whole_since);
            self.clear(SegmentsDamaged);
            self.integrity.awaits_check = false;
            let is_proven = self.verify_wanted_at.is_none() && !self.is_damaged();
            self.integrity.checked_at = is_proven.then(|| whole_second(seen.now));
        }
    }

    /// Records damage that a verify has to look into.
    fn suspect(&mut self, finding: &str, now: Timestamp) -> &mut Loss {
        self.note(SegmentsDamaged, finding, now);
        if self.integrity.awaits_check {
            self.set_finding(finding, false);
        }
        self.verify_wanted_at = Some(now);
        self.loss.get_or_insert_default()
    }

    pub fn note_failed_check(&mut self, finding: &str, now: Timestamp) {
        let loss = self.suspect(finding, now);
        (loss.needs_check, loss.has_put_back) = (true, false);
        if loss.segments.is_empty() {
            self.set_finding(finding, false);
        }
    }

    /// Where one segment is damaged, others may be, so a new one makes a verify due.
    pub fn note_segments(&mut self, segments: impl IntoIterator<Item = (u64, Fault)>, now: Timestamp) {
        let known = self.damaged_segments();
        let new: Vec<(u64, Fault)> = segments
            .into_iter()
            .filter(|(number, fault)| known.get(number).is_none_or(|known| known != fault && *fault == Fault::Missing))
            .collect();
        if !new.is_empty() {
            self.suspect(SHRUNK, now).segments.extend(new);
            self.update_finding();
        }
    }

    /// The same, from the verify that began at `started_at`, which goes on to read the others.
    pub fn note_verified_segment(&mut self, number: u64, fault: Fault, started_at: Timestamp, now: Timestamp) {
        let wanted_at = self.verify_wanted_at.or(Some(started_at));
        self.suspect(SHRUNK, now).segments.insert(number, fault);
        self.verify_wanted_at = wanted_at;
        self.update_finding();
    }

    /// Records that these segments, which were known to be damaged, have been read and found intact.
    pub fn note_intact(&mut self, numbers: &[u64]) {
        let Some(loss) = &mut self.loss else { return };
        let count = loss.segments.len();
        loss.segments.retain(|number, _| !numbers.contains(number));
        if loss.segments.len() < count {
            (loss.has_put_back, loss.needs_check, loss.has_changed_by_itself) = (true, true, true);
            self.update_finding();
        }
    }

    pub fn note_put_back(&mut self, number: u64) {
        if let Some(loss) = &mut self.loss {
            loss.segments.remove(&number);
            loss.has_put_back = true;
        }
        // The damaged file may have been the longer one.
        self.shape = None;
        self.update_finding();
    }

    /// Records that the verify that began at `started_at` has read every segment.
    pub fn finish_verify(&mut self, started_at: Timestamp, now: Timestamp) {
        let is_damaged = self.is_damaged();
        self.read_at = Some(now);
        self.verify_wanted_at.take_if(|wanted_at| *wanted_at <= started_at || !is_damaged);
        self.integrity.checked_at = (!is_damaged && !self.needs_new_index).then(|| whole_second(now));
    }

    /// Whether borg's check is all that is left to do after a repair.
    pub fn awaits_check(&self) -> bool {
        let is_only_damage = self.integrity.damage.iter().all(|damage| damage.kind == SegmentsDamaged);
        is_only_damage && self.loss.as_ref().is_some_and(Loss::looks_whole)
    }

    pub fn has_shrunk(&self) -> bool {
        self.lost_commit.is_some() || self.loss.as_ref().is_some_and(|loss| !loss.has_its_shape)
    }

    /// The missing segments that borg's check cannot miss, because the index was lost too.
    pub fn hidden_from_check(&self) -> Vec<u64> {
        let segments = self.loss.iter().filter(|loss| loss.has_lost_the_index).flat_map(|loss| &loss.segments);
        segments.filter(|(_, fault)| **fault == Fault::Missing).map(|(number, _)| *number).collect()
    }

    /// Whether every segment that is known to have been lost is back.
    pub fn lacks_no_segment(&self) -> bool {
        self.loss.as_ref().is_none_or(Loss::looks_whole)
    }

    pub fn is_repaired(&self) -> bool {
        self.loss.as_ref().is_some_and(Loss::is_made_up)
    }

    /// The segments after a rollback's target are set aside, and their numbers will be used again.
    pub(super) fn forget_damage_after(&mut self, transaction: u64) {
        self.loss.iter_mut().for_each(|loss| loss.segments.retain(|number, _| *number <= transaction));
    }

    /// `segments`, and a stand-in for each missing one, so that the points after it last until it is put back.
    pub(super) fn with_missing<'a>(&self, segments: &'a [Segment]) -> Cow<'a, [Segment]> {
        let mut all = Cow::Borrowed(segments);
        for number in
            self.damaged_segments().into_keys().filter(|number| Some(*number) < segments.last().map(|last| last.number))
        {
            let point = self.points.iter().find(|point| point.transaction == number);
            let modified = point.map_or(Timestamp::MIN, |point| point.act.time);
            let stand_in = Segment { number, bytes: COMMIT_SEGMENT_BYTES, modified, is_commit: point.is_some() };
            match all.binary_search_by_key(&number, |segment| segment.number) {
                Ok(position) if point.is_some() => all.to_mut().splice(position..=position, [stand_in]).for_each(drop),
                Ok(_) => {}
                Err(position) => all.to_mut().insert(position, stand_in),
            }
        }
        all
    }

    fn update_finding(&mut self) {
        if let Some((finding, awaits_check)) = self.loss.as_ref().map(|loss| (loss.finding(), loss.segments.is_empty()))
        {
            self.set_finding(&finding, awaits_check);
        }
    }

    fn set_finding(&mut self, finding: &str, awaits_check: bool) {
        self.integrity.awaits_check = awaits_check;
        let of_segments = self.integrity.damage.iter_mut().filter(|damage| damage.kind == SegmentsDamaged);
        of_segments.for_each(|damage| finding.clone_into(&mut damage.finding));
    }
}
