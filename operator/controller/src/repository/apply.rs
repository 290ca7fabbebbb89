//! One pass over one repository.

use std::time::Duration;

use borg_crds::{
    client::{Namespaced, is_stale, perform},
    deletion::{self, Stage, Step},
    names::{Marks, RepositoryId},
    plan::{Object, merge_patch},
    workloads::progress::pod_refusal,
};
use kube::{
    Api,
    api::{Patch, PatchParams},
};
use serde_json::{Value, json};
use tracing::info;

use super::{
    decide::{self, passphrase_copies},
    observe::Observed,
    report,
};
use crate::{MANAGER, Operator, runtime::refusal::Refusal};

/// More than any real pass takes. It bounds a fight with a webhook that undoes our writes.
const MAX_STEPS: usize = 32;
pub const AFTER_CONFLICT: Duration = Duration::from_millis(50);

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Observe(kube::Error),
    #[error("{0}")]
    Apply(String),
    #[error("{MAX_STEPS} writes did not settle it; something else is undoing them")]
    Unsettled,
    #[error(transparent)]
    Report(kube::Error),
    #[error("the pass took too long")]
    TimedOut,
}

impl Error {
    pub const STEPS: [&str; 4] = ["observe", "apply", "report", "timeout"];

    pub fn step(&self) -> &'static str {
        let [observe, apply, report, timeout] = Self::STEPS;
        match self {
            Self::Observe(_) => observe,
            Self::Apply(_) | Self::Unsettled => apply,
            Self::Report(_) => report,
            Self::TimedOut => timeout,
        }
    }
}

/// Returns when to look again, unless nothing of the repository is left.
pub async fn reconcile(operator: &Operator, id: &RepositoryId) -> Result<Option<Duration>, Error> {
    let mut observed = Observed::cached(operator, id);
    match Stage::of(&observed.snapshot) {
        Stage::Absent => {
            operator.metrics.record_server(id, None);
            return Ok(None);
        }
        Stage::Active if is_at_rest(&observed) => {}
        _ => observed = Observed::live(operator, id).await.map_err(Error::Observe)?,
    }
    observed.ask_server().await;
    operator.metrics.record_server(id, observed.server.as_ref());

    let after_write = async |observed: &mut Observed, step: &Step, written| {
        operator.events.announce_step(&observed.snapshot, step).await;
        observed.absorb(written);
    };
    let Some(refusals) = apply(operator, &mut observed, decide, after_write).await? else {
        return Ok(Some(AFTER_CONFLICT));
    };
    if let Some(resource) = &observed.snapshot.resource {
        let status = report::status(&observed, resource, &refusals, operator.options.volume_protection);
        if resource.status() != Some(&status) {
            if !write_status(operator, resource, json!(resource.status), json!(status)).await? {
                return Ok(Some(AFTER_CONFLICT));
            }
            operator.events.announce_changes(resource, &status).await;
        }
    }
    match refusals.into_iter().find(|refusal| !refusal.has_own_condition) {
        Some(refusal) => Err(Error::Apply(refusal.to_string())),
        None => Ok(Some(report::next_look(&observed))),
    }
}

/// A restart that waits may be due once the server is asked, and no write rests on the caches' trimmed objects.
/// The cause of a refused pod may lie in its namespace, which is not cached.
fn is_at_rest(observed: &Observed) -> bool {
    observed.snapshot.retained_volumes().next().is_none()
        && decide(observed).is_empty()
        && !decide::restart_waits(observed)
        && observed.snapshot.deployment.as_ref().and_then(pod_refusal).is_none()
}

/// The data comes first. A write that was refused holds up only itself, or with the lifecycle, what follows from it.
fn decide(observed: &Observed) -> Vec<Step> {
    // The purge erases the records that say whether a copy of the passphrase may go, so that is settled before.
    let copies = passphrase_copies::step(&observed.snapshot, observed.server.as_ref(), &observed.passphrase_copies);
    let lifecycle = deletion::next_step(&observed.snapshot, &observed.context());
    copies.into_iter().chain(lifecycle).chain(decide::steps(observed)).collect()
}

/// Takes steps until none is left. Returns those that were refused, or `None` if the objects have changed meanwhile.
pub async fn apply<O>(
    operator: &Operator,
    observed: &mut O,
    decide: fn(&O) -> Vec<Step>,
    after_write: impl AsyncFn(&mut O, &Step, Object),
) -> Result<Option<Vec<Refusal>>, Error> {
    let mut refusals: Vec<Refusal> = Vec::new();
    for _ in 0..MAX_STEPS {
        let is_untried = |step: &Step| !refusals.iter().any(|refusal| refusal.is_about(step));
        let Some(step) = decide(observed).into_iter().find(is_untried) else { return Ok(Some(refusals)) };
        match perform(&operator.client, &step.write, MANAGER, false).await {
            Ok(written) => {
                info!(action = ?step.action, kind = written.api_resource().kind, "wrote");
                after_write(observed, &step, written).await;
            }
            Err(error) if is_stale(&step.write, &error) => return Ok(None),
            Err(error) => refusals.push(Refusal::new(&step, &error)),
        }
    }
    Err(Error::Unsettled)
}

/// Returns false if the object has changed or gone meanwhile.
pub async fn write_status<K: Namespaced>(
    operator: &Operator,
    object: &K,
    before: Value,
    after: Value,
) -> Result<bool, Error> {
    let patch = json!({"metadata": {"resourceVersion": object.meta().resource_version}, "status": merge_patch(&before, &after)});
    let api: Api<K> = Api::namespaced(operator.client.clone(), object.meta().namespace.as_deref().unwrap_or_default());
    let params = PatchParams { field_manager: Some(MANAGER.to_owned()), ..PatchParams::default() };
    match api.patch_status(object.name_str(), &params, &Patch::Merge(patch)).await {
        Err(kube::Error::Api(gone)) if matches!(gone.code, 404 | 409) => Ok(false),
        outcome => outcome.map(|_| true).map_err(Error::Report),
    }
}
