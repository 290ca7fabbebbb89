//! The one thing that matters most about a repository now, with the way out where there is one.

use borg_crds::{
    api::repository::{StoredRepository, reason},
    deletion::{Delay, Obstacle, Stage, delay, records::Saved},
    names::{Marks, PAUSED},
    plan::Snapshot,
};
use jiff::Timestamp;

use super::{Refusal, server};
use crate::{
    repository::{decide, observe::Observed},
    runtime::readiness::{Health, Verdict},
};

pub(super) fn of(observed: &Observed, resource: &StoredRepository, refusals: &[Refusal]) -> Verdict {
    let snapshot = &observed.snapshot;
    let undelete = format!("`kubectl borg undelete {}`", snapshot.id.name);
    if snapshot.is_paused() {
        let message = format!("Nothing is reconciled or purged. Remove {PAUSED} from the resource, claim or volume.");
        return Health::Stalled.because("Paused", message);
    }
    if let Some(refusal) = refusals.iter().find(|refusal| !refusal.has_own_condition) {
        return refusal.verdict();
    }
    match Stage::of(snapshot) {
        Stage::Deleted { purge_at: Some(time) } => deleted(observed, time, &undelete),
        Stage::Deleted { purge_at: None } | Stage::Orphaned | Stage::Absent => {
            Health::Deleted.because("Deleted", format!("Deleted, with no purge date. {undelete} brings it back."))
        }
        Stage::Undeleting => {
            Health::Stalled.because("UndeleteUnfinished", format!("The purge is cancelled. Run {undelete} to finish."))
        }
        Stage::Purging if resource.is_deleting() => Health::Deleted.because("Purging", "The data is being erased."),
        Stage::Purging => Health::Waiting.because("Purging", "An earlier repository of this name is being purged."),
        Stage::Blocked(obstacle) => blocked(snapshot, obstacle, &undelete),
        Stage::New | Stage::Active => {
            unusable(snapshot, resource, &undelete).unwrap_or_else(|| server::verdict(observed))
        }
    }
}

fn deleted(observed: &Observed, purge_at: Timestamp, undelete: &str) -> Verdict {
    let grace = observed.snapshot.declared().and_then(|saved| saved.spec.grace_period().length());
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
    let purge = format!("`kubectl borg purge {}`", observed.snapshot.id.name);
    Health::Deleted.because("PurgeDelayed", format!("The purge waits because {cause}. {purge} does not wait."))
}

fn blocked(snapshot: &Snapshot, obstacle: Obstacle, undelete: &str) -> Verdict {
    let start_empty = format!("`kubectl borg undelete {} --start-empty` starts with no data.", snapshot.id.name);
    match obstacle {
        Obstacle::ForeignClaim => clash(snapshot, "PersistentVolumeClaim"),
        Obstacle::ClaimDeleted if snapshot.bound_volume().is_some() => Health::Stalled.because(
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
            let is_own = snapshot.retained_volumes().any(|volume| snapshot.is_home_of(volume));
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

fn unusable(snapshot: &Snapshot, resource: &StoredRepository, undelete: &str) -> Option<Verdict> {
    if let Err(cause) = Saved::of(resource) {
        return Some(Health::Stalled.because(reason::INVALID_SPEC, format!("The resource cannot be used: {cause}.")));
    }
    if snapshot.awaits_restored_secret() {
        let message =
            format!("The claim is restored, but not the Secret. Restore it, or {undelete} makes a new host key.");
        return Some(Health::Stalled.because(reason::HOST_KEY_MISSING, message));
    }
    decide::clashes(snapshot).first().map(|kind| clash(snapshot, kind))
}

fn clash(snapshot: &Snapshot, kind: &str) -> Verdict {
    let may_adopt = snapshot.claim.as_ref().is_some_and(|claim| !claim.belongs_to(&snapshot.id));
    let remedy = if may_adopt { "set claimPolicy to Existing to take the claim over" } else { "remove that object" };
    let name = &snapshot.id.name;
    let message =
        format!("The {kind} {name} is not this repository's, and is left alone. Use another name, or {remedy}.");
    Health::Stalled.because(reason::NAME_CLASH, message)
}
