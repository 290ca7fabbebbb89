//! The problems that keep a schedule from running. Each has its own reason, and a message that says how to fix it.

use std::time::Duration;

use borg_cluster::{
    deletion::Stage,
    workloads::{claims::has_volume, filling, filling::Filling, placement, progress::phase_of, restoring, selection},
};
use borg_contract::{
    reason::Reason,
    values::{cron::TimetableError, period::after},
};
use borg_crds::{
    names::{MetadataExt, PASSPHRASE_COPY, PINNED_REPOSITORY, PUBLIC_KEY, ScheduleMarks},
    repository::condition,
    schedule::{DESTINATION_DELETED, Phase, ScheduleSpec},
};
use k8s_openapi::api::core::v1::PersistentVolumeClaim;

use super::{cache, selected::selected};
use crate::{
    access::{MAX_FROM_ONE_NAMESPACE, MAX_SCHEDULES, access, is_reported},
    runtime::readiness::{Health, Readiness},
    schedule::observe::Observed,
};

/// The repository's status can still say that it is empty for a moment after the first run.
const STATUS_LAG: Duration = Duration::from_secs(60);
const CACHE_PATIENCE: Duration = Duration::from_secs(45);

fn stalled(reason: impl Into<&'static str>, message: String) -> Option<Readiness> {
    Some(Health::Stalled.because(reason, message))
}

fn waiting(reason: impl Into<&'static str>, message: String) -> Option<Readiness> {
    Some(Health::Waiting.because(reason, message))
}

/// A problem that needs user action. The CronJob is suspended while it lasts.
pub fn stall(observed: &Observed) -> Option<Readiness> {
    invalid_spec(observed)
        .or_else(|| clash(observed))
        .or_else(|| destination(observed))
        .or_else(|| source(observed))
        .or_else(|| passphrase(observed))
        .or_else(|| selector(observed))
}

/// A problem that would also stall every child of the schedule.
pub fn stall_of_any_source(observed: &Observed) -> Option<Readiness> {
    destination(observed).or_else(|| passphrase(observed))
}

fn invalid_spec(observed: &Observed) -> Option<Readiness> {
    if let Err(cause) = observed.schedule.spec() {
        return stalled(Reason::InvalidSpec, format!("The BorgBackupSchedule is invalid: {cause}."));
    }
    match observed.spec.timetable() {
        Err(error @ TimetableError::Line(_)) => stalled("InvalidSchedule", error.to_string()),
        Err(error @ TimetableError::Zone(_)) => stalled("InvalidTimeZone", error.to_string()),
        Ok(_) => None,
    }
}

fn clash(observed: &Observed) -> Option<Readiness> {
    let (id, spec) = (&observed.id, &observed.spec);
    let is_scheduled = spec.own_source().is_some() && spec.timetable().is_ok_and(|timetable| timetable.is_some());
    let foreign = [
        observed.secret.as_ref().filter(|found| !id.owns(*found)).map(|found| ("Secret", found.name_str())),
        observed.cache.as_ref().filter(|found| !id.owns(*found)).map(|found| ("PVC", found.name_str())),
        observed
            .cron_job
            .as_ref()
            .filter(|found| is_scheduled && !id.owns(*found))
            .map(|found| ("CronJob", found.name_str())),
    ];
    if spec.passphrase_secret_ref.name == id.access_secret() || spec.claim_name() == Some(&id.cache()) {
        return stalled(
            Reason::NameClash,
            format!(
                "The schedule needs the names {} and {} for its own Secret and cache PVC, but its passphrase Secret \
                 or source PVC has one of them. Give the schedule another name.",
                id.access_secret(),
                id.cache()
            ),
        );
    }
    let (kind, name) = foreign.into_iter().flatten().next()?;
    stalled(
        Reason::NameClash,
        format!(
            "The {kind} {name} belongs to something else, so the operator does not change it. Give the schedule \
             another name."
        ),
    )
}

fn destination(observed: &Observed) -> Option<Readiness> {
    let (objects, namespace) = (&observed.destination, &observed.id.namespace);
    let id = &objects.id;
    // Do not reveal to a namespace without access whether the repository exists.
    if access(objects, namespace).is_none() {
        let message = format!(
            "The repository {id} does not exist, or does not have {namespace} in spec.allowedNamespaces. If it \
             exists, its owner can run `kubectl borg set {} -n {} --allow-namespace {namespace}`. Otherwise name another repository.",
            id.name, id.namespace
        );
        return stalled("DestinationNotPermitted", message);
    }
    if Stage::of(objects) == Stage::Absent {
        return stalled(
            "DestinationNotFound",
            format!("The repository {id} does not exist. Create it, or change spec.destination."),
        );
    }
    if observed.is_over_the_limit {
        let message = format!(
            "The repository {id} accepts at most {MAX_SCHEDULES} schedules, and at most {MAX_FROM_ONE_NAMESPACE} from \
             each namespace other than its own. Use another repository, or delete a schedule. To list yours, run \
             `kubectl borg schedule list -n {namespace}`."
        );
        return stalled("TooManySchedules", message);
    }
    // A deleted repository is served for as long as it has its PVC.
    if objects.live_resource().is_none() && (objects.own_claim().is_none() || Stage::of(objects) == Stage::Purging) {
        let undelete = id.command("undelete");
        return stalled(
            DESTINATION_DELETED,
            format!("The repository {id} is deleted. To bring it back, run `{undelete}`."),
        );
    }
    if observed.spec.is_access_only() {
        return None;
    }
    let resource = objects.resource.as_ref()?;
    let (pinned, status) = (observed.schedule.pinned_repository()?, resource.status()?);
    let first_runs = observed.schedule.status().and_then(|status| status.current_backups.first());
    let has_settled =
        first_runs.and_then(|run| run.finish_time).is_some_and(|time| after(time, STATUS_LAG) < observed.now);
    let is_other = status.repository_id.as_ref().map_or(status.is_empty()? && has_settled, |id| id != pinned);
    let message = format!(
        "The repository {id} is not the one that earlier runs wrote to: it was replaced or emptied, and does not \
         contain their archives. If a client has deleted the earlier one, `{} --deleted` brings it back. To use this one \
         instead, delete the schedule and create it again.",
        id.command("rollback")
    );
    if is_other { stalled("DifferentRepository", message) } else { None }
}

fn source(observed: &Observed) -> Option<Readiness> {
    let mut read = observed.source.iter().chain(&observed.dump_claims).filter(|claim| !claim.is_deleting());
    if let Some(message) = read.find_map(restoring::unfinished) {
        return stalled(Reason::ClaimNotRestored, message);
    }
    let name = observed.spec.claim_name()?;
    let Some(claim) = observed.source.as_ref().filter(|claim| !claim.is_deleting()) else {
        let message = format!(
            "The source PVC {name} does not exist or is being deleted. To restore it from the newest backup, run \
             {}. Otherwise create the PVC, or change \
             spec.source.claimName.",
            observed.id.restore_command(&format!(" --to-claim {name}"))
        );
        return stalled(Reason::ClaimMissing, message);
    };
    if claim.spec.as_ref().and_then(|spec| spec.volume_mode.as_deref()) == Some("Block") {
        return stalled(
            Reason::ClaimUnsuitable,
            format!(
                "The source PVC {name} is a block device, so it has no files to back up. Use spec.source.dump \
                 instead."
            ),
        );
    }

    if Filling::of(claim) == Some(Filling::Bypassed) {
        return stalled(Reason::ClaimNotFilled, filling::bypass_advice(claim, observed.id.known_as()));
    }
    if !placement::has_mode(claim, "ReadWriteOncePod") || observed.spec.is_cloned() {
        return None;
    }
    let user = placement::user_of(name, &observed.pods)?;
    stalled(
        Reason::ClaimUnsuitable,
        format!(
            "The source PVC {name} is ReadWriteOncePod and the pod {} is using it, so a backup cannot mount it. If \
             its storage can clone, back up a clone with {}. Otherwise use spec.source.dump.",
            user.name_str(),
            observed.id.command("set", " --method clone")
        ),
    )
}

/// None of these problems stops the children that exist.
fn selector(observed: &Observed) -> Option<Readiness> {
    let (labels, id) = (selection::describe(observed.spec.claim_selector()?), &observed.id);
    let claims = match selected(observed) {
        Ok(claims) => claims,
        Err(cause) => return stalled(Reason::InvalidSpec, format!("spec.source.claimSelector is invalid: {cause}.")),
    };
    // A schedule for all PVCs can be there before the first of them. Once it has made a backup, they are missed.
    if claims.is_empty() && (!labels.is_empty() || observed.schedule.annotation(PINNED_REPOSITORY).is_some()) {
        let message = format!(
            "The selector \"{labels}\" matches no PVC, so nothing is backed up. To see the PVCs and their labels, run \
             `kubectl get pvc -n {} --show-labels`.",
            id.namespace
        );
        return stalled(Reason::NoClaimSelected, message);
    }
    if claims.len() > ScheduleSpec::MAX_SELECTED_CLAIMS {
        let message = format!(
            "The selector matches {} PVCs, but only {} of them are backed up, which is the limit. Divide the PVCs among \
             several schedules and repositories. To see which have no backup, run `kubectl borg coverage -n {}`.",
            claims.len(),
            ScheduleSpec::MAX_SELECTED_CLAIMS,
            id.namespace
        );
        return stalled(Reason::TooManyClaims, message);
    }
    let claim = claims.iter().find(|claim| observed.taken_names.contains(&id.child(claim.name_str()).name))?.name_str();
    let other = id.child(claim);
    let message = format!(
        "The PVC {claim} is not backed up by this schedule, because another schedule has the name {} that its child \
         needs. Delete that one with {}.",
        other.name,
        other.command("delete", "")
    );
    stalled(Reason::NameClash, message)
}

fn passphrase(observed: &Observed) -> Option<Readiness> {
    let reference = &observed.spec.passphrase_secret_ref;
    let (name, key) = (&reference.name, reference.key());
    let stored = observed.passphrase.as_ref().and_then(|secret| secret.data.as_ref()?.get(key));
    if stored.is_some_and(|bytes| !bytes.0.is_empty()) {
        return None;
    }
    let into_existing =
        if observed.passphrase.is_some() { " --dry-run=client -o yaml | kubectl apply -f -" } else { "" };
    let mut message = format!(
        "The passphrase Secret {name} does not exist, or has no passphrase under the key {key}. If you have the \
         passphrase in a file, run `kubectl create secret generic {name} -n {} \
         --from-file={key}=FILE{into_existing}`.",
        observed.id.namespace
    );
    if let Some(namespace) = &observed.operator_namespace {
        message += &format!(
            " If the passphrase was generated, the operator may hold a copy. To look for one, run `kubectl get \
             secrets -n {namespace} -l {PASSPHRASE_COPY}={}`. To print it, run `kubectl get secret COPY -n \
             {namespace} -o go-template='{{{{.data.passphrase | base64decode}}}}'`.",
            observed.destination.id.name
        );
    }
    stalled(Reason::SecretMissing, message)
}

/// Whether the destination's server accepts the schedule's key.
pub fn has_access(observed: &Observed) -> bool {
    let (objects, key) = (&observed.destination, observed.schedule.annotation(PUBLIC_KEY));
    let is_let_in = access(objects, &observed.id.namespace).is_some() && crate::access::host_key(objects).is_some();
    // A deleted repository may have no BorgBackupRepository whose status could list the key.
    key.is_some() && is_let_in && (objects.resource.is_none() || is_reported(&observed.schedule, objects))
}

/// A problem that should resolve without user action.
pub fn wait(observed: &Observed) -> Option<Readiness> {
    if !has_access(observed) {
        return waiting(
            Reason::AccessPending,
            format!("Waiting for the repository {} to accept the schedule's ssh key.", observed.destination.id),
        );
    }
    let destination = observed.destination.resource.as_ref().and_then(|resource| resource.status());
    let stall =
        destination.filter(|status| status.is_empty().is_none()).and_then(|status| status.holds(condition::STALLED));
    if let Some(stall) = stall.filter(|stall| stall.reason == Reason::PrefixInUse) {
        return waiting(
            Reason::AccessPending,
            format!("The repository {} serves no client. {}", observed.destination.id, stall.message),
        );
    }
    if destination
        .and_then(|status| status.condition(condition::READY))
        .is_some_and(|ready| ready.reason == Reason::Restoring)
    {
        return waiting(
            Reason::AccessPending,
            format!("Waiting for the repository {} to be restored.", observed.destination.id),
        );
    }
    if let Some(claim) = observed.source.as_ref().filter(|claim| Filling::of(claim) == Some(Filling::Waiting)) {
        let (name, namespace) = (claim.name_str(), &observed.id.namespace);
        let message = format!(
            "The source PVC {name} has not been filled from a backup yet. `kubectl describe pvc {name} -n {namespace}` \
             shows the progress."
        );
        return waiting(Reason::ClaimNotFilled, message);
    }
    // The first pod that mounts a PVC can decide its node, which must be the application's choice.
    if let Some(claim) = unbound_source(observed) {
        let (name, namespace) = (claim.name_str(), &observed.id.namespace);
        let message = format!(
            "The PVC {name} has no volume yet, so there is nothing to back up. Runs begin once it is bound, which may need a \
             pod that uses it. See `kubectl describe pvc {name} -n {namespace}`."
        );
        return waiting(Reason::ClaimUnbound, message);
    }
    // The cache only saves time, so after a short wait runs start without it.
    let created = observed.own(observed.cache.as_ref())?.metadata.creation_timestamp.as_ref()?;
    if observed.now >= after(created.0, CACHE_PATIENCE) {
        return None;
    }
    waiting(Reason::CachePending, cache_trouble(observed)?)
}

/// Why runs cannot use the cache.
pub fn cache_trouble(observed: &Observed) -> Option<String> {
    if !cache::is_expected(observed) || cache::is_prepared(observed) {
        return None;
    }
    let (name, job) = (observed.id.cache(), observed.job(&observed.id.cache()));
    let detail = match job.and_then(|job| observed.problem_of(observed.pods_of(job).first()?)) {
        _ if !observed.cache.as_ref().is_some_and(has_volume) => {
            "It is not bound to a volume yet. You can choose its StorageClass in spec.cache.storageClassName."
                .to_owned()
        }
        Some(trouble) => trouble,
        None if job.is_some_and(|job| phase_of(job) == Phase::Failed) => {
            format!("The Job {name} that prepares it has failed.")
        }
        None => format!("If this takes long, see `kubectl describe job {name} -n {}`.", observed.id.namespace),
    };
    Some(format!("The PVC {name} is being prepared as the cache. {detail}"))
}

/// A PVC that a run would be the first pod to use.
pub fn unbound_source(observed: &Observed) -> Option<&PersistentVolumeClaim> {
    observed.source.iter().chain(&observed.dump_claims).find(|claim| !has_volume(claim))
}
