//! The `Stale` condition. Its message gives a time instead of an age, so that the status does not change as time
//! passes.

use borg_contract::values::period::after;
use borg_crds::repository::RepositorySpec;

use super::ConditionValue;
use crate::repository::observe::Observed;

pub(super) fn finding(observed: &Observed, spec: &RepositorySpec) -> ConditionValue {
    let watched = if observed.objects.live_resource().is_some() { spec.stale_after.as_ref() } else { None };
    let Some((period, length)) = watched.and_then(|period| Some((period, period.length()?))) else {
        return ConditionValue::new(false, "NotWatched", "");
    };
    let Some(server) = &observed.server else { return ConditionValue::server_not_reached() };
    let created = observed.objects.own_claim().and_then(|claim| claim.metadata.creation_timestamp.as_ref());
    let since = server.last_write.or(created.map(|time| time.0)).unwrap_or(observed.now);
    match server.last_write {
        _ if observed.now < after(since, length) => ConditionValue::new(false, "Fresh", ""),
        Some(time) => {
            let message =
                format!("No client has written to the repository since {time}, which is more than {period} ago.");
            ConditionValue::new(true, "NoRecentWrite", message)
        }
        None => ConditionValue::new(
            true,
            "NeverWritten",
            format!("No client has written to the repository since it was created, more than {period} ago."),
        ),
    }
}
