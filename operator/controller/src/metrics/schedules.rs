//! The gauges about schedules, read off their status at each scrape.

use borg_crds::{
    repository::condition,
    schedule::{Phase, Run, ScheduleStatus, StoredSchedule},
};
use prometheus_client::{
    metrics::{family::Family, gauge::Gauge},
    registry::Registry,
};

use super::Labels;

type Definition = (&'static str, &'static str, fn(&ScheduleStatus) -> Option<i64>);

const GAUGES: [Definition; 6] = [
    ("ready", "Whether it can run", |status| Some((status.condition(condition::READY)?.status == "True").into())),
    ("last_run_failed", "Whether the last run that ended has failed", |status| {
        Some((status.last_finished()?.phase == Phase::Failed).into())
    }),
    ("last_run_duration_seconds", "How long that run took", |status| {
        let Run { start_time, finish_time, .. } = status.last_finished()?;
        Some(finish_time.as_ref()?.as_second() - start_time.as_ref()?.as_second())
    }),
    ("last_run_original_bytes", "The size of that run's files", |status| status.last_finished()?.original_bytes),
    ("last_success_timestamp_seconds", "When a run last completed", |status| Some(status.last_success?.as_second())),
    ("next_run_timestamp_seconds", "When the next run is due, or was", |status| Some(status.next_run?.as_second())),
];

pub fn register(registry: &mut Registry, schedules: &[StoredSchedule]) {
    for (name, help, value) in GAUGES {
        let gauges: Family<Labels, Gauge> = Family::default();
        for (id, value) in schedules.iter().filter_map(|schedule| Some((schedule.id(), value(schedule.status()?)?))) {
            gauges.get_or_create(&vec![("namespace", id.namespace), ("name", id.name)]).set(value);
        }
        registry.register(format!("schedule_{name}"), help, gauges);
    }
}
