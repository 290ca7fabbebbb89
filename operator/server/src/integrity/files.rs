//! Tells a loss from borg's normal work, by comparing a listing with the last commit that was seen.

use borg_contract::upkeep::outcome::Fault;
use jiff::Timestamp;

use super::{
    observation::Files,
    state::{Archives, BadSegments, Commit, Extent, Index, Loss, LostCommit, Watch},
};

pub(super) fn compare(watch: &mut Watch, loss: &mut Loss, files: &Files, recorded: Option<&Commit>, now: Timestamp) {
    let Some(newest) = files.last_commit() else { return };
    if loss.commit.take_if(|lost| lost.seen.as_ref().is_some_and(|seen| seen.is_same(&newest))).is_some() {
        watch.last = Some(newest.clone());
        loss.segments.iter_mut().for_each(|bad| bad.shortfall = Some(Extent::NONE));
    }
    let known = watch.last.as_ref().map(|last| last.number);
    // The index stays ahead until borg next opens the repository.
    let indexed = if loss.commit.is_none() { files.index } else { None };
    if let Some(number) = known.max(indexed).filter(|number| *number > newest.number) {
        lose_commit(watch, loss, number, recorded.cloned(), now);
    }

    measure(watch, loss, files, newest.number, now);
    let fault = |number: &u64| (*number, if files.has(*number) { Fault::Truncated } else { Fault::Missing });
    name(loss, &Vec::from_iter(files.lacking.iter().map(fault)), now);
    // Until borg has written the index, a compaction may still remove segments.
    if files.index.is_none_or(|index| index >= newest.number) {
        advance(watch, loss, files, newest);
    }

    watch.index = match (watch.index, files.index) {
        (Index::Wrong, _) => Index::Wrong,
        (_, None) => Index::Missing,
        (_, Some(_)) => Index::Usable,
    };
    loss.segments.iter_mut().for_each(|bad| bad.has_lost_the_index |= files.index.is_none());
}

/// Borg falls back to an earlier commit. That one is whole if it still has the extent that was `recorded` for it.
pub(super) fn lose_commit(watch: &mut Watch, loss: &mut Loss, number: u64, recorded: Option<Commit>, now: Timestamp) {
    let is_before_proof =
        |commit: &Commit| matches!(watch.archives, Archives::Proven { transaction, .. } if commit.number < transaction);
    let recorded = recorded.filter(|commit| !is_before_proof(commit));
    let seen = watch.last.take().filter(|last| last.number == number);
    loss.commit.get_or_insert(LostCommit { found_at: now, number, seen });
    match (&recorded, &mut loss.segments) {
        (None, bad) => bad.get_or_insert_with(|| BadSegments::new(now)).shortfall = None,
        (Some(_), bad) => bad.iter_mut().for_each(|bad| bad.shortfall = Some(Extent::NONE)),
    }
    watch.last = recorded;
}

/// Records what the last known commit lacks.
fn measure(watch: &mut Watch, loss: &mut Loss, files: &Files, newest: u64, now: Timestamp) {
    let Some(last) = &watch.last else { return };
    let shortfall = last.extent - files.up_to(last.number);
    let known = loss.segments.as_ref().and_then(|bad| bad.shortfall).unwrap_or(Extent::NONE);
    let is_named = |number: &u64| loss.segments.as_ref().is_some_and(|bad| bad.named.contains_key(number));
    let missed = files.lacking.iter().filter(|number| **number <= last.number && !files.has(**number));
    let missed = Extent::new(missed.filter(|number| !is_named(number)).count(), 0);

    if newest > last.number && shortfall.segments > (known + missed).segments {
        // This is a compaction. It leaves nothing to measure against, so a loss beside it cannot be made up for.
        if loss.segments.is_some() || !files.lacking.is_empty() {
            loss.segments.get_or_insert_with(|| BadSegments::new(now)).shortfall = None;
        }
    } else if shortfall != known {
        let is_worse = loss.segments.is_none() || shortfall.bytes.unsigned_abs() > known.bytes.unsigned_abs();
        let bad = if is_worse { Some(loss.suspect_segments(now)) } else { loss.segments.as_mut() };
        bad.into_iter().for_each(|bad| bad.shortfall = bad.shortfall.and(Some(shortfall)));
        // The hints can list segments that a compaction has removed, and those must never be put back.
        if Extent::new(files.absent.len(), 0).segments == shortfall.segments {
            name(loss, &Vec::from_iter(files.absent.iter().map(|number| (*number, Fault::Missing))), now);
        }
    }
}

/// Makes `newest` the commit that the next listing is compared with.
fn advance(watch: &mut Watch, loss: &mut Loss, files: &Files, newest: Commit) {
    let known = watch.last.as_ref().map(|last| last.number);
    // Only the index could show that a segment was lost before the server had seen it.
    if known.is_some_and(|known| known < newest.number) && files.index.is_none() {
        match &loss.commit {
            // The segments of that commit are coming back, and it will be measured when they all are.
            Some(lost) => loss.segments.get_or_insert_with(|| BadSegments::new(lost.found_at)).shortfall = None,
            None => watch.lose_sight(),
        }
    }
    if let Some(bad) = loss.segments.as_mut()
        && files.lacking.iter().any(|number| Some(*number) > known)
    {
        bad.shortfall = None;
    }
    let shortfall = loss.segments.as_ref().and_then(|bad| bad.shortfall).unwrap_or(Extent::NONE);
    let (extent, same) = (newest.extent + shortfall, watch.last.take().filter(|last| last.number == newest.number));
    let manifest = newest.manifest.or(same.and_then(|last| last.manifest));
    watch.last = Some(Commit { extent, manifest, ..newest });
}

pub(super) fn name(loss: &mut Loss, faults: &[(u64, Fault)], now: Timestamp) {
    for &(number, fault) in faults {
        let known = loss.segments.as_ref().and_then(|bad| bad.named.get(&number).copied());
        if known.is_none_or(|known| known != fault && fault == Fault::Missing) {
            loss.suspect_segments(now).named.insert(number, fault);
        }
    }
}

impl Commit {
    /// The next backup after a lost commit takes the same numbers, and its segments can have the same sizes too.
    fn is_same(&self, other: &Self) -> bool {
        let manifests = self.manifest.as_ref().zip(other.manifest.as_ref());
        (self.number, self.extent) == (other.number, other.extent)
            && manifests.map_or(self.time == other.time, |(own, others)| own == others)
    }
}
