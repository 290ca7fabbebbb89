//! The gauges about schedules, built from their status at each scrape.

use borg_crds::{
    repository::condition,
    schedule::{BACKED_UP, Phase, RESTORABLE, Run, ScheduleStatus, StoredSchedule},
};
use prometheus_client::{
    metrics::{family::Family, gauge::Gauge},
    registry::Registry,
};

use crate::{context::application_claims::ClaimNames, runtime::metrics::Labels};

type Definition = (&'static str, &'static str, fn(&ScheduleStatus) -> Option<i64>);

const GAUGES: [Definition; 11] = [
    ("backed_up", "Whether the schedule's source has a recent, complete backup", |status| {
        Some(status.truth_of(BACKED_UP)?.into())
    }),
    ("restorable", "Whether the last drill passed, and drills run on time", |status| {
        Some(status.truth_of(RESTORABLE)?.into())
    }),
    ("last_drill_timestamp_seconds", "When the last drill ended", |status| {
        Some(status.last_drill.as_ref()?.finish_time.as_second())
    }),
    ("held_archives", "Archives that are held because the source has shrunk or changed", |status| {
        status.held_archives.len().try_into().ok()
    }),
    ("vanished_archives", "Archives that the schedule had kept, and that something else has deleted", |status| {
        status.vanished_archives.len().try_into().ok()
    }),
    ("ready", "Whether the schedule can run", |status| {
        Some((status.condition(condition::READY)?.status == "True").into())
    }),
    ("last_run_failed", "Whether the last finished run failed", |status| {
        Some((status.last_finished()?.phase == Phase::Failed).into())
    }),
    ("last_run_duration_seconds", "How long the last finished run took", |status| {
        let Run { start_time, finish_time, .. } = status.last_finished()?;
        Some(finish_time.as_ref()?.as_second() - start_time.as_ref()?.as_second())
    }),
    ("last_run_original_bytes", "The size of the files in the last finished run", |status| {
        status.last_finished()?.original_bytes
    }),
    ("last_success_timestamp_seconds", "When a run last made a complete archive", |status| {
        Some(status.last_success?.as_second())
    }),
    ("next_run_timestamp_seconds", "When the next run is due; in the past if it was missed", |status| {
        Some(status.next_run?.as_second())
    }),
];

type OfSpec = (&'static str, &'static str, fn(&StoredSchedule) -> Option<i64>);

/// Only a schedule with a cron schedule has these gauges.
const OF_SPEC: [OfSpec; 2] = [
    ("suspended", "Whether scheduled runs are suspended", |schedule| {
        let spec = schedule.spec().ok()?;
        spec.timetable().ok()?.map(|_| spec.suspend.into())
    }),
    (
        "last_success_max_age_seconds",
        "The age of the last success at which two scheduled runs have been missed",
        |schedule| {
            let (timetable, success) = (schedule.spec().ok()?.active_timetable()?, schedule.status()?.last_success?);
            Some(timetable.second_after(success)?.as_second() - success.as_second())
        },
    ),
];

pub fn register(registry: &mut Registry, schedules: &[StoredSchedule]) {
    let mut add = |name: &str, help: &str, value: &dyn Fn(&StoredSchedule) -> Option<i64>| {
        let gauges: Family<Labels, Gauge> = Family::default();
        for (id, value) in schedules.iter().filter_map(|schedule| Some((schedule.id(), value(schedule)?))) {
            gauges.get_or_create(&vec![("namespace", id.namespace), ("name", id.name)]).set(value);
        }
        registry.register(format!("schedule_{name}"), help, gauges);
    };
    for (name, help, value) in GAUGES {
        add(name, help, &|schedule| value(schedule.status()?));
    }
    for (name, help, value) in OF_SPEC {
        add(name, help, &value);
    }
}

pub fn register_claims(registry: &mut Registry, schedules: &[StoredSchedule], claims: ClaimNames) {
    let mut scheduled = ClaimNames::new();
    for schedule in schedules {
        let regular = schedule.spec().ok().filter(|spec| matches!(spec.timetable(), Ok(Some(_))));
        scheduled.extend(
            regular
                .into_iter()
                .flat_map(|spec| spec.read_claims())
                .map(|name| (schedule.id().namespace, name.to_owned())),
        );
    }
    let gauges: Family<Labels, Gauge> = Family::default();
    for claim in claims {
        let is_scheduled = scheduled.contains(&claim);
        gauges.get_or_create(&vec![("namespace", claim.0), ("name", claim.1)]).set(is_scheduled.into());
    }
    registry.register("claim_scheduled", "Whether a schedule backs the application's PVC up regularly", gauges);
}
