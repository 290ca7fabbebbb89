//! What follows from a state: the chores that are due, and what must not happen.

use std::collections::BTreeMap;

use borg_contract::upkeep::{inventory::KnownLosses, outcome::Fault};
use jiff::Timestamp;

use super::state::{Archives, Check, Commit, Index, LostCommit, State};

/// What the server can do about a state without a user.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Chore {
    /// Put the server's copy of the config back.
    RestoreConfig,
    /// Write the lost commit again, if its segments are all there.
    RewriteCommit,
    /// Run borg's check, which also builds an index where there is none.
    Check,
    /// Read every segment now, because of a sign of damage at that time.
    Verify(Timestamp),
}

/// Why a rollback cannot begin.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum RollbackObstacle {
    /// The segments have not been read since it was asked for.
    Unverified,
    Damaged(u64, Fault),
}

impl State {
    /// In the order in which they must be done.
    pub fn chores(&self) -> Vec<Chore> {
        let (watch, loss) = match self {
            Self::Empty => return Vec::new(),
            Self::Sound(watch) | Self::Suspect(watch, _) => (watch, &Default::default()),
            Self::Damaged(watch, loss) => (watch, loss),
        };
        if loss.repository.is_some() {
            return Vec::new();
        }
        if loss.config.is_some() {
            return vec![Chore::RestoreConfig];
        }
        // Borg would not get past a damaged segment of that commit, and could then not even open the earlier ones.
        let fallback = watch.last.as_ref().map(|last| last.number);
        let is_rest_back = self.damaged_segments().keys().all(|number| Some(*number) <= fallback);
        // A new index would hide a segment that is still missing.
        let wants_check = match &loss.segments {
            Some(bad) => bad.look_whole() && bad.check != Check::Failed,
            None => watch.index != Index::Usable,
        };
        let rebuilding = match &loss.commit {
            Some(lost) => (lost.seen.is_some() && is_rest_back).then_some(Chore::RewriteCommit),
            None => wants_check.then_some(Chore::Check),
        };
        rebuilding.into_iter().chain(self.suspected_at().map(Chore::Verify)).collect()
    }

    pub fn suspected_at(&self) -> Option<Timestamp> {
        match self {
            Self::Suspect(_, time) => Some(*time),
            _ => self.loss()?.suspected_at,
        }
    }

    /// While this holds, nothing is removed, and no run counts as a backup.
    pub fn is_damaged(&self) -> bool {
        self.suspected_at().is_some() || self.has_lost_data()
    }

    pub fn has_damaged_files(&self) -> bool {
        self.loss().is_some()
    }

    /// Whether every segment has vanished.
    pub fn is_gone(&self) -> bool {
        self.loss().is_some_and(|loss| loss.repository.is_some())
    }

    pub fn lacks_config(&self) -> bool {
        self.loss().is_some_and(|loss| loss.config.is_some())
    }

    fn has_lost_data(&self) -> bool {
        self.has_damaged_files() || self.archives() == Some(Archives::Lacking)
    }

    pub fn archives(&self) -> Option<Archives> {
        self.watch().map(|watch| watch.archives)
    }

    /// A rollback makes borg build its index again, which it cannot do past a damaged segment.
    pub fn obstacle_to_rollback(&self, transaction: u64, asked_at: Timestamp) -> Option<RollbackObstacle> {
        match self.damaged_segments().range(..=transaction).next() {
            Some((number, fault)) => Some(RollbackObstacle::Damaged(*number, *fault)),
            None => (self.read_at() < Some(asked_at)).then_some(RollbackObstacle::Unverified),
        }
    }

    /// A missing segment that borg's check cannot miss, because the index was lost too.
    pub fn hidden_from_check(&self) -> Option<u64> {
        let bad = self.bad_segments().filter(|bad| bad.has_lost_the_index && !bad.has_every_byte())?;
        bad.named.iter().find(|(_, fault)| **fault == Fault::Missing).map(|(number, _)| *number)
    }

    pub fn has_bad_segments(&self) -> bool {
        self.bad_segments().is_some()
    }

    pub fn damaged_segments(&self) -> BTreeMap<u64, Fault> {
        self.bad_segments().map(|bad| bad.named.clone()).unwrap_or_default()
    }

    /// Whether the files are smaller than they should be, or may be.
    pub fn has_shrunk(&self) -> bool {
        self.lost_commit().is_some() || self.bad_segments().is_some_and(|bad| !bad.has_every_byte())
    }

    pub fn lost_commit(&self) -> Option<&LostCommit> {
        self.loss()?.commit.as_ref()
    }

    pub fn has_wrong_index(&self) -> bool {
        self.watch().is_some_and(|watch| watch.index == Index::Wrong)
    }

    pub fn last_commit(&self) -> Option<&Commit> {
        self.watch()?.last.as_ref()
    }

    /// When the watch began, or data was last lost. `None` until there is a commit.
    pub fn whole_since(&self) -> Option<Timestamp> {
        self.watch().map(|watch| watch.whole_since)
    }

    pub fn read_at(&self) -> Option<Timestamp> {
        self.watch()?.read_at
    }

    /// Whether files have come back or arrived since the segments were last read, so that the result no longer holds.
    pub fn has_unread_files(&self) -> bool {
        matches!(self, Self::Sound(watch) if watch.passed_at.is_none() && watch.index == Index::Usable)
    }

    /// What an export or the off-site copy has to know. A suspicion is no loss, and both check what they copy.
    pub fn known_losses(&self, now: Timestamp) -> KnownLosses {
        let found_at = self.loss().into_iter().flat_map(|loss| {
            [
                loss.repository,
                loss.commit.as_ref().map(|lost| lost.found_at),
                loss.segments.as_ref().map(|bad| bad.found_at),
            ]
        });
        let whole_since = found_at.max().flatten().or(self.whole_since()).unwrap_or(now);
        KnownLosses { whole_since, is_damaged: self.has_lost_data() }
    }

    /// Whether the two differ in more than the commits that they have seen.
    pub fn differs_from(&self, other: &Self) -> bool {
        let index = |state: &Self| state.watch().map(|watch| watch.index);
        (self.loss(), self.archives(), index(self)) != (other.loss(), other.archives(), index(other))
    }
}
