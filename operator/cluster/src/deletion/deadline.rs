//! The rules for setting and moving the purge deadline, and for starting the purge.

use std::time::Duration;

use borg_contract::values::period::{Period, after};
use jiff::{RoundMode, Timestamp, TimestampRound, Unit};
use kube::Resource;

use super::{
    Context,
    records::{Deadline, Deletion, Record, SavedResource},
};
use crate::plan::{Action, Object, Step};

const LONGEST_POSTPONEMENT: Duration = Duration::from_hours(24);
/// A deadline that passed longer ago than this was not being watched: the repository was paused, or the clock jumped.
const OVERDUE_AFTER: Duration = Duration::from_mins(10);

/// What the operator knows about clients' use of the repository.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Activity {
    /// There is no server that anybody could have used.
    NoServer,
    Reported {
        sessions: u32,
        last_write: Option<Timestamp>,
    },
    /// The server is down, and nobody can have written since this time.
    DownSince(Timestamp),
    /// The server is running, but the operator cannot reach it.
    Unknown,
}

/// Why a repository is not purged although its deadline has passed.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Delay {
    InUse,
    /// A write just before the server went down would have moved the deadline to this time.
    ServerDown(Timestamp),
    Unreachable,
}

/// An automatic purge needs evidence that nobody is using the repository.
pub fn delay(activity: Activity, grace: Duration, now: Timestamp) -> Option<Delay> {
    match activity {
        Activity::NoServer | Activity::Reported { sessions: 0, .. } => None,
        Activity::Reported { .. } => Some(Delay::InUse),
        Activity::DownSince(time) => Some(after(time, grace)).filter(|end| *end > now).map(Delay::ServerDown),
        Activity::Unknown => Some(Delay::Unreachable),
    }
}

/// The grace period of a saved spec; the default if there is none, and `None` for `Never`.
pub(super) fn grace_of(saved: Option<&SavedResource>) -> Option<Duration> {
    saved.map_or_else(Period::default_grace, |saved| saved.spec.grace_period()).length()
}

/// The record for a deletion that the operator sees for the first time.
pub(super) fn start(resource_uid: &str, grace: Option<Duration>, now: Timestamp) -> Deletion {
    let resource_uid = resource_uid.to_owned();
    let Some(grace) = grace else { return Deletion::Kept { resource_uid } };
    let deleted_at = whole_second(now);
    let purge_at = after(deleted_at, grace);
    Deletion::Scheduled(Deadline { resource_uid, deleted_at, purge_at, postponed: false, suspended: false })
}

/// The record that replaces `deadline`, if it changes. A deadline never moves to an earlier time.
pub(super) fn advance(deadline: &Deadline, grace: Option<Duration>, context: &Context) -> Option<Deletion> {
    let Some(grace) = grace else { return Some(Deletion::Kept { resource_uid: deadline.resource_uid.clone() }) };
    let moved = |purge_at, postponed| {
        Some(Deletion::Scheduled(Deadline { purge_at, postponed, suspended: false, ..deadline.clone() }))
    };
    let now = whole_second(context.now);
    if deadline.suspended {
        // Until a moment ago, a PVC or a live resource may have been using the PV, so the grace period starts again.
        return moved(deadline.purge_at.max(after(now, grace)), false);
    }
    let last_use = match context.activity {
        Activity::Reported { last_write: Some(last_write), .. } => whole_second(last_write).max(deadline.deleted_at),
        _ => deadline.deleted_at,
    };
    if after(last_use, grace) > deadline.purge_at {
        return moved(after(last_use, grace), false);
    }
    if context.now < deadline.purge_at {
        return None;
    }
    let is_overdue = deadline.purge_at < context.watching_since || after(deadline.purge_at, OVERDUE_AFTER) < now;
    if is_overdue && !deadline.postponed {
        return moved(after(now, grace.min(LONGEST_POSTPONEMENT)), true);
    }
    delay(context.activity, grace, context.now).is_none().then_some(Deletion::Purging { requested: false })
}

/// The step that writes `record` on a PVC or a PV.
pub(super) fn record<K: Clone + Into<Object> + PartialEq + Resource>(object: &K, record: &Deletion) -> Option<Step> {
    let action = match record {
        Deletion::Scheduled(Deadline { suspended: true, .. }) => Action::Suspend,
        Deletion::Scheduled(Deadline { postponed: true, purge_at, .. }) => Action::Postpone(*purge_at),
        Deletion::Scheduled(deadline) => Action::Schedule(deadline.purge_at),
        Deletion::Cancelled { .. } => Action::Cancel,
        Deletion::Kept { .. } => Action::Keep,
        Deletion::Purging { .. } => Action::BeginPurge,
    };
    action.edit(object, |object| record.write(object))
}

/// Rounds up, so that a grace period is never shortened.
fn whole_second(time: Timestamp) -> Timestamp {
    time.round(TimestampRound::new().smallest(Unit::Second).mode(RoundMode::Ceil)).unwrap_or(time)
}

#[cfg(test)]
mod tests {
    use super::*;

    const GRACE: Duration = Duration::from_hours(30 * 24);
    const IDLE: Activity = Activity::Reported { sessions: 0, last_write: None };
    const PURGE: Option<Deletion> = Some(Deletion::Purging { requested: false });

    fn day(number: u64) -> Timestamp {
        after(Timestamp::UNIX_EPOCH, Duration::from_hours(24 * number))
    }

    fn due(purge_day: u64, postponed: bool) -> Deadline {
        Deadline { resource_uid: "r".into(), deleted_at: day(0), purge_at: day(purge_day), postponed, suspended: false }
    }

    fn on(today: u64, activity: Activity) -> Context {
        Context { now: day(today), watching_since: day(0), definition_is_ending: false, activity }
    }

    #[test]
    fn the_purge_starts_at_the_deadline_and_not_before() {
        let just_before = Context { now: day(30) - Duration::from_nanos(1), ..on(30, IDLE) };
        assert_eq!(advance(&due(30, false), Some(GRACE), &just_before), None);
        assert_eq!(advance(&due(30, false), Some(GRACE), &on(30, IDLE)), PURGE);
    }

    #[test]
    fn a_write_or_a_longer_period_moves_the_deadline_and_a_shorter_period_does_not() {
        let written = Activity::Reported { sessions: 0, last_write: Some(day(29)) };
        assert_eq!(advance(&due(30, true), Some(GRACE), &on(30, written)), Some(Deletion::Scheduled(due(59, false))));
        assert_eq!(advance(&due(30, false), Some(GRACE * 2), &on(1, IDLE)), Some(Deletion::Scheduled(due(60, false))));
        assert_eq!(advance(&due(30, false), Some(GRACE / 30), &on(2, IDLE)), None);
        assert!(matches!(advance(&due(30, false), None, &on(30, IDLE)), Some(Deletion::Kept { .. })));
    }

    #[test]
    fn an_overdue_deadline_is_postponed_once() {
        assert_eq!(advance(&due(30, false), Some(GRACE), &on(40, IDLE)), Some(Deletion::Scheduled(due(41, true))));
        assert_eq!(advance(&due(41, true), Some(GRACE), &on(50, IDLE)), PURGE);
    }

    #[test]
    fn the_purge_waits_for_evidence_that_nobody_has_written() {
        let outcome = |activity| advance(&due(30, false), Some(GRACE), &on(30, activity));
        assert_eq!(outcome(Activity::Reported { sessions: 1, last_write: None }), None);
        assert_eq!(outcome(Activity::Unknown), None);
        assert_eq!(outcome(Activity::DownSince(day(1))), None);
        assert_eq!(outcome(Activity::DownSince(day(0))), PURGE);
        assert_eq!(outcome(Activity::NoServer), PURGE);
    }
}
