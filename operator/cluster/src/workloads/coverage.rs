//! Whether a schedule covers its source.

use borg_contract::{names::ScheduleId, reason::Reason};
use borg_crds::{
    names::MetadataExt,
    schedule::{BACKED_UP, StoredSchedule, UNSEEN},
};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::PersistentVolumeClaim;
use serde::Serialize;

/// From the best to the worst. `coverage` prints these names.
#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd, Serialize)]
pub enum State {
    Covered,
    NoBackupYet,
    Ignored,
    Failing,
    /// The PVC's schedule is suspended, or has no cron schedule.
    NotScheduled,
    Uncovered,
}

/// Every state but `Covered` comes with at least one problem. `claim` is the source, unless that is a dump or is gone.
pub fn judge(schedule: &StoredSchedule, claim: Option<&PersistentVolumeClaim>, now: Timestamp) -> (State, Vec<String>) {
    let (id, spec) = (schedule.id(), schedule.spec().ok());
    let idle =
        |cause: &str, command: String| (State::NotScheduled, vec![format!("Its schedule {cause}. Run {command}.")]);
    if spec.is_some_and(|spec| spec.suspend) {
        return idle("is suspended", id.command("resume", ""));
    }
    if spec.is_some_and(|spec| spec.schedule.as_ref().is_none_or(|line| line.trim().is_empty())) {
        let owner = schedule.parent().map_or(id, |parent| ScheduleId::new(&schedule.id().namespace, parent));
        return idle("runs only once", owner.command("set", " --cron @daily"));
    }
    let Some(status) = schedule.current_status() else { return (State::Failing, vec![UNSEEN.to_owned()]) };
    let problems = status.problems(now);
    let lacks_only_archive =
        problems.len() == 1 && status.condition(BACKED_UP).is_some_and(|found| found.reason == Reason::NoArchive);
    // The operator may not have seen yet that the PVC was replaced.
    let backed_up_uid = status.last_backup.as_ref().and_then(|backup| backup.claim_uid.as_deref());
    let is_of_claim = claim.is_none_or(|claim| backed_up_uid == Some(claim.uid_str()));
    match status.truth_of(BACKED_UP) {
        _ if lacks_only_archive => (State::NoBackupYet, problems),
        _ if !problems.is_empty() => (State::Failing, problems),
        Some(true) if is_of_claim => (State::Covered, problems),
        _ => (State::NoBackupYet, vec![format!("It has no backup yet. To make one, run {}.", id.command("run", ""))]),
    }
}
