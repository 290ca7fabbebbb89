//! A volume's own record of what it has stored in a bucket. Only what is listed here is reused, renewed or deleted, so
//! nothing that someone else puts into the bucket is ever trusted.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    io,
};

use borg_contract::upkeep::inventory::KnownLosses;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{
    Intrusion, ReadBack,
    bucket::{Lock, LockMode, Receipt},
    names,
};
use crate::checkpoint::{Contents, FORMAT_VERSION, Hold, Object, Position, Segment, SegmentFile, Snapshot};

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
    pub intrusion: Option<Intrusion>,
    #[serde(default)]
    pub read_back: ReadBack,
    /// The lock that this copy has while its settings name none. It was chosen before the first checkpoint.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub chosen_lock: Option<LockMode>,
    /// When the bucket stored the last checkpoint of another history that has been reported.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) last_rival: Option<Timestamp>,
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
    pub(super) transaction: u64,
    /// These two are as in the [`Snapshot`].
    pub(super) whole_since: Timestamp,
    pub(super) rolled_back_at: Option<Timestamp>,
}

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Recorded {
    pub object: Object,
    /// See [`Receipt::etag`].
    #[serde(skip_serializing_if = "Option::is_none")]
    pub etag: Option<String>,
    pub lock: Option<Lock>,
    /// The sequence numbers of the first and the last checkpoint that need it.
    pub needed_by: Option<(u64, u64)>,
    pub is_missing: bool,
    /// Its bytes were read and found wrong, so it counts as missing whatever a listing says.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_damaged: bool,
    /// It is in a storage class that cannot be read. It counts as missing, but stays locked, because it can be brought back.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_archived: bool,
}

impl Kept {
    /// The state that it is of, for a comparison with `now`. `copied` are those of its segments that are still known.
    fn state(&self, copied: Vec<SegmentFile>, now: &Snapshot) -> Snapshot {
        let losses = KnownLosses { whole_since: self.whole_since, is_damaged: !self.is_complete };
        // A new repokey loses nothing here, because every checkpoint carries the earlier ones.
        let state = Snapshot::new(now.config.clone(), copied, losses);
        Snapshot { transaction: self.transaction, rolled_back_at: self.rolled_back_at, ..state }
    }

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

    /// The time until which every object of the newest checkpoint is locked.
    pub fn locked_until(&self) -> Option<Timestamp> {
        let newest = self.newest()?;
        self.objects
            .values()
            .filter(|recorded| recorded.is_needed_by(newest))
            .map(|recorded| Some(recorded.lock?.until))
            .min()?
    }

    pub fn object_count(&self) -> usize {
        self.objects.len()
    }

    pub fn stored_bytes(&self) -> u64 {
        self.objects.values().filter(|recorded| !recorded.is_missing).map(|recorded| recorded.object.bytes).sum()
    }

    pub fn release(&mut self, ids: &[String]) {
        self.checkpoints.iter_mut().filter(|kept| ids.contains(&kept.id)).for_each(|kept| kept.is_held = false);
        self.intrusion.iter_mut().for_each(|intrusion| intrusion.is_released |= ids.contains(&intrusion.id));
    }

    /// Every segment that the bucket has for the next checkpoint.
    pub fn files(&self) -> Vec<SegmentFile> {
        self.segments.values().map(|segment| segment.file).collect()
    }

    /// Those of its segments that `is_wanted`, and their packs.
    pub fn contents(&self, is_wanted: impl Fn(u64) -> bool) -> Option<Contents> {
        let segments: Vec<Segment> =
            self.segments.values().filter(|found| is_wanted(found.file.number)).cloned().collect();
        let pack = |number: u64| Some((number, self.objects.get(&number)?.object.clone()));
        let packs =
            segments.iter().flat_map(|segment| &segment.parts).map(|part| pack(part.pack)).collect::<Option<_>>()?;
        Some(Contents { version: FORMAT_VERSION, packs, segments, ..Contents::default() })
    }

    pub(super) fn next_number(&mut self) -> u64 {
        self.counter += 1;
        self.counter
    }

    pub(super) fn record(&mut self, number: u64, Receipt { name, version_id, bytes, etag, lock }: Receipt) -> Object {
        let object = Object { name, version_id, bytes };
        let (needed_by, is_missing, is_damaged, is_archived) = (None, false, false, false);
        self.objects.insert(
            number,
            Recorded { object: object.clone(), etag, lock, needed_by, is_missing, is_damaged, is_archived },
        );
        object
    }

    /// Holds the last complete checkpoint if the repository has lost anything since.
    pub(super) fn hold_before(&mut self, now: &Snapshot) {
        let last_whole = self.checkpoints.iter_mut().rfind(|earlier| earlier.is_whole());
        if let Some(earlier) = last_whole.filter(|earlier| !earlier.is_held) {
            let copied = self.segments.range(..=earlier.transaction).map(|(_, segment)| segment.file).collect();
            earlier.is_held = Hold::between(&earlier.state(copied, now), now).is_some();
        }
    }

    /// Records a segment of `now` that is stored. One that it replaces may be the last sign that the volume went back,
    /// and the round may end before its checkpoint, so the hold cannot wait for that.
    pub(super) fn record_segment(&mut self, segment: Segment, now: &Snapshot) {
        if self.segments.get(&segment.file.number).is_some_and(|replaced| replaced.sha256 != segment.sha256) {
            self.hold_before(now);
        }
        self.segments.insert(segment.file.number, segment);
    }

    /// Adds a checkpoint that needs these objects.
    pub(super) fn add(&mut self, kept: Kept, objects: impl Iterator<Item = u64>) {
        let sequence = kept.position.sequence;
        for number in objects {
            if let Some(recorded) = self.objects.get_mut(&number) {
                recorded.needed_by = Some((recorded.needed_by.map_or(sequence, |(first, _)| first), sequence));
            }
        }

        self.checkpoints.push(kept);
    }

    /// Records that the bucket has stored the checkpoint that was added last, as the object `number`.
    pub(super) fn confirm(&mut self, number: u64, now: Timestamp) {
        if let (Some(kept), Some(recorded)) = (self.checkpoints.last_mut(), self.objects.get_mut(&number)) {
            recorded.needed_by = Some((kept.position.sequence, kept.position.sequence));
            (kept.is_stored, kept.time, self.behind_since) = (true, now, None);
            self.read_back.since.get_or_insert(now);
        }
    }

    /// Notes that `snapshot` is in no checkpoint, unless an older change is waiting already.
    pub fn fall_behind(&mut self, snapshot: &Snapshot, now: Timestamp) {
        let is_new = |file: &&SegmentFile| !self.segments.contains_key(&file.number);
        let written = snapshot.segments.iter().filter(is_new).map(|file| file.modified).next();
        // What was written before the first checkpoint is only late from now on.
        let since = if self.segments.is_empty() || snapshot.losses.is_damaged { now } else { written.unwrap_or(now) };
        self.behind_since.get_or_insert(since.min(now));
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
        // After a rollback, the same number can stand for another segment.
        if self.newest().is_some_and(|newest| newest.rolled_back_at != snapshot.rolled_back_at) {
            let position = |number: &u64| snapshot.segments.binary_search_by_key(number, |file| file.number).ok();
            let file = |number: &u64| snapshot.segments.get(position(number)?);
            self.segments.retain(|number, segment| file(number) == Some(&segment.file));
        }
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

    pub(super) fn keep_segments_in(&mut self, is_usable: impl Fn(&Recorded) -> bool) {
        let objects = &self.objects;
        self.segments
            .retain(|_, segment| segment.parts.iter().all(|part| objects.get(&part.pack).is_some_and(&is_usable)));
    }
}

/// The mode of a lock cannot be changed, so an object with another mode has to be stored again.
fn suits(recorded: &Recorded, mode: Option<LockMode>) -> bool {
    mode.zip(recorded.lock).is_none_or(|(wanted, lock)| lock.mode == wanted)
}
