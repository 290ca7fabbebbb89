//! A schedule in one row.

use borg_cluster::workloads::selection;
use borg_crds::{
    names::MetadataExt,
    repository::condition,
    schedule::{BACKED_UP, Phase, RESTORABLE, ScheduleSpec, StoredSchedule},
};
use jiff::Timestamp;
use serde::Serialize;

/// This is printed by `-o json`, so its fields are a public format.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Summary {
    pub namespace: String,
    pub name: String,
    #[serde(skip)]
    pub known_as: String,
    pub state: String,
    pub source: Option<String>,
    pub repository: Option<String>,
    pub schedule: Option<String>,
    /// `None` while the BackedUp condition is unknown or absent.
    pub backed_up: Option<bool>,
    /// `None` while the Restorable condition is unknown or absent.
    pub restorable: Option<bool>,
    /// The schedule whose selector this one was created for.
    pub parent: Option<String>,
    pub last_run: Option<Phase>,
    pub last_success: Option<Timestamp>,
    pub next_run: Option<Timestamp>,
}

impl Summary {
    pub fn of(schedule: &StoredSchedule) -> Self {
        let (spec, status) = (schedule.spec().ok(), schedule.status().cloned().unwrap_or_default());
        let source = |spec: &ScheduleSpec| match (&spec.source.as_ref()?.dump, spec.claim_selector()) {
            _ if spec.saves_objects() => Some("objects".to_owned()),
            (Some(dump), _) => Some(format!("dump/{}", dump.image.as_ref()?)),
            (_, Some(selector)) => Some(format!("selector/{{{}}}", selection::describe(selector))),
            _ => Some(format!("claim/{}", spec.claim_name()?)),
        };
        Self {
            namespace: schedule.id().namespace,
            name: schedule.name_str().to_owned(),
            known_as: schedule.id().known_as().to_owned(),
            state: status.condition(condition::SCHEDULING_ACTIVE).map_or("Pending", |found| &found.reason).to_owned(),
            source: spec.and_then(source),
            repository: schedule.repository().map(|id| id.to_string()),
            schedule: spec.and_then(|spec| spec.schedule.clone()),
            backed_up: status.truth_of(BACKED_UP),
            restorable: status.truth_of(RESTORABLE),
            parent: schedule.parent().map(str::to_owned),
            last_run: status.current_backups.last().map(|run| run.phase),
            last_success: status.last_success,
            next_run: status.next_run,
        }
    }
}
