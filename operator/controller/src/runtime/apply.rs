//! Sends the writes that a controller has decided on, and then its status.

use std::time::Duration;

use borg_cluster::{
    client::{Namespaced, is_stale, perform},
    plan::{Object, Step, merge_patch},
};
use borg_crds::names::MetadataExt;
use kube::{
    Api, Client,
    api::{Patch, PatchParams},
};
use serde_json::{Value, json};
use tracing::info;

use super::{MANAGER, failed_write::FailedWrite};

/// More writes than any real reconcile needs. The limit ends the loop if a webhook keeps undoing our writes.
const MAX_STEPS: usize = 160;
pub const AFTER_CONFLICT: Duration = Duration::from_millis(50);

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Observe(kube::Error),
    #[error("{0}")]
    Apply(String),
    #[error("the objects still need changes after {MAX_STEPS} writes; something else is undoing the operator's writes")]
    Unsettled,
    #[error(transparent)]
    Report(kube::Error),
    #[error("the reconcile timed out")]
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

/// Applies steps until none is left. Returns the writes that failed, or `None` if an object changed after it was read.
pub async fn apply<O>(
    client: &Client,
    observed: &mut O,
    decide: fn(&O) -> Vec<Step>,
    after_write: impl AsyncFn(&mut O, &Step, Object),
) -> Result<Option<Vec<FailedWrite>>, Error> {
    let mut failed_writes: Vec<FailedWrite> = Vec::new();
    for _ in 0..MAX_STEPS {
        let is_untried = |step: &Step| !failed_writes.iter().any(|failed_write| failed_write.is_about(step));
        let Some(step) = decide(observed).into_iter().find(is_untried) else { return Ok(Some(failed_writes)) };
        match perform(client, &step.write, MANAGER, false).await {
            Ok(written) => {
                info!(action = ?step.action, kind = written.api_resource().kind, "wrote");
                after_write(observed, &step, written).await;
            }
            Err(error) if is_stale(&step.write, &error) => return Ok(None),
            Err(error) => failed_writes.push(FailedWrite::new(&step, &error)),
        }
    }
    Err(Error::Unsettled)
}

/// Returns false if the object was changed or deleted after it was read.
pub async fn write_status<K: Namespaced>(
    client: &Client,
    object: &K,
    before: Value,
    after: Value,
) -> Result<bool, Error> {
    let patch = json!({"metadata": {"resourceVersion": object.meta().resource_version}, "status": merge_patch(&before, &after)});
    let api: Api<K> = Api::namespaced(client.clone(), object.meta().namespace.as_deref().unwrap_or_default());
    let params = PatchParams { field_manager: Some(MANAGER.to_owned()), ..PatchParams::default() };
    match api.patch_status(object.name_str(), &params, &Patch::Merge(patch)).await {
        Err(kube::Error::Api(gone)) if matches!(gone.code, 404 | 409) => Ok(false),
        outcome => outcome.map(|_| true).map_err(Error::Report),
    }
}
