//! Chooses the most important fact about a repository for the `Ready` condition, and says how to fix a problem.

use borg_cluster::{
    deletion::{Delay, Obstacle, Stage, delay, records::SavedResource},
    plan::RepositoryObjects,
};
use borg_contract::{names::RepositoryId, reason::Reason};
use borg_crds::{
    names::{MetadataExt, PAUSED, REBIND},
    repository::StoredRepository,
};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::PersistentVolume;

use super::{FailedWrite, server};
use crate::{
    repository::{decide, observe::Observed},
    runtime::readiness::{Health, Readiness},
};

pub(super) fn of(observed: &Observed, resource: &StoredRepository, failed_writes: &[FailedWrite]) -> Readiness {
    let objects = &observed.objects;
    let undelete = format!("`{}`", objects.id.command("undelete"));
    if objects.is_paused() {
        return paused(objects, resource);
    }
    if let Some(failed_write) = failed_writes.iter().find(|failed_write| !failed_write.has_own_condition) {
        return failed_write.verdict();
    }
    match Stage::of(objects) {
        Stage::Deleted { purge_at: Some(time) } => deleted(observed, time, &undelete),
        Stage::Deleted { purge_at: None } | Stage::Orphaned | Stage::Absent => Health::Deleted.because(
            "Deleted",
            format!("The repository is deleted and has no purge date. To bring it back, run {undelete}."),
        ),
        Stage::Undeleting => Health::Stalled.because(
            "UndeleteUnfinished",
            format!("The purge is cancelled, but the undelete did not finish. Run {undelete} again."),
        ),
        Stage::Purging if resource.is_deleting() => Health::Deleted.because("Purging", "The data is being erased."),
        Stage::Purging => {
            Health::Waiting.because("Purging", "An earlier repository with this name is still being purged.")
        }
        Stage::Blocked(obstacle) => blocked(objects, obstacle, &undelete),
        Stage::New | Stage::Active => {
            unusable(objects, resource, &undelete).unwrap_or_else(|| server::verdict(observed))
        }
    }
}

fn paused(objects: &RepositoryObjects, resource: &StoredRepository) -> Readiness {
    let RepositoryId { name, namespace } = &objects.id;
    let annotated = match objects.bound_volume().filter(|volume| volume.is_paused()) {
        _ if resource.is_paused() => format!("borgrepo {name} -n {namespace}"),
        Some(volume) => format!("pv {}", volume.name_str()),
        None => format!("pvc {name} -n {namespace}"),
    };
    let message = format!(
        "The repository is paused by an annotation, so the operator does not reconcile or purge it. To resume, run \
         `kubectl annotate {annotated} {PAUSED}-`."
    );
    Health::Stalled.because("Paused", message)
}

fn deleted(observed: &Observed, purge_at: Timestamp, undelete: &str) -> Readiness {
    let grace = observed.objects.declared().and_then(|saved| saved.spec.grace_period().length());
    let overdue = if purge_at <= observed.now { grace } else { None };
    let cause = match overdue.and_then(|grace| delay(observed.activity(), grace, observed.now)) {
        None => {
            let message = format!(
                "The repository is deleted and will be purged at {purge_at}. To bring it back, run {undelete}. \
                 Applying its manifest again does not bring it back."
            );
            return Health::Deleted.because("Deleted", message);
        }
        Some(Delay::InUse) => "a client is connected".to_owned(),
        Some(Delay::Unreachable) => {
            "the operator cannot reach the server to check whether the repository is in use".to_owned()
        }
        Some(Delay::ServerDown(until)) => format!(
            "the server is down, and a write just before the outage would have extended the grace period until \
             {until}"
        ),
    };
    let purge = observed.objects.id.command("purge");
    Health::Deleted
        .because("PurgeDelayed", format!("The purge is delayed because {cause}. To purge now, run `{purge}`."))
}

fn blocked(objects: &RepositoryObjects, obstacle: Obstacle, undelete: &str) -> Readiness {
    let name = &objects.id.name;
    let start_empty = format!("To start again with no data, run `{} --start-empty`.", objects.id.command("undelete"));
    match obstacle {
        Obstacle::ForeignClaim => clash(objects, "PersistentVolumeClaim"),
        Obstacle::ClaimDeleted if objects.bound_volume().is_some() => Health::Stalled.because(
            Reason::ClaimDeleted,
            format!(
                "The PVC {name} is being deleted, but its PersistentVolume is retained with the data. To bind it \
                 again, run {undelete}."
            ),
        ),
        Obstacle::ClaimDeleted => Health::Stalled.because(
            Reason::ClaimDeleted,
            format!(
                "The PVC {name} is being deleted and its PersistentVolume is not protected, so the data will be lost \
                 when the server's pod stops. Copy the data now, or set the PersistentVolume's reclaim policy to \
                 Retain. {start_empty}"
            ),
        ),
        Obstacle::ClaimMissing => Health::Stalled.because(
            Reason::ClaimMissing,
            format!(
                "The PVC {name} is missing, and the operator does not replace it with an empty one. Restore the PVC \
                 if you can. {start_empty}"
            ),
        ),
        Obstacle::RetainedVolumes(names) => {
            let who = who_may_rebind(objects.retained_volumes().any(|volume| objects.is_home_of(volume)));
            let message = format!(
                "The PVC {name} is missing, but a retained PersistentVolume belongs to a repository with this name: \
                 {}. To bind it again, run {undelete}{who}. {start_empty}",
                names.join(", ")
            );
            Health::Stalled.because("VolumeRetained", message)
        }
    }
}

fn who_may_rebind(is_from_this_namespace: bool) -> &'static str {
    if is_from_this_namespace { "" } else { " as a user who may edit PersistentVolumes" }
}

fn unusable(objects: &RepositoryObjects, resource: &StoredRepository, undelete: &str) -> Option<Readiness> {
    if let Err(cause) = SavedResource::of(resource) {
        return Some(
            Health::Stalled.because(Reason::InvalidSpec, format!("The BorgBackupRepository is invalid: {cause}.")),
        );
    }
    // A PV that was restored too has no uid in its claimRef, and Kubernetes binds it.
    let is_reserved = |volume: &&PersistentVolume| {
        volume.spec.as_ref().and_then(|spec| spec.claim_ref.as_ref()?.uid.as_ref()).is_some()
    };
    if let Some(volume) = objects.awaited_volume().filter(is_reserved)
        && !(objects.is_home_of(volume) && resource.annotation(REBIND).is_some())
    {
        let message = format!(
            "The PVC {} cannot bind, because its PersistentVolume {} is still reserved for the PVC that was deleted. \
             To bind it again, run {undelete}{}.",
            objects.id.name,
            volume.name_str(),
            who_may_rebind(objects.is_home_of(volume))
        );
        return Some(Health::Stalled.because("VolumeRetained", message));
    }
    if objects.awaits_restored_secret() {
        let message = format!(
            "The repository's PVC was restored, but the Secret with its ssh host key was not. Restore the Secret too, \
             or run {undelete} to generate a new host key."
        );
        return Some(Health::Stalled.because(Reason::HostKeyMissing, message));
    }
    decide::clashes(objects).first().map(|kind| clash(objects, kind))
}

fn clash(objects: &RepositoryObjects, kind: &str) -> Readiness {
    let may_adopt = objects.claim.as_ref().is_some_and(|claim| !claim.belongs_to(&objects.id));
    let advice = if may_adopt { "set spec.claimPolicy to Existing to adopt the PVC" } else { "delete that object" };
    let name = &objects.id.name;
    let message = format!(
        "The {kind} {name} belongs to something else, so the operator does not change it. Give the repository another \
         name, or {advice}."
    );
    Health::Stalled.because(Reason::NameClash, message)
}
