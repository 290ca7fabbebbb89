//! Decides the next step in filling a PVC. No error ever leads to an empty volume.

use std::time::Duration;

use borg_cluster::{
    plan::{Action, Object, Step},
    workloads::{
        claims::{bound_volume_name, has_volume, is_bound, volume_name},
        description::restored_mark,
        filling,
        filling::Filling,
        placement::{SELECTED_NODE, has_mode},
        progress::{ended_beside_sidecar, job_report, phase_of, pod_problem},
    },
};
use borg_contract::{job::JobReport, names::allow_root_command, reason::Reason, values::period::after};
use borg_crds::{
    names::{ARCHIVE, BEFORE, FILLED_VOLUME, IF_NO_ARCHIVE, MetadataExt, RESTORED, RUN_AS, ScheduleMarks},
    repository::condition,
    schedule::{Phase, ScheduleSpec},
};
use k8s_openapi::api::{batch::v1::Job, core::v1::PersistentVolumeClaim};
use kube::Resource;

use super::{
    objects,
    objects::Content,
    observe::{Observed, Storage},
};
use crate::runtime::jobs;

const RETRY_LOOKUP_AFTER: Duration = Duration::from_secs(15);
const RETRY_EXTRACTION_AFTER: Duration = Duration::from_mins(2);

#[derive(Debug)]
pub enum Next {
    Write(Box<Step>),
    Wait { is_trouble: bool, reason: &'static str, message: String },
    Rest,
}

/// `Ok` if a stage is complete, and otherwise what it takes next.
type Stage<T> = Result<T, Next>;

fn write(step: Option<Step>) -> Stage<()> {
    step.map_or(Ok(()), |step| Err(Next::Write(step.into())))
}

fn progress(reason: &'static str, message: impl Into<String>) -> Next {
    Next::Wait { is_trouble: false, reason, message: message.into() }
}

fn trouble(reason: impl Into<&'static str>, message: impl Into<String>) -> Next {
    Next::Wait { is_trouble: true, reason: reason.into(), message: message.into() }
}

pub fn next(observed: &Observed) -> Next {
    let stages = match Filling::of(&observed.claim) {
        Some(Filling::Waiting) => fill(observed),
        Some(Filling::Bypassed) => review_bypass(observed),
        // The staging PVC stays until the handover is complete.
        Some(Filling::Done) if !has_volume(&observed.claim) => Err(handing_over()),
        Some(Filling::Done) | None => {
            discard(observed, observed.lookup.as_ref()).and_then(|()| discard_staging(observed))
        }
    };
    stages.err().unwrap_or(Next::Rest)
}

/// The message of the event that says that the PVC is filled, and whether it is a warning.
pub fn outcome(observed: &Observed) -> (String, bool) {
    match observed.staging.as_ref().and_then(Content::of) {
        Some(Content { archive: Some(archive), warning, .. }) => {
            (format!("Restored the archive {archive}. {warning}"), !warning.is_empty())
        }
        _ => (format!("The PVC has no archive, so it starts empty, as its annotation {IF_NO_ARCHIVE} allows."), false),
    }
}

fn fill(observed: &Observed) -> Stage<()> {
    let claim = &observed.claim;
    let storage = suitable_storage(observed)?;
    let staging = observed.staging.as_ref();
    if staging.is_some_and(|staging| !is_own(observed, staging) || staging.is_deleting()) {
        // Even a finished pod keeps a PVC from being deleted.
        discard(observed, observed.extraction.as_ref())?;
        return Err(progress("Restoring", "Waiting for an earlier staging PVC to be deleted."));
    }
    if staging.and_then(volume_name).is_some_and(|volume| claim.annotation(FILLED_VOLUME) == Some(volume)) {
        return hand_over(observed, storage);
    }
    let Some(staging) = staging else {
        discard(observed, observed.extraction.as_ref())?;
        if storage.binds_on_first_consumer && claim.annotation(SELECTED_NODE).is_none() {
            return Err(progress(
                "WaitingForPod",
                "The PVC is filled once a pod needs it, because that decides its node.",
            ));
        }
        return write(Some(Action::CreateChild.create(objects::staging(observed, &look_up(observed)?))));
    };
    discard(observed, observed.lookup.as_ref())?;
    if objects::is_outdated(observed, staging) {
        return discard_staging(observed);
    }
    let Some(content) = Content::of(staging) else {
        return discard_staging(observed);
    };
    if let Some(archive) = &content.archive {
        extract(observed, staging, archive, &content)?;
    }
    let Some(volume) = bound_volume_name(staging) else {
        let describe = format!("kubectl describe pvc {} -n {}", staging.name_str(), observed.id.namespace);
        return Err(progress("Provisioning", format!("Waiting for a volume. If this lasts, see `{describe}`.")));
    };
    write(Action::UpdateRecord.edit(claim, |filled| {
        filled.annotate(FILLED_VOLUME, volume);
        if let Some(continuation) = content.continuation {
            filled.annotate(RESTORED, restored_mark(claim.uid_str(), continuation));
        }
    }))
}

fn suitable_storage(observed: &Observed) -> Stage<&Storage> {
    let claim = &observed.claim;
    let is_block = claim.spec.as_ref().and_then(|spec| spec.volume_mode.as_deref()) == Some("Block");
    if is_block || !["ReadWriteOnce", "ReadWriteOncePod", "ReadWriteMany"].iter().any(|mode| has_mode(claim, mode)) {
        return Err(trouble(
            Reason::ClaimUnsuitable,
            "Files cannot be restored into a block device, or a PVC that is only ReadOnlyMany.",
        ));
    }
    observed.storage.as_ref().ok_or_else(|| {
        let message = "The operator cannot fill this PVC, because it has no permissions on PersistentVolumes and \
            StorageClasses. An administrator can grant them with `kubectl borg install --volume-protection=true`. Otherwise \
            delete the PVC, and let `kubectl borg restore` create it.";
        trouble("NotPermitted", message)
    })
}

/// The schedule's spec, once its key and its passphrase can be used on a repository that is being served.
fn usable_schedule(observed: &Observed) -> Stage<&ScheduleSpec> {
    let id = &observed.id;
    let Some(schedule) = observed.schedule.as_ref().filter(|schedule| !schedule.is_deleting()) else {
        let message = format!(
            "The BorgBackupSchedule {} that spec.dataSourceRef names does not exist, or does not select this PVC. Create it, or label the PVC.",
            id.name
        );
        return Err(trouble("ScheduleNotFound", message));
    };
    let status = schedule.current_status();
    let stall = status.and_then(|status| status.holds(condition::STALLED));
    if let Some(stall) = stall.filter(|stall| !Reason::of(&stall.reason).is_about_the_source()) {
        return Err(trouble("ScheduleStalled", format!("The schedule {} is stalled. {}", id.name, stall.message)));
    }
    let has_access = status.is_some_and(|status| status.has_access);
    let spec = if has_access { schedule.spec().ok() } else { None };
    let Some(spec) = spec else {
        let message = format!(
            "The repository does not accept the schedule's ssh key yet. If this lasts, run {}.",
            id.command("status", "")
        );
        return Err(progress("WaitingForAccess", message));
    };
    let ready =
        observed.destination.resource.as_ref().and_then(|resource| resource.status()?.condition(condition::READY));
    match ready.filter(|ready| ready.status == "False") {
        Some(ready) => Err(trouble(
            "RepositoryNotReady",
            format!("The repository {} is not ready. {}", observed.destination.id, ready.message),
        )),
        None => Ok(spec),
    }
}

fn look_up(observed: &Observed) -> Stage<Content> {
    let spec = usable_schedule(observed)?;
    let choice = objects::choice(observed, spec).map_err(|cause| trouble("InvalidAnnotation", cause))?;
    let names_no_archive = choice.archive.is_none();
    let Some(job) = &observed.lookup else {
        return Err(Next::Write(Action::CreateChild.create(objects::lookup(observed, spec, choice)).into()));
    };
    let (phase, report) = result_of(observed, job, "LookingUp", "Looking for the archive.")?;
    if let Some(archive) = report.archive.clone()
        && phase == Phase::Completed
    {
        return Ok(Content {
            version: Content::VERSION,
            archive: Some(archive),
            reader: report.reader,
            warning: report.message,
            continuation: report.continuation,
        });
    }
    let has_none =
        names_no_archive && (report.has_no_archive || (report.is_repository_empty && is_repository_new(observed)));
    if has_none && observed.claim.annotation(IF_NO_ARCHIVE).is_some() {
        return Ok(Content { version: Content::VERSION, ..Content::default() });
    }
    retry(observed, job, RETRY_LOOKUP_AFTER)?;
    let annotate = format!("kubectl annotate pvc {} -n {}", observed.claim.name_str(), observed.id.namespace);
    Err(match has_none {
        true => trouble(
            "NoArchive",
            format!(
                "The schedule {} has no archive of this PVC. To start with an empty volume, run `{annotate} \
                 {IF_NO_ARCHIVE}=Empty`. To restore another archive, name it in the annotation {ARCHIVE}.",
                observed.id.name
            ),
        ),
        false => trouble(
            "LookupFailed",
            format!(
                "The PVC waits, and the lookup is repeated. {} On a PVC, the annotations {ARCHIVE}, {BEFORE} and \
 {RUN_AS} stand for --archive, --before and --run-as.",
                report.message
            ),
        ),
    })
}

/// Whether the server itself says that it has never held a repository, its bucket has none, and the schedule has never written to one.
fn is_repository_new(observed: &Observed) -> bool {
    let Some(status) = observed.destination.live_resource().and_then(|resource| resource.status()) else {
        return false;
    };
    let watches_for_loss = status
        .condition(condition::VERIFIED)
        .is_some_and(|found| found.status == "True" || found.reason == Reason::NotChecked);
    let is_unused = observed.schedule.as_ref().is_some_and(|schedule| schedule.pinned_repository().is_none());
    let has_no_copy = status
        .condition(condition::OFFSITE)
        .is_none_or(|found| matches!(Reason::of(&found.reason), Reason::NothingToCopy | Reason::StartedEmpty));
    status.is_empty() == Some(true) && watches_for_loss && is_unused && has_no_copy && status.undo_bytes.is_none()
}

fn extract(observed: &Observed, staging: &PersistentVolumeClaim, archive: &str, content: &Content) -> Stage<()> {
    let Some(job) = &observed.extraction else {
        let job = objects::extraction(observed, usable_schedule(observed)?, archive, content.reader.as_ref());
        return write(Some(Action::CreateChild.create(job)));
    };
    // A Job from before the staging PVC was made has restored into another volume.
    if job.metadata.creation_timestamp < staging.metadata.creation_timestamp {
        discard(observed, Some(job))?;
    }
    let (phase, report) = result_of(observed, job, "Restoring", &format!("Restoring the archive {archive}."))?;
    if phase == Phase::Completed {
        return Ok(());
    }
    retry(observed, job, RETRY_EXTRACTION_AFTER)?;
    let message = format!(
        "The PVC waits, because the archive {archive} could not be restored. This is repeated. {} A PVC that fills \
         itself takes no flags: to give it another size, delete it and create it again.",
        report.message
    );
    Err(trouble("RestoreFailed", message))
}

/// How the Job has ended. Replaces a Job that was made for other settings, unless its work is still of use.
fn result_of(observed: &Observed, job: &Job, reason: &'static str, doing: &str) -> Stage<(Phase, JobReport)> {
    let pod = jobs::pods_of(job, &observed.pods).first().copied();
    let phase = pod.and_then(ended_beside_sidecar).map_or(phase_of(job), |(phase, _)| phase);
    let is_unstarted = phase == Phase::Running && pod.is_none_or(jobs::is_pending);
    if objects::is_outdated(observed, job) || (is_unstarted && objects::is_of_earlier_schedule(observed, job)) {
        discard(observed, Some(job))?;
    }
    let problem = pod.and_then(|pod| observed.mount_failures.of(pod).or_else(|| pod_problem(pod)));
    if phase == Phase::Running || job.is_deleting() || !is_own(observed, job) {
        let describe = format!("`kubectl describe job {} -n {}` shows its Job.", job.name_str(), observed.id.namespace);
        if pod.is_none() && observed.claim.annotation(RUN_AS).is_some() {
            let allow = allow_root_command(&observed.id.namespace);
            return Err(progress(
                reason,
                format!("{doing} {describe} If Pod Security refuses its pod as root, run {allow}."),
            ));
        }
        let detail = if is_unstarted { problem.unwrap_or(describe) } else { describe };
        return Err(progress(reason, format!("{doing} {detail}")));
    }
    let without_report = || JobReport { message: problem.unwrap_or_default(), ..JobReport::default() };
    Ok((phase, pod.and_then(job_report).unwrap_or_else(without_report)))
}

fn retry(observed: &Observed, job: &Job, pause: Duration) -> Stage<()> {
    let beside_sidecar = || Some(ended_beside_sidecar(jobs::pods_of(job, &observed.pods).first()?)?.1);
    let is_due = jobs::finish_time(job).or_else(beside_sidecar).is_some_and(|time| after(time, pause) <= observed.now);
    discard(observed, is_due.then_some(job))
}

/// Reserves the staging PVC's volume for the user's PVC, which Kubernetes then binds to it.
fn hand_over(observed: &Observed, storage: &Storage) -> Stage<()> {
    discard(observed, observed.extraction.as_ref())?;
    // A tenant writes the annotation that led here, so only a volume that is bound to their staging PVC is changed.
    let staged =
        storage.volume.as_ref().zip(observed.staging.as_ref()).filter(|(volume, staging)| is_bound(volume, staging));
    write(staged.and_then(|(volume, _)| {
        Action::Rebind
            .edit(volume, |volume| volume.spec.get_or_insert_default().claim_ref = Some(observed.claim.object_ref(&())))
    }))?;
    Err(handing_over())
}

fn handing_over() -> Next {
    progress("Binding", "The volume is filled, and Kubernetes is binding the PVC to it.")
}

/// A volume that the provisioner has bound by itself is as good as ours only if ours would have been empty too.
fn review_bypass(observed: &Observed) -> Stage<()> {
    let claim = &observed.claim;
    discard_staging(observed)?;
    match claim.annotation(IF_NO_ARCHIVE).map(|_| look_up(observed)) {
        Some(Ok(Content { archive: None, .. })) => write(
            Action::UpdateRecord
                .edit(claim, |filled| filled.annotate(FILLED_VOLUME, volume_name(claim).unwrap_or_default())),
        ),
        Some(Err(next)) => Err(next),
        Some(Ok(_)) | None => {
            let selects = observed.schedule.as_ref().is_some_and(|schedule| schedule.has_selector());
            let name =
                if selects { format!("{}/{}", observed.id.name, claim.name_str()) } else { observed.id.name.clone() };
            Err(trouble("NotFilled", filling::bypass_advice(claim, &name)))
        }
    }
}

fn discard_staging(observed: &Observed) -> Stage<()> {
    discard(observed, observed.extraction.as_ref())?;
    discard(observed, observed.staging.as_ref())
}

fn discard<K: Clone + Into<Object> + Resource>(observed: &Observed, object: Option<&K>) -> Stage<()> {
    let own = object.filter(|object| is_own(observed, *object) && !object.is_deleting());
    write(own.map(|object| Action::DeleteChild.delete(object.clone())))
}

fn is_own(observed: &Observed, object: &impl Resource) -> bool {
    let mut owners = object.meta().owner_references.iter().flatten();
    observed.id.owns(object) && owners.any(|owner| owner.uid == observed.claim.uid_str())
}
