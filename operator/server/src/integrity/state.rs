//! The states. They are stored in the history, so later releases must be able to read their JSON.

use std::{collections::BTreeMap, ops};

use borg_contract::upkeep::outcome::Fault;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
pub enum State {
    /// No commit has been seen.
    #[default]
    Empty,
    /// Nothing is known to be wrong with the files.
    Sound(Watch),
    /// There was a sign of damage at that time, and no verify that began later has ended.
    Suspect(Watch, Timestamp),
    /// Files are missing or damaged.
    Damaged(Watch, Box<Loss>),
}

/// What the server keeps track of in every state.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Watch {
    /// The last commit that borg has finished, with the extent that it has if nothing is missing.
    pub(super) last: Option<Commit>,
    pub(super) archives: Archives,
    pub(super) index: Index,
    /// When data was last lost for good, or else when the watch began.
    pub(super) whole_since: Timestamp,
    /// When a verify or a check last read every segment, whatever it found.
    pub(super) read_at: Option<Timestamp>,
    /// When the files were last found undamaged. `None` after any damage, until they are found so again.
    pub(super) passed_at: Option<Timestamp>,
}

/// Whether the archives have all the chunks that they name.
#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
pub enum Archives {
    /// The server has watched since `borg init`, and nothing was lost.
    Watched,
    /// The server has not seen all that has happened to the repository, as after an import.
    Unchecked,
    /// Data has been lost.
    Lacking,
    /// Someone with the passphrase has shown them whole at `transaction`. That says nothing about earlier ones.
    #[serde(rename_all = "camelCase")]
    Proven { transaction: u64, was_lacking: bool },
}

#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
pub(super) enum Index {
    Usable,
    Missing,
    /// It is damaged, or lacks a segment that was put back.
    Wrong,
}

/// Each time is when that loss was found.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Loss {
    pub(super) repository: Option<Timestamp>,
    pub(super) config: Option<Timestamp>,
    pub(super) commit: Option<LostCommit>,
    pub(super) segments: Option<BadSegments>,
    /// As in [`State::Suspect`].
    pub(super) suspected_at: Option<Timestamp>,
}

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct LostCommit {
    pub found_at: Timestamp,
    pub number: u64,
    /// `None` if the server never saw it, and so cannot write it again.
    pub seen: Option<Commit>,
}

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct BadSegments {
    pub found_at: Timestamp,
    /// The segments that are known by number. The shortfall can be due to others.
    pub named: BTreeMap<u64, Fault>,
    /// How much less there is than there should be. `None` if that cannot be measured, as after a compaction.
    pub shortfall: Option<Extent>,
    pub check: Check,
    /// Borg builds a new index without a missing segment, and its check then finds nothing wrong.
    pub has_lost_the_index: bool,
}

/// Whether borg's own check has to pass before the damage is over.
#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
pub(super) enum Check {
    NotNeeded,
    Failed,
    Due,
}

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct Commit {
    pub number: u64,
    /// The time of its file, in whole seconds.
    pub time: Timestamp,
    /// The segments up to it. Borg removes none of them without a later commit, and changes none.
    pub extent: Extent,
    /// The digest of its manifest, if that is known.
    pub manifest: Option<String>,
}

/// A number of segments and their size, or the difference between two such.
#[derive(Clone, Copy, Debug, Default, Deserialize, PartialEq, Serialize)]
pub struct Extent {
    pub segments: i64,
    pub bytes: i64,
}

impl State {
    /// The state that has this `loss`, which may be none.
    pub(super) fn of(watch: Watch, loss: Loss) -> Self {
        match loss {
            Loss { repository: None, config: None, commit: None, segments: None, suspected_at } => match suspected_at {
                Some(time) => Self::Suspect(watch, time),
                None => Self::Sound(watch),
            },
            loss => Self::Damaged(Watch { passed_at: None, ..watch }, loss.into()),
        }
    }

    pub(super) fn watch(&self) -> Option<&Watch> {
        match self {
            Self::Empty => None,
            Self::Sound(watch) | Self::Suspect(watch, _) | Self::Damaged(watch, _) => Some(watch),
        }
    }

    pub(super) fn loss(&self) -> Option<&Loss> {
        if let Self::Damaged(_, loss) = self { Some(loss) } else { None }
    }

    pub(super) fn bad_segments(&self) -> Option<&BadSegments> {
        self.loss()?.segments.as_ref()
    }
}

impl Watch {
    pub(super) fn begin(archives: Archives, now: Timestamp) -> Self {
        Self { last: None, archives, index: Index::Usable, whole_since: now, read_at: None, passed_at: None }
    }

    pub(super) fn lose_data(&mut self, now: Timestamp) {
        (self.archives, self.whole_since) = (Archives::Lacking, now);
    }

    pub(super) fn lose_sight(&mut self) {
        if self.archives != Archives::Lacking {
            self.archives = Archives::Unchecked;
        }
    }
}

impl Loss {
    /// Where one segment is damaged, others may be, so this also asks for a verify.
    pub(super) fn suspect_segments(&mut self, now: Timestamp) -> &mut BadSegments {
        self.suspected_at = Some(now);
        self.segments.get_or_insert_with(|| BadSegments::new(now))
    }
}

impl BadSegments {
    pub fn new(found_at: Timestamp) -> Self {
        let (named, shortfall) = (BTreeMap::new(), Some(Extent::NONE));
        Self { found_at, named, shortfall, check: Check::NotNeeded, has_lost_the_index: false }
    }

    pub fn has_every_byte(&self) -> bool {
        self.shortfall == Some(Extent::NONE)
    }

    pub fn look_whole(&self) -> bool {
        self.named.is_empty() && self.has_every_byte()
    }
}

impl Extent {
    pub const NONE: Self = Self { segments: 0, bytes: 0 };

    pub fn new(segments: usize, bytes: u64) -> Self {
        Self { segments: segments.try_into().unwrap_or(i64::MAX), bytes: bytes.try_into().unwrap_or(i64::MAX) }
    }
}

// A history can come from a bucket, so its figures can be anything.
impl ops::Add for Extent {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self { segments: self.segments.saturating_add(other.segments), bytes: self.bytes.saturating_add(other.bytes) }
    }
}

impl ops::Sub for Extent {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self { segments: self.segments.saturating_sub(other.segments), bytes: self.bytes.saturating_sub(other.bytes) }
    }
}
