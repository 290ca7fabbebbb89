//! Shared by the schedule commands: waiting for a schedule's status, and parsing arguments.

use std::time::Duration;

use anyhow::{Context, Result, bail};
use borg_contract::{
    job::description::User,
    names::validate_name,
    reason::Reason,
    values::text::{is_dotted_name, is_plain_name},
};
use borg_crds::{
    names::{MetadataExt, PARENT_SCHEDULE},
    repository::{PodSettings, condition},
    schedule::{Destination, ScheduleStatus, SecretKey, StoredSchedule, UNSEEN},
};
use k8s_openapi::api::core::v1::PodSecurityContext;
use kube::api::ListParams;
use serde_json::{Map, Value, json};

use crate::{
    cluster::{
        Cluster,
        waiting::{self, Waiter},
    },
    terminal::UsageError,
};

/// Within this time the operator rechecks the objects that it does not watch, so a longer stall is not transient.
const STALL_IS_FINAL: Duration = Duration::from_secs(7);

/// Waits until `is_done` is true for the status of the current generation. Fails if the schedule stays stalled.
pub async fn until(
    cluster: &Cluster,
    name: &str,
    waiter: &mut Waiter,
    is_done: impl Fn(&ScheduleStatus) -> bool,
) -> Result<StoredSchedule> {
    let explain = |_: &ScheduleStatus| format!("The operator has not updated the status of the schedule {name} yet.");
    until_explained(cluster, name, waiter, is_done, explain).await
}

/// Like [`until`]. While the schedule is ready, `explain` tells the user what is being waited for.
pub async fn until_explained(
    cluster: &Cluster,
    name: &str,
    waiter: &mut Waiter,
    is_done: impl Fn(&ScheduleStatus) -> bool,
    explain: impl Fn(&ScheduleStatus) -> String,
) -> Result<StoredSchedule> {
    loop {
        let schedule = cluster.schedule(name).await?;
        let status = schedule.current_status();
        if status.is_some_and(&is_done) {
            return Ok(schedule);
        }
        let ready = status.and_then(|status| status.condition(condition::READY));
        let mut cause = ready.map_or(UNSEEN, |ready| &ready.message).to_owned();
        let refused = ready.filter(|ready| ready.reason == Reason::WriteRefused);
        if let Some((status, stalled)) =
            status.and_then(|status| Some((status, status.holds(condition::STALLED).or(refused)?)))
        {
            // `schedule create` sometimes creates the Secret only after the schedule has access, so keep waiting.
            let is_early = stalled.reason == Reason::SecretMissing && !status.has_access;
            if is_early {
                cause = format!("The repository does not accept the ssh key of the schedule {name} yet.");
            } else if waiter.has_lasted(&cause, STALL_IS_FINAL) {
                bail!("the BorgBackupSchedule {name} is stalled. {cause}");
            }
        } else if let Some(status) = status.filter(|status| status.holds(condition::READY).is_some()) {
            cause = explain(status);
        } else {
            cause.extend(waiting::complaint_about(cluster, &schedule.id().cache()).await);
        }
        waiter.pause(&cause).await?;
    }
}

/// Whether the schedule is ready, or waits for its PVC to be filled or bound, which can take any time.
pub fn is_settled(status: &ScheduleStatus) -> bool {
    status.condition(condition::READY).is_some_and(|ready| {
        ready.status == "True" || ready.reason == Reason::ClaimNotFilled || ready.reason == Reason::ClaimUnbound
    })
}

/// The schedules that do the work of `schedule`: itself, or the children of its selector.
pub async fn workers(cluster: &Cluster, schedule: &StoredSchedule) -> Result<Vec<StoredSchedule>> {
    if !schedule.has_selector() {
        return Ok(vec![schedule.clone()]);
    }
    let children = ListParams::default().labels(&format!("{PARENT_SCHEDULE}={}", schedule.name_str()));
    let mut children = cluster.call(cluster.api::<StoredSchedule>().list(&children)).await?.items;
    children.sort_by_key(|child| child.spec().ok().and_then(|spec| spec.claim_name().map(str::to_owned)));
    Ok(children)
}

/// Refuses a schedule with a selector, for a command that works on one PVC at a time.
pub fn ensure_one_source(schedule: &StoredSchedule) -> Result<()> {
    if !schedule.has_selector() {
        return Ok(());
    }
    let name = schedule.name_str();
    let claims = schedule.status().into_iter().flat_map(|status| &status.claims);
    let known: String = claims.map(|claim| format!("\n  {name}/{}", claim.name)).collect();
    bail!(UsageError(format!(
        "the schedule {name} has a selector, and each PVC has its own runs and archives. Name one as {name}/PVC.{known}"
    )))
}

/// Reads `NAME` or `NAMESPACE/NAME`.
pub fn destination(text: &str) -> Result<Destination> {
    let (namespace, name) = text.split_once('/').map_or((None, text), |(namespace, name)| (Some(namespace), name));
    validate_name(name)?;
    if !namespace.is_none_or(is_plain_name) {
        bail!("write a repository as NAME or as NAMESPACE/NAME");
    }
    Ok(Destination { name: name.to_owned(), namespace: namespace.map(str::to_owned) })
}

/// Reads `SECRET` or `SECRET:KEY`.
pub fn secret_key(text: &str) -> Result<SecretKey> {
    let (name, key) = text.split_once(':').map_or((text, None), |(name, key)| (name, Some(key.to_owned())));
    if !is_dotted_name(name) {
        bail!("that is not a valid name for a Secret");
    }
    Ok(SecretKey { name: name.to_owned(), key })
}

/// Reads `UID` or `UID:GID`.
pub fn user(text: &str) -> Result<PodSecurityContext> {
    let User { uid, gid, .. } = User::parse(text).context("write a user as a number, or with a group as in 999:999")?;
    Ok(PodSecurityContext { run_as_user: Some(uid), run_as_group: Some(gid), ..Default::default() })
}

/// Reads a schedule's `spec.pod`. A field that it does not have is refused, where the API server would drop it.
pub fn pod_settings(text: &str) -> Result<Value> {
    let given: Map<String, Value> = serde_saphyr::from_str(text)?;
    let known = json!(serde_json::from_value::<PodSettings>(json!(given))?);
    if let Some((name, _)) = given.iter().find(|(name, value)| !value.is_null() && known.get(name).is_none()) {
        bail!("spec.pod has no field {name}. See `kubectl explain borgschedule.spec.pod`");
    }
    Ok(given.into())
}

/// Any schedule that reaches the one repository to which the namespace backs up.
pub async fn schedule_of_only_repository(cluster: &Cluster) -> Result<StoredSchedule> {
    let mut schedules = cluster.call(cluster.api::<StoredSchedule>().list(&ListParams::default())).await?.items;
    schedules.retain(|schedule| !schedule.is_deleting() && schedule.spec().is_ok_and(|spec| !spec.is_access_only()));
    schedules.sort_by_key(|schedule| {
        (schedule.repository(), !schedule.status().is_some_and(|status| status.has_access), schedule.parent().is_some())
    });
    schedules.dedup_by_key(|schedule| schedule.repository());
    let cause = match <[_; 1]>::try_from(schedules) {
        Ok([schedule]) => return Ok(schedule),
        Err(schedules) if schedules.is_empty() => "has no schedule",
        Err(_) => "backs up to several repositories",
    };
    bail!(UsageError(format!(
        "the namespace {} {cause}. Name a schedule, or pass --from REPOSITORY.",
        cluster.namespace
    )))
}
