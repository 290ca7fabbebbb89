//! Reconciles one schedule.

use std::time::Duration;

use borg_cluster::plan::Step;
use borg_contract::names::ScheduleId;
use borg_crds::schedule::Phase;
use serde_json::json;

use super::{
    decide::{self, finished, stuck},
    observe::Observed,
    report,
};
use crate::{
    context::Operator,
    runtime::apply::{AFTER_CONFLICT, Error, apply, write_status},
};

/// Polling is needed because the passphrase Secret belongs to the user and is not watched.
const AT_REST: Duration = Duration::from_secs(60);
/// A pod that fails to start causes no watch event either.
const WHILE_A_RUN_STARTS: Duration = Duration::from_secs(10);
const WHILE_HELD_UP: Duration = Duration::from_secs(5);

/// Returns the delay until the next reconcile, or `None` if the schedule is deleted. Garbage collection then deletes
/// its child objects.
pub async fn reconcile(operator: &Operator, id: &ScheduleId) -> Result<Option<Duration>, Error> {
    let Some(mut observed) = Observed::live(operator, id).await.map_err(Error::Observe)? else { return Ok(None) };
    let after_write = async |observed: &mut Observed, _: &Step, written| observed.absorb(written);
    let Some(failed_writes) = apply(&operator.client, &mut observed, decide::steps, after_write).await? else {
        return Ok(Some(AFTER_CONFLICT));
    };
    let (schedule, (status, is_ready)) = (&observed.schedule, report::status(&observed, &failed_writes));
    if schedule.status() != Some(&status) {
        if !write_status(&operator.client, schedule, json!(schedule.status), json!(status)).await? {
            return Ok(Some(AFTER_CONFLICT));
        }
        report::events::announce_changes(&operator.events, schedule, &status).await;
    }
    match failed_writes.first() {
        Some(failed_write) => Err(Error::Apply(failed_write.to_string())),
        None if !is_ready => Ok(Some(WHILE_HELD_UP)),
        None if observed.drills().any(|job| observed.phase_of(job) == Phase::Running) => Ok(Some(WHILE_A_RUN_STARTS)),
        None if stuck::unstarted(&observed).next().is_some() => Ok(Some(WHILE_A_RUN_STARTS)),
        None if observed.runs().chain(observed.drills()).any(|job| finished::is_short_lived(&observed, job)) => {
            Ok(Some(WHILE_HELD_UP))
        }
        None => Ok(Some(AT_REST)),
    }
}
