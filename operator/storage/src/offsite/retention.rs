//! Decides from the ledger which locks to renew and what to delete.

use std::{
    collections::{BTreeSet, HashMap},
    time::Duration,
};

use jiff::Timestamp;

use super::{
    Kept, Ledger,
    bucket::{Lock, LockMode},
    ledger::Recorded,
    names,
};

#[derive(Clone, Copy, Debug)]
pub struct Policy {
    /// How long a checkpoint stays after its successor was made. `None` keeps every checkpoint.
    pub keep: Option<Duration>,
    pub lock: Option<LockMode>,
}

impl Policy {
    /// How much longer than `keep` a lock is set for. It is the time that a renewal buys.
    fn margin(&self) -> Duration {
        (self.keep.unwrap_or_default() / 3).max(Duration::from_secs(12))
    }

    /// The lock for an object that is stored or renewed now.
    pub(super) fn new_lock(&self, now: Timestamp) -> Option<Lock> {
        Some(Lock { mode: self.lock?, until: whole_second(after(now, self.keep? + self.margin())) })
    }
}

/// How long something has to stay.
#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
enum Stay {
    Until(Timestamp),
    /// Its period has not begun. It may begin at any moment, so its lock must always have a whole period left.
    Open,
}

impl Ledger {
    fn stays(&self, policy: &Policy) -> Vec<(&Kept, Stay)> {
        let (mut successor, mut has_complete_successor, mut stays) = (None, false, Vec::new());
        for kept in self.checkpoints.iter().rev() {
            let is_last_complete = kept.is_whole() && !has_complete_successor;
            let end = if !kept.is_held && !is_last_complete { successor.zip(policy.keep) } else { None };
            stays.push((kept, end.map_or(Stay::Open, |(time, keep)| Stay::Until(after(time, keep)))));
            has_complete_successor |= is_last_complete;
            successor = if kept.is_stored { Some(kept.time) } else { successor };
        }
        stays
    }

    /// The packs that the next checkpoint will need.
    fn reusable_packs(&self) -> BTreeSet<u64> {
        self.segments.values().flat_map(|segment| &segment.parts).map(|part| part.pack).collect()
    }

    /// The objects that are there and that a checkpoint needs or will need, each with its longest stay.
    fn needed(&self, policy: &Policy) -> impl Iterator<Item = (u64, &Recorded, Stay)> {
        let (stays, reusable) = (self.stays(policy), self.reusable_packs());
        self.objects.iter().filter(|(_, recorded)| !recorded.is_missing || recorded.is_archived).filter_map(
            move |(number, recorded)| {
                let own = stays.iter().filter(|(kept, _)| recorded.is_needed_by(kept)).map(|(_, stay)| *stay);
                let stay = if reusable.contains(number) { Stay::Open } else { own.max()? };
                Some((*number, recorded, stay))
            },
        )
    }

    /// The locks to set. Those that would be due within `early` are included, so that renewals come in batches.
    fn short_locks(&self, policy: &Policy, now: Timestamp, early: Duration) -> Vec<(u64, Lock)> {
        let (Some(fresh), Some(keep)) = (policy.new_lock(now), policy.keep) else { return Vec::new() };
        let renewal = |(number, recorded, stay): (u64, &Recorded, Stay)| {
            let (required, until) = match stay {
                Stay::Open => (after(now, keep + early), fresh.until),
                Stay::Until(end) => (end, whole_second(after(end, Duration::from_secs(1)))),
            };
            let is_short = required > now && recorded.lock.is_none_or(|lock| lock.until < required);
            is_short.then(|| (number, Lock { mode: recorded.lock.map_or(fresh.mode, |lock| lock.mode), until }))
        };
        self.needed(policy).filter_map(renewal).collect()
    }

    pub(super) fn renewals(&self, policy: &Policy, now: Timestamp) -> Vec<(u64, Lock)> {
        let is_due = !self.short_locks(policy, now, policy.margin() / 4).is_empty();
        if is_due { self.short_locks(policy, now, policy.margin() / 2) } else { Vec::new() }
    }

    /// Whether a checkpoint is less protected than the policy promises.
    pub fn has_short_locks(&self, policy: &Policy, now: Timestamp) -> bool {
        !self.short_locks(policy, now, Duration::ZERO).is_empty()
    }

    /// The same for a checkpoint that is made now.
    pub(super) fn would_lack_locks(&self, policy: &Policy, now: Timestamp) -> bool {
        let reusable = self.reusable_packs();
        self.short_locks(policy, now, Duration::ZERO).iter().any(|(number, _)| reusable.contains(number))
    }

    /// Each checkpoint that will expire, with the time at which both its period and its lock are over.
    pub(super) fn expiries(&self, policy: &Policy) -> Vec<(&Kept, Timestamp)> {
        let locks: HashMap<&str, Option<Lock>> =
            self.objects.values().map(|recorded| (recorded.object.name.as_str(), recorded.lock)).collect();
        let expiry = |kept: &Kept, stay| {
            let Stay::Until(end) = stay else { return None };
            let lock = locks.get(names::of_checkpoint(&kept.position.volume, &kept.id).as_str());
            Some(end.max(unlocked_at(lock.copied().flatten())))
        };
        self.stays(policy).into_iter().filter_map(|(kept, stay)| Some((kept, expiry(kept, stay)?))).collect()
    }

    /// Each object that nothing needs, with the time at which it can be deleted.
    pub(super) fn garbage(&self) -> Vec<(u64, Timestamp)> {
        let reusable = self.reusable_packs();
        let is_garbage = |(number, recorded): &(&u64, &Recorded)| {
            !reusable.contains(number) && !self.checkpoints.iter().rev().any(|kept| recorded.is_needed_by(kept))
        };
        self.objects.iter().filter(is_garbage).map(|(number, recorded)| (*number, unlocked_at(recorded.lock))).collect()
    }

    /// When there is next something to delete.
    pub fn next_clean_up(&self, policy: &Policy) -> Option<Timestamp> {
        let of_checkpoints = self.expiries(policy).into_iter().map(|(_, time)| time);
        of_checkpoints.chain(self.garbage().into_iter().map(|(_, time)| time)).min()
    }

    pub fn next_renewal(&self, policy: &Policy) -> Option<Timestamp> {
        let lead = policy.lock.and(policy.keep)? + policy.margin() / 4;
        let open = self.needed(policy).filter(|(.., stay)| *stay == Stay::Open);
        open.map(|(_, recorded, _)| unlocked_at(recorded.lock)).min().map(|end| end.saturating_sub(lead).unwrap_or(end))
    }
}

/// The extra second allows for the two clocks.
fn unlocked_at(lock: Option<Lock>) -> Timestamp {
    lock.map_or(Timestamp::UNIX_EPOCH, |lock| after(lock.until, Duration::from_secs(1)))
}

pub(super) fn after(time: Timestamp, length: Duration) -> Timestamp {
    time.checked_add(length).unwrap_or(Timestamp::MAX)
}

fn whole_second(time: Timestamp) -> Timestamp {
    Timestamp::from_second(time.as_second()).unwrap_or(time)
}
