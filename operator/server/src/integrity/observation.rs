//! Everything that the server can learn about damage.

use borg_contract::{upkeep::outcome::Fault, values::period::whole_second};
use jiff::Timestamp;

use super::state::{Commit, Extent};

#[derive(Clone, Debug)]
pub enum Observation<'a> {
    /// A listing has found a commit.
    Files {
        files: &'a Files,
        /// That commit as it was when the server first saw it, if nothing was missing then.
        recorded: Option<Commit>,
        /// Whether a client may have made it since the last listing.
        is_from_a_client: bool,
    },
    /// There are only segments, and perhaps the index of that transaction.
    NoCommit {
        index: Option<u64>,
    },
    NoConfig,
    NoSegments,
    /// A client, a Job or an export has met damage.
    Met(Sign),
    /// These segments are damaged.
    Faults(&'a [(u64, Fault)]),
    /// The same, from the verify that began at `started_at`, which goes on to read the others.
    FaultInVerify {
        segment: u64,
        fault: Fault,
        started_at: Timestamp,
    },
    /// That verify has read every segment. `intact` lists those that were known to be damaged, and have passed.
    Verified {
        started_at: Timestamp,
        intact: &'a [u64],
        is_index_damaged: bool,
    },
    /// Borg has compared the segments with the index.
    CheckPassed,
    CheckFailed,
    /// A segment from a copy has replaced a damaged one.
    PutBack(u64),
    /// The index has to be built again, although it can be read.
    IndexOutdated,
    /// Borg is about to cut the damaged parts out of the segments.
    Salvaging,
    /// The owner goes on without the lost commit.
    CommitGivenUp,
    /// The owner has recorded that every archive can be extracted.
    ArchivesProven,
    /// The repository is being rolled back. `is_as_recorded` says that no byte has gone missing since `to` was made.
    RolledBack {
        to: Commit,
        is_as_recorded: bool,
    },
    /// An import or a restore has brought the repository, and has read every segment.
    Arrived {
        has_lost_data: bool,
    },
}

/// What someone has met while reading.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Sign {
    /// A checksum that is wrong, or a file that cannot be read. A verify can tell whether that is so.
    BadSegment,
    /// An archive that lacks a chunk. No verify can tell.
    LostChunk,
}

/// The repository's files up to its last commit.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Files {
    /// The segments of a large repository that were not listed, because they are as they were last seen.
    pub unlisted: Extent,
    /// The others, in order.
    pub segments: Vec<Segment>,
    /// The transaction that the index describes. `None` if there is no index that borg can use.
    pub index: Option<u64>,
    /// The segments that the index needs but that are missing or truncated. Empty if the index was not read.
    pub lacking: Vec<u64>,
    /// The segments that the hints list but that are missing. Empty unless there are fewer segments than before.
    pub absent: Vec<u64>,
    /// The digest of the manifest that the index leads to.
    pub manifest: Option<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Segment {
    pub number: u64,
    pub bytes: u64,
    pub modified: Timestamp,
}

impl Files {
    pub fn up_to(&self, transaction: u64) -> Extent {
        self.unlisted + Extent::up_to(&self.segments, transaction)
    }

    pub(super) fn has(&self, number: u64) -> bool {
        self.segments.binary_search_by_key(&number, |segment| segment.number).is_ok()
    }

    pub(super) fn last_commit(&self) -> Option<Commit> {
        let &Segment { number, modified, .. } = self.segments.last()?;
        let manifest = if self.index == Some(number) { self.manifest.clone() } else { None };
        Some(Commit { number, time: whole_second(modified), extent: self.up_to(number), manifest })
    }
}

impl Extent {
    pub fn up_to(segments: &[Segment], transaction: u64) -> Self {
        let within = || segments.iter().filter(|segment| segment.number <= transaction);
        Self::new(within().count(), within().map(|segment| segment.bytes).sum())
    }
}
