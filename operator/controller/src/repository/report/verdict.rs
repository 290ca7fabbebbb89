//! The one thing that matters most about a repository now, with the way out where there is one.

use borg_crds::{
    api::repository::{StoredRepository, reason},
    deletion::{Delay, Obstacle, Stage, delay, records::SavedResource},
    names::{MetadataExt, PAUSED},
    plan::RepositoryObjects,
};
use jiff::Timestamp;

use super::{FailedWrite, server};
use crate::{
    repository::{decide, observe::Observed},
    runtime::readiness::{Health, Readiness},
};

pub(super) fn of(observed: &Observed, resource: &StoredRepository, failed_writes: &[FailedWrite]) -> Readiness {
    let objects = &observed.objects;
    let undelete = format!("`kubectl borg undelete {}`", objects.id.name);
    if objects.is_paused() {
        let message = format!("Nothing is reconciled or purged. Remove {PAUSED} from the resource, claim or volume.");
        return Health::Stalled.because("Paused", message);
    }
    if let Some(failed_write) = failed_writes.iter().find(|failed_write| !failed_write.has_own_condition) {
        return failed_write.verdict();
    }
    match Stage::of(objects) {
        Stage::Deleted { purge_at: Some(time) } => deleted(observed, time, &undelete),
        Stage::Deleted { purge_at: None } | Stage::Orphaned | Stage::Absent => {
            Health::Deleted.because("Deleted", format!("Deleted, with no purge date. {undelete} brings it back."))
        }
        Stage::Undeleting => {
            Health::Stalled.because("UndeleteUnfinished", format!("The purge is cancelled. Run {undelete} to finish."))
        }
        Stage::Purging if resource.is_deleting() => Health::Deleted.because("Purging", "The data is being erased."),
        Stage::Purging => Health::Waiting.because("Purging", "An earlier repository of this name is being purged."),
        Stage::Blocked(obstacle) => blocked(objects, obstacle, &undelete),
        Stage::New | Stage::Active => {
            unusable(objects, resource, &undelete).unwrap_or_else(|| server::verdict(observed))
        }
    }
}

fn deleted(observed: &Observed, purge_at: Timestamp, undelete: &str) -> Readiness {
    let grace = observed.objects.declared().and_then(|saved| saved.spec.grace_period().length());
    let overdue = grace.filter(|_| purge_at <= observed.now);
    let cause = match overdue.and_then(|grace| delay(observed.activity(), grace, observed.now)) {
        None => {
            let message = format!(
                "Deleted; it will be purged at {purge_at}. Applying its manifest again does not bring it back, \
                 but {undelete} does."
            );
            return Health::Deleted.because("Deleted", message);
        }
        Some(Delay::InUse) => "a client is connected".to_owned(),
        Some(Delay::Unreachable) => "the operator cannot ask the server whether it is in use".to_owned(),
        Some(Delay::ServerDown(until)) => format!("the server is down, and a last write could keep it until {until}"),
    };
    let purge = format!("`kubectl borg purge {}`", observed.objects.id.name);
    Health::Deleted.because("PurgeDelayed", format!("The purge waits because {cause}. {purge} does not wait."))
}

fn blocked(objects: &RepositoryObjects, obstacle: Obstacle, undelete: &str) -> Readiness {
    let start_empty = format!("`kubectl borg undelete {} --start-empty` starts with no data.", objects.id.name);
    match obstacle {
        Obstacle::ForeignClaim => clash(objects, "PersistentVolumeClaim"),
        Obstacle::ClaimDeleted if objects.bound_volume().is_some() => Health::Stalled.because(
            reason::CLAIM_DELETED,
            format!("The claim is being deleted, but its volume is retained. {undelete} binds it again."),
        ),
        Obstacle::ClaimDeleted => Health::Stalled.because(
            reason::CLAIM_DELETED,
            format!(
                "The claim is being deleted and its volume is not protected, so the data lasts only as long as the \
                 server's pod. Copy it now, or set the volume to Retain. {start_empty}"
            ),
        ),
        Obstacle::ClaimMissing => Health::Stalled.because(
            "ClaimMissing",
            format!("The claim is missing, and no empty one is made in its place. Restore it, or {start_empty}"),
        ),
        Obstacle::RetainedVolumes(names) => {
            let is_own = objects.retained_volumes().any(|volume| objects.is_home_of(volume));
            let who = if is_own { "" } else { ", run by someone who may edit volumes," };
            let message = format!(
                "The claim is missing, and a retained volume bears this name: {}. \
                 {undelete}{who} binds it again; {start_empty}",
                names.join(", ")
            );
            Health::Stalled.because("VolumeRetained", message)
        }
    }
}

fn unusable(objects: &RepositoryObjects, resource: &StoredRepository, undelete: &str) -> Option<Readiness> {
    if let Err(cause) = SavedResource::of(resource) {
        return Some(Health::Stalled.because(reason::INVALID_SPEC, format!("The resource cannot be used: {cause}.")));
    }
    if objects.awaits_restored_secret() {
        let message =
            format!("The claim is restored, but not the Secret. Restore it, or {undelete} makes a new host key.");
        return Some(Health::Stalled.because(reason::HOST_KEY_MISSING, message));
    }
    decide::clashes(objects).first().map(|kind| clash(objects, kind))
}

fn clash(objects: &RepositoryObjects, kind: &str) -> Readiness {
    let may_adopt = objects.claim.as_ref().is_some_and(|claim| !claim.belongs_to(&objects.id));
    let remedy = if may_adopt { "set claimPolicy to Existing to take the claim over" } else { "remove that object" };
    let name = &objects.id.name;
    let message =
        format!("The {kind} {name} is not this repository's, and is left alone. Use another name, or {remedy}.");
    Health::Stalled.because(reason::NAME_CLASH, message)
}
