//! The `Offsite` condition, and what a pending restore means for `Ready`.

use borg_cluster::client::serving_pod;
use borg_contract::{
    offsite::{OffsiteStatus, account_missing},
    problem::Verdict,
    reason::Reason,
    server::CONTAINER,
    values::text::{printable, truncate},
    version,
};
use borg_crds::repository::{OffsiteFigures, RepositorySpec, RepositoryStatus, condition};

use super::ConditionValue;
use crate::{
    repository::{decide::offsite, observe::Observed},
    runtime::readiness::{Health, Readiness},
};

fn of_server(observed: &Observed) -> Option<&OffsiteStatus> {
    Some(observed.server.as_ref()?.care.gate().ok()?.offsite)
}

fn too_old(observed: &Observed) -> Verdict {
    version::too_old().verdict(&|verb| observed.objects.id.command(verb))
}

fn verdict(observed: &Observed) -> Option<Verdict> {
    let id = &observed.objects.id;
    let of_account = observed.missing_account.as_ref().map(|account| account_missing(&id.namespace, account));
    of_account.or_else(|| of_server(observed)?.verdict(id, &|verb| id.command(verb), observed.now))
}

pub(super) fn finding(
    observed: &Observed,
    spec: &RepositorySpec,
    previous: &RepositoryStatus,
) -> Option<ConditionValue> {
    spec.offsite.as_ref()?;
    let verdict = offsite::is_image_outdated(observed, spec).then(|| too_old(observed)).or_else(|| verdict(observed));
    // Trouble does not go away while the server or its copier starts.
    let is_unknown = verdict.as_ref().is_none_or(|verdict| verdict.reason == Reason::Starting);
    let known = if is_unknown { ConditionValue::still_false(previous.condition(condition::OFFSITE)) } else { None };
    Some(match (known, verdict) {
        (Some(known), _) => known,
        (_, Some(verdict)) => verdict.into(),
        _ if observed.server.is_some() => {
            ConditionValue::new(None, Reason::Starting, "The server is loading the settings.")
        }
        _ => ConditionValue::server_not_reached(),
    })
}

/// Why the repository is not ready, if its volume has to be restored first.
pub(super) fn pending_restore(observed: &Observed) -> Option<Readiness> {
    if offsite::withholds_keys(observed, &observed.objects.declared()?.spec) {
        let Verdict { reason, message, .. } = too_old(observed);
        return Some(Health::Stalled.because(reason, message));
    }
    let status = of_server(observed).filter(|status| status.awaits_restore)?;
    let Verdict { holds, reason, message } = verdict(observed)?;
    let needs_user = holds == Some(false) && reason != Reason::BucketUnavailable && status.current_problem().is_some();
    let restores = status.settings.as_ref().is_some_and(|settings| settings.spec.restores());
    Some(match holds {
        Some(false) if !restores => {
            let health = if needs_user { Health::Stalled } else { Health::Waiting };
            let cause = "The volume is new, and serves no client unless its bucket is known to have no checkpoints.";
            health.because(if needs_user { reason } else { Reason::Restoring }, format!("{cause} {message}"))
        }
        _ if needs_user => Health::Stalled.because(reason, format!("The repository cannot be restored. {message}")),
        Some(false) => {
            Health::Waiting.because(Reason::Restoring, format!("The repository is not restored yet. {message}"))
        }
        _ => Health::Waiting.because(Reason::Restoring, message),
    })
}

pub(super) fn figures(observed: &Observed) -> Option<OffsiteFigures> {
    let status = of_server(observed).filter(|status| status.settings.is_some())?;
    let (newest, origin) = (status.report.newest.as_ref(), status.origin.as_ref());
    let id = |id: &str| truncate(&printable(id), 64);
    Some(OffsiteFigures {
        last_checkpoint: newest.map(|newest| id(&newest.id)),
        last_checkpoint_time: newest.and_then(|newest| jiff::Timestamp::from_second(newest.time.as_second()).ok()),
        protection: status.protection(),
        locked_until: status.report.locked_until,
        restored_from: origin.and_then(|origin| Some(id(&origin.checkpoint.as_ref()?.id))),
    })
}

/// It is remembered while the server is away, or the pod would get a copier again at each restart.
pub(super) fn outdated_image(observed: &Observed, previous: &RepositoryStatus) -> Option<String> {
    let Some(server) = &observed.server else { return previous.outdated_image.clone() };
    if server.care.gate().is_ok() {
        return None;
    }
    let containers = &serving_pod(&observed.pods)?.spec.as_ref()?.containers;
    containers.iter().find(|container| container.name == CONTAINER)?.image.clone()
}

/// Whether the copier is about to report something new.
pub(super) fn is_changing(observed: &Observed) -> bool {
    of_server(observed).is_some_and(|status| {
        let is_long = status.report.progress.is_some_and(|(done, total)| total.saturating_sub(done) > 1 << 30);
        let has_work = status.report.finished != status.settings_digest || !(status.is_current || status.is_empty);
        status.settings.is_some() && has_work && status.current_problem().is_none() && !is_long
    })
}
