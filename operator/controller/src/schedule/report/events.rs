//! Publishes an event when a run or a drill ends, and when the schedule stalls, misses archives or loses its repository.

use borg_crds::{
    repository::condition,
    schedule::{ARCHIVES_VANISHED, DESTINATION_DELETED, Phase, Run, ScheduleStatus, StoredSchedule},
};
use kube::{Resource, runtime::events::EventType};

use crate::runtime::events::{Events, event};

pub async fn announce_changes(events: &Events, schedule: &StoredSchedule, status: &ScheduleStatus) {
    let before = schedule.status().cloned().unwrap_or_default();
    let is_new = |run: &&Run| !before.current_backups.iter().any(|old| (&old.job, old.phase) == (&run.job, run.phase));
    let runs = status.current_backups.iter().filter(is_new).filter_map(|run| match run.phase {
        Phase::Running => None,
        Phase::Completed => Some(event(EventType::Normal, "Completed", run.archive.as_ref()?, &run.job)),
        Phase::Failed => Some(event(EventType::Warning, "Failed", &run.message, &run.job)),
    });
    let trouble =
        [condition::STALLED, ARCHIVES_VANISHED, DESTINATION_DELETED].into_iter().filter_map(|kind| status.holds(kind));
    let trouble = trouble
        .filter(|now| before.condition(&now.type_) != Some(now))
        .map(|now| event(EventType::Warning, &now.reason, &now.message, "Reconcile"));
    let drill = status.last_drill.as_ref().filter(|drill| before.last_drill.as_ref() != Some(drill)).map(|drill| {
        let (type_, reason) =
            if drill.passed { (EventType::Normal, "DrillPassed") } else { (EventType::Warning, "DrillFailed") };
        event(type_, reason, &drill.message, &drill.job)
    });
    for event in runs.chain(drill).chain(trouble) {
        events.publish(&event, &schedule.object_ref(&())).await;
    }
}
