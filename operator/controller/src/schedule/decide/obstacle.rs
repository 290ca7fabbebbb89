//! What keeps a schedule from running, each with its own reason and its way out.

use std::time::Duration;

use borg_crds::{
    api::{repository::reason, schedule::Phase},
    deletion::Stage,
    names::{MetadataExt, PUBLIC_KEY},
    values::{cron::TimetableError, period::after},
    workloads::{claims::has_volume, placement, progress},
};

use super::is_prepared;
use crate::{
    access::{MAX_FROM_ONE_NAMESPACE, MAX_SCHEDULES, access, is_reported},
    runtime::readiness::{Health, Readiness},
    schedule::observe::Observed,
};

/// The repository's status can still say that it is empty for a moment after the first run.
const STATUS_LAG: Duration = Duration::from_secs(60);
const CACHE_PATIENCE: Duration = Duration::from_secs(45);

fn stalled(reason: &'static str, message: String) -> Option<Readiness> {
    Some(Health::Stalled.because(reason, message))
}

fn waiting(reason: &'static str, message: String) -> Option<Readiness> {
    Some(Health::Waiting.because(reason, message))
}

/// What a person must mend. It suspends the CronJob.
pub fn stall(observed: &Observed) -> Option<Readiness> {
    if let Err(cause) = observed.schedule.spec() {
        return stalled(reason::INVALID_SPEC, format!("The resource cannot be used: {cause}."));
    }
    match observed.spec.timetable() {
        Err(error @ TimetableError::Line(_)) => stalled("InvalidSchedule", error.to_string()),
        Err(error @ TimetableError::Zone(_)) => stalled("InvalidTimeZone", error.to_string()),
        Ok(_) => clash(observed)
            .or_else(|| destination(observed))
            .or_else(|| source(observed))
            .or_else(|| passphrase(observed)),
    }
}

fn clash(observed: &Observed) -> Option<Readiness> {
    let (id, spec) = (&observed.id, &observed.spec);
    let is_scheduled = !spec.is_access_only() && spec.timetable().is_ok_and(|timetable| timetable.is_some());
    let strangers = [
        observed.secret.as_ref().filter(|found| !id.owns(*found)).map(|found| ("Secret", found.name_str())),
        observed.cache.as_ref().filter(|found| !id.owns(*found)).map(|found| ("claim", found.name_str())),
        observed
            .cron_job
            .as_ref()
            .filter(|found| is_scheduled && !id.owns(*found))
            .map(|found| ("CronJob", found.name_str())),
    ];
    if spec.passphrase_secret_ref.name == id.access_secret() || spec.claim_name() == Some(&id.cache()) {
        return stalled(
            reason::NAME_CLASH,
            "Its passphrase or its source has a name that it needs for itself. Use another name.".to_owned(),
        );
    }
    let (kind, name) = strangers.into_iter().flatten().next()?;
    stalled(
        reason::NAME_CLASH,
        format!("The {kind} {name} is not this schedule's, and is left alone. Use another name."),
    )
}

fn destination(observed: &Observed) -> Option<Readiness> {
    let (objects, namespace) = (&observed.destination, &observed.id.namespace);
    let id = &objects.id;
    // Another namespace is not told whether a repository that does not let it in exists at all.
    if access(objects, namespace).is_none() {
        let message = format!(
            "The repository {id} does not exist, or does not have {namespace} in spec.allowedNamespaces. \
             Ask its owner, or change spec.destination."
        );
        return stalled("DestinationNotPermitted", message);
    }
    if Stage::of(objects) == Stage::Absent {
        return stalled(
            "DestinationNotFound",
            format!("There is no repository {id}. Create it, or change spec.destination."),
        );
    }
    if observed.is_over_the_limit {
        let message = format!(
            "The repository {id} takes at most {MAX_SCHEDULES} schedules, and {MAX_FROM_ONE_NAMESPACE} from any other \
             namespace than its own. Use another, or delete one of `kubectl borg schedule list -n {namespace}`."
        );
        return stalled("TooManySchedules", message);
    }
    // A restore may still read from it.
    if observed.spec.is_access_only() {
        return None;
    }
    let Some(resource) = objects.live_resource() else {
        let undelete = format!("`kubectl borg undelete {} -n {}`", id.name, id.namespace);
        return stalled("DestinationDeleted", format!("The repository {id} is deleted. {undelete} brings it back."));
    };
    let (pinned, status) = (observed.schedule.pinned_repository()?, resource.status()?);
    let first_runs = observed.schedule.status().and_then(|status| status.current_backups.first());
    let has_settled =
        first_runs.and_then(|run| run.finish_time).is_some_and(|time| after(time, STATUS_LAG) < observed.now);
    let is_other = status.repository_id.as_ref().map_or(status.is_empty()? && has_settled, |id| id != pinned);
    let message = format!(
        "The repository {id} is not the one that earlier runs wrote to, whose archives are not in it. \
         To use it anyway, delete the schedule and create it again."
    );
    stalled("DifferentRepository", message).filter(|_| is_other)
}

fn source(observed: &Observed) -> Option<Readiness> {
    let name = observed.spec.claim_name()?;
    let Some(claim) = observed.source.as_ref().filter(|claim| !claim.is_deleting()) else {
        return stalled(
            "ClaimMissing",
            format!("There is no claim {name}. Create it, or change spec.source.claimName."),
        );
    };
    if claim.spec.as_ref().and_then(|spec| spec.volume_mode.as_deref()) == Some("Block") {
        return stalled(
            "ClaimUnsuitable",
            format!("The claim {name} is a block device, and has no files. Use a dump."),
        );
    }
    let user = placement::user_of(name, &observed.pods).filter(|_| placement::has_mode(claim, "ReadWriteOncePod"))?;
    stalled(
        "ClaimUnsuitable",
        format!("The claim {name} is ReadWriteOncePod, and {} has it. Use a dump.", user.name_str()),
    )
}

fn passphrase(observed: &Observed) -> Option<Readiness> {
    let reference = &observed.spec.passphrase_secret_ref;
    let (name, key) = (&reference.name, reference.key());
    let remedy = format!("kubectl create secret generic {name} -n {} --from-file={key}=FILE", observed.id.namespace);
    let message = format!("There is no Secret {name} with a passphrase under {key}. Run `{remedy}`.");
    let stored = observed.passphrase.as_ref().and_then(|secret| secret.data.as_ref()?.get(key));
    stalled(reason::SECRET_MISSING, message).filter(|_| stored.is_none_or(|bytes| bytes.0.is_empty()))
}

/// Whether the destination's server accepts the schedule's key.
pub fn has_access(observed: &Observed) -> bool {
    let (objects, key) = (&observed.destination, observed.schedule.annotation(PUBLIC_KEY));
    let is_let_in = access(objects, &observed.id.namespace).is_some() && crate::access::host_key(objects).is_some();
    // A deleted repository may have no resource to say so.
    key.is_some() && is_let_in && (objects.resource.is_none() || is_reported(&observed.schedule, objects))
}

/// What should come right by itself.
pub fn wait(observed: &Observed) -> Option<Readiness> {
    if !has_access(observed) {
        return waiting(
            "AccessPending",
            format!("The repository {} does not have its key yet.", observed.destination.id),
        );
    }
    // A cache only saves time, so runs soon do without one that does not come.
    let created = observed.own(observed.cache.as_ref())?.metadata.creation_timestamp.as_ref()?;
    waiting("CachePending", cache_trouble(observed)?).filter(|_| observed.now < after(created.0, CACHE_PATIENCE))
}

/// Why runs cannot use the cache.
pub fn cache_trouble(observed: &Observed) -> Option<String> {
    if observed.spec.is_access_only() || is_prepared(observed) {
        return None;
    }
    let (name, job) = (observed.id.cache(), observed.job(&observed.id.cache()));
    let detail = match job.and_then(|job| progress::pod_problem(observed.pods_of(job).first()?)) {
        _ if !observed.cache.as_ref().is_some_and(has_volume) => {
            "It has no volume yet; spec.cache can name its class.".to_owned()
        }
        Some(trouble) => trouble,
        None if job.is_some_and(|job| Phase::of(job) == Phase::Failed) => "That has failed.".to_owned(),
        None => format!("See `kubectl describe job {name} -n {}` if this lasts.", observed.id.namespace),
    };
    Some(format!("The PVC {name} is being prepared as the cache. {detail}"))
}
