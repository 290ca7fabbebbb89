//! What keeps a schedule from running, each with its own reason and its way out.

use std::time::Duration;

use borg_crds::{
    claims::has_volume,
    lifecycle::Stage,
    marks::{Marks, PUBLIC_KEY},
    period::after,
    repository::reason,
    schedule::{Phase, TimetableError, order, placement},
};

use super::{access::access, children::is_prepared, observe::Observed};
use crate::conditions::Finding;

/// The repository's status can still say that it is empty for a moment after the first run.
const STATUS_LAG: Duration = Duration::from_secs(60);

fn finding(reason: &'static str, message: String) -> Option<Finding> {
    Some(Finding::new(false, reason, message))
}

/// What a person must mend. It suspends the CronJob.
pub fn stall(observed: &Observed) -> Option<Finding> {
    if let Err(cause) = observed.schedule.spec() {
        return finding(reason::INVALID_SPEC, format!("The resource cannot be used: {cause}."));
    }
    match observed.spec.timetable() {
        Err(error @ TimetableError::Line(_)) => finding("InvalidSchedule", error.to_string()),
        Err(error @ TimetableError::Zone(_)) => finding("InvalidTimeZone", error.to_string()),
        Ok(_) => clash(observed)
            .or_else(|| destination(observed))
            .or_else(|| source(observed))
            .or_else(|| passphrase(observed)),
    }
}

fn clash(observed: &Observed) -> Option<Finding> {
    let (id, spec) = (&observed.id, &observed.spec);
    let is_scheduled = spec.source.is_some() && spec.timetable().is_ok_and(|timetable| timetable.is_some());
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
        return finding(
            reason::NAME_CLASH,
            "Its passphrase or its source has a name that it needs for itself. Use another name.".to_owned(),
        );
    }
    let (kind, name) = strangers.into_iter().flatten().next()?;
    finding(
        reason::NAME_CLASH,
        format!("The {kind} {name} is not this schedule's, and is left alone. Use another name."),
    )
}

fn destination(observed: &Observed) -> Option<Finding> {
    let (snapshot, namespace) = (&observed.destination, &observed.id.namespace);
    let id = &snapshot.id;
    if Stage::of(snapshot) == Stage::Absent {
        return finding(
            "DestinationNotFound",
            format!("There is no repository {id}. Create it, or change spec.destination."),
        );
    }
    if access(snapshot, namespace).is_none() {
        return finding(
            "DestinationNotPermitted",
            format!("The repository {id} does not have {namespace} in spec.allowedNamespaces."),
        );
    }
    // A restore may still read from it.
    observed.spec.source.as_ref()?;
    let Some(resource) = snapshot.live_resource() else {
        let undelete = format!("`kubectl borg undelete {} -n {}`", id.name, id.namespace);
        return finding("DestinationDeleted", format!("The repository {id} is deleted. {undelete} brings it back."));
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
    finding("DifferentRepository", message).filter(|_| is_other)
}

fn source(observed: &Observed) -> Option<Finding> {
    let name = observed.spec.claim_name()?;
    let Some(claim) = observed.source.as_ref().filter(|claim| !claim.is_deleting()) else {
        return finding(
            "ClaimMissing",
            format!("There is no claim {name}. Create it, or change spec.source.claimName."),
        );
    };
    if claim.spec.as_ref().and_then(|spec| spec.volume_mode.as_deref()) == Some("Block") {
        return finding(
            "ClaimUnsuitable",
            format!("The claim {name} is a block device, and has no files. Use a dump."),
        );
    }
    let user = placement::user_of(name, &observed.pods).filter(|_| placement::has_mode(claim, "ReadWriteOncePod"))?;
    finding(
        "ClaimUnsuitable",
        format!("The claim {name} is ReadWriteOncePod, and {} has it. Use a dump.", user.name_str()),
    )
}

fn passphrase(observed: &Observed) -> Option<Finding> {
    let reference = &observed.spec.passphrase_secret_ref;
    let (name, key) = (&reference.name, reference.key());
    let remedy = format!("kubectl create secret generic {name} -n {} --from-file={key}=FILE", observed.id.namespace);
    let message = format!("There is no Secret {name} with a passphrase under {key}. Run `{remedy}`.");
    finding(reason::SECRET_MISSING, message).filter(|_| !observed.has_passphrase)
}

/// Whether the destination's server accepts the schedule's key.
pub fn has_access(observed: &Observed) -> bool {
    let (snapshot, key) = (&observed.destination, observed.schedule.annotation(PUBLIC_KEY));
    let is_let_in = access(snapshot, &observed.id.namespace).is_some() && crate::children::host_key(snapshot).is_some();
    // A deleted repository may have no resource to say so.
    let is_reported = snapshot.resource.as_ref().is_none_or(|resource| {
        resource.status().is_some_and(|status| status.schedules.iter().any(|known| Some(known.key.as_str()) == key))
    });
    key.is_some() && is_let_in && is_reported
}

/// What should come right by itself.
pub fn wait(observed: &Observed) -> Option<Finding> {
    if !has_access(observed) {
        return finding(
            "AccessPending",
            format!("The repository {} does not have its key yet.", observed.destination.id),
        );
    }
    observed.spec.source.as_ref()?;
    if is_prepared(observed) {
        return None;
    }
    let (name, job) = (observed.id.cache(), observed.job(&observed.id.cache()));
    let detail = match job.and_then(|job| order::trouble(observed.pods_of(job).first()?)) {
        _ if !observed.cache.as_ref().is_some_and(has_volume) => {
            "It has no volume yet; spec.cache can name its class.".to_owned()
        }
        Some(trouble) => trouble,
        None if job.is_some_and(|job| Phase::of(job) == Phase::Failed) => "That has failed.".to_owned(),
        None => format!("See `kubectl describe job {name}` if this lasts."),
    };
    finding("CachePending", format!("The claim {name} is being prepared. {detail}"))
}
