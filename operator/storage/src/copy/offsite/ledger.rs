//! A volume's own record of what it has stored in a bucket. Only what is listed here is reused, renewed or deleted, so
//! nothing that someone else puts into the bucket is ever trusted.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    io,
};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::names::{self, CHECKPOINTS, Name};
use crate::copy::{
    bucket::{Lock, LockMode, Version},
    checkpoint::{FORMAT_VERSION, Object, Position, Segment, SegmentFile, Snapshot},
};

#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Ledger {
    pub version: u32,
    /// The sub-prefix that new objects go to.
    pub volume: String,
    /// Empty until the prefix has been found to be free for this repository.
    pub repository_id: String,
    /// The endpoint at which it was found to be free.
    pub endpoint: String,
    pub ancestors: Vec<Position>,
    /// Oldest first.
    pub checkpoints: Vec<Kept>,
    /// The time of the oldest change that is in no checkpoint.
    pub behind_since: Option<Timestamp>,
    /// The segments that the next checkpoint can reuse, by number.
    pub(super) segments: BTreeMap<u64, Segment>,
    pub(super) objects: BTreeMap<u64, Recorded>,
    /// The number of the newest object.
    pub(super) counter: u64,
    /// A batch is recorded before its first upload, so that whatever it leaves behind can be found. The time is when
    /// that can be deleted.
    pub(super) batches: BTreeMap<String, Timestamp>,
}

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Kept {
    pub id: String,
    pub position: Position,
    pub time: Timestamp,
    /// False until the bucket has confirmed it. It may be there all the same, so its objects are kept.
    pub is_stored: bool,
    pub is_complete: bool,
    /// Set on the last complete checkpoint before a loss. It stays until a person releases it.
    pub is_held: bool,
    /// See [`Snapshot::stamp`]. Empty once one of its objects has been found missing.
    pub stamp: String,
    pub(super) whole_since: Timestamp,
}

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Recorded {
    pub object: Object,
    pub lock: Option<Lock>,
    /// The sequence numbers of the first and the last checkpoint that need it.
    pub needed_by: Option<(u64, u64)>,
    pub is_missing: bool,
}

impl Kept {
    /// Whether it gives an undamaged repository back, as far as is known.
    pub(super) fn is_whole(&self) -> bool {
        self.is_stored && self.is_complete && !self.stamp.is_empty()
    }
}

impl Recorded {
    pub fn is_needed_by(&self, kept: &Kept) -> bool {
        self.needed_by.is_some_and(|(first, last)| (first..=last).contains(&kept.position.sequence))
    }

    pub fn is_in(&self, volume: &str) -> bool {
        self.object.name.starts_with(volume)
    }
}

impl Ledger {
    pub fn new() -> io::Result<Self> {
        Ok(Self { version: FORMAT_VERSION, volume: names::random_id()?, ..Self::default() })
    }

    pub fn parse(json: &[u8]) -> Option<Self> {
        serde_json::from_slice(json).ok().filter(|ledger: &Self| ledger.version == FORMAT_VERSION)
    }

    pub fn stored(&self) -> impl DoubleEndedIterator<Item = &Kept> {
        self.checkpoints.iter().filter(|kept| kept.is_stored)
    }

    pub fn newest(&self) -> Option<&Kept> {
        self.stored().next_back()
    }

    pub fn object_count(&self) -> usize {
        self.objects.len()
    }

    pub fn stored_bytes(&self) -> u64 {
        self.objects.values().filter(|recorded| !recorded.is_missing).map(|recorded| recorded.object.bytes).sum()
    }

    pub fn release(&mut self, ids: &[String]) {
        self.checkpoints.iter_mut().filter(|kept| ids.contains(&kept.id)).for_each(|kept| kept.is_held = false);
    }

    pub(super) fn next_number(&mut self) -> u64 {
        self.counter += 1;
        self.counter
    }

    pub(super) fn record(&mut self, number: u64, object: Object, lock: Option<Lock>) {
        self.objects.insert(number, Recorded { object, lock, needed_by: None, is_missing: false });
    }

    /// Adds a checkpoint that needs these objects. After a loss, it holds the last complete one.
    pub(super) fn add(&mut self, kept: Kept, objects: impl Iterator<Item = u64>) {
        let sequence = kept.position.sequence;
        for number in objects {
            if let Some(recorded) = self.objects.get_mut(&number) {
                recorded.needed_by = Some((recorded.needed_by.map_or(sequence, |(first, _)| first), sequence));
            }
        }
        let last_complete = self.checkpoints.iter_mut().rfind(|earlier| earlier.is_whole());
        if let Some(earlier) =
            last_complete.filter(|earlier| !kept.is_complete || earlier.whole_since != kept.whole_since)
        {
            earlier.is_held = true;
        }
        self.checkpoints.push(kept);
    }

    /// Records that the bucket has stored the checkpoint that was added last, as the object `number`.
    pub(super) fn confirm(&mut self, number: u64, now: Timestamp) {
        if let (Some(kept), Some(recorded)) = (self.checkpoints.last_mut(), self.objects.get_mut(&number)) {
            recorded.needed_by = Some((kept.position.sequence, kept.position.sequence));
            (kept.is_stored, kept.time, self.behind_since) = (true, now, None);
        }
    }

    /// Notes that `snapshot` is in no checkpoint, unless an older change is waiting already.
    pub fn fall_behind(&mut self, snapshot: &Snapshot, now: Timestamp) {
        let is_new = |file: &&SegmentFile| !self.segments.contains_key(&file.number);
        let written = snapshot.segments.iter().filter(is_new).map(|file| file.modified).next();
        // What was written before the first checkpoint is only late from now on.
        let since = written.filter(|_| !self.segments.is_empty() && !snapshot.losses.is_damaged).unwrap_or(now);
        self.behind_since.get_or_insert(since.min(now));
    }

    /// Compares the ledger with a listing of its sub-prefix. An object that is missing stays recorded, so a listing that
    /// is wrong can cause an upload, but never a deletion.
    pub(super) fn audit(&mut self, listing: &[Version]) -> io::Result<()> {
        let present = listing.iter().filter(|version| !version.is_delete_marker);
        let sizes: HashMap<(&str, &str), u64> =
            present.clone().map(|found| ((&*found.name, &*found.id), found.bytes)).collect();
        for recorded in self.objects.values_mut().filter(|recorded| recorded.is_in(&self.volume)) {
            let Object { name, version_id, bytes } = &recorded.object;
            recorded.is_missing = sizes.get(&(name, version_id)) != Some(bytes);
        }
        for recorded in self.objects.values().filter(|recorded| recorded.is_missing) {
            self.checkpoints.iter_mut().filter(|kept| recorded.is_needed_by(kept)).for_each(|kept| kept.stamp.clear());
        }
        self.keep_segments_in(|recorded| !recorded.is_missing);

        let own: BTreeSet<&str> = self.checkpoints.iter().map(|kept| kept.id.as_str()).collect();
        let mut names = present.filter_map(|version| Name::parse(&version.name));
        if names.any(|name| name.folder == CHECKPOINTS && !own.contains(name.id)) {
            self.leave_volume()?;
        }
        Ok(())
    }

    /// A clone of this volume has the same ledger, and so has this volume after it is reverted to a snapshot. The other
    /// writer's checkpoints may need any object, so from now on nothing is deleted there.
    fn leave_volume(&mut self) -> io::Result<()> {
        let own = self.newest().filter(|newest| newest.position.volume == self.volume);
        self.ancestors.extend(own.map(|newest| newest.position.clone()));
        self.volume = names::random_id()?;
        self.segments.clear();
        self.batches.clear();
        Ok(())
    }

    /// The sub-prefix that this volume has left, for as long as it keeps a checkpoint there.
    pub fn left_volume(&self) -> Option<&str> {
        self.checkpoints.iter().rev().map(|kept| kept.position.volume.as_str()).find(|volume| *volume != self.volume)
    }

    /// The stamp of the newest checkpoint, if that is stored where and how a new one would be.
    pub fn stamp(&self, mode: Option<LockMode>) -> Option<&str> {
        let newest = self.newest().filter(|newest| newest.position.volume == self.volume)?;
        let mut objects = self.objects.values().filter(|recorded| recorded.is_needed_by(newest));
        objects.all(|recorded| suits(recorded, mode)).then_some(&newest.stamp)
    }

    /// Forgets the segments that cannot be reused, and returns the files that have to be read.
    pub(super) fn plan(&mut self, snapshot: &Snapshot, mode: Option<LockMode>) -> Vec<SegmentFile> {
        // The earlier copy of a segment that has been damaged or lost since is better than none.
        let numbers: BTreeSet<u64> =
            snapshot.segments.iter().map(|file| file.number).chain(snapshot.lacking.clone()).collect();
        self.segments.retain(|number, _| numbers.contains(number));
        self.keep_segments_in(|recorded| suits(recorded, mode));

        let mut live_bytes = HashMap::<u64, u64>::new();
        for part in self.segments.values().flat_map(|segment| &segment.parts) {
            *live_bytes.entry(part.pack).or_default() += part.bytes;
        }
        // After a compaction, one small segment would otherwise keep its whole pack in the bucket.
        let is_sparse =
            |pack: u64| self.objects.get(&pack).map(|found| found.object.bytes / 2) > live_bytes.get(&pack).copied();
        let is_stored = |file: &SegmentFile| {
            let stored = self.segments.get(&file.number).filter(|segment| segment.file == *file);
            stored.is_some_and(|segment| !segment.parts.iter().any(|part| is_sparse(part.pack)))
        };
        snapshot
            .segments
            .iter()
            .filter(|file| !is_stored(file) && !snapshot.lacking.contains(&file.number))
            .copied()
            .collect()
    }

    fn keep_segments_in(&mut self, is_usable: impl Fn(&Recorded) -> bool) {
        let objects = &self.objects;
        self.segments
            .retain(|_, segment| segment.parts.iter().all(|part| objects.get(&part.pack).is_some_and(&is_usable)));
    }
}

/// The mode of a lock cannot be changed, so an object with another mode has to be stored again.
fn suits(recorded: &Recorded, mode: Option<LockMode>) -> bool {
    mode.zip(recorded.lock).is_none_or(|(wanted, lock)| lock.mode == wanted)
}
