//! Reconciles one repository.

use std::time::Duration;

use borg_cluster::{deletion::Stage, plan::Step, workloads::progress::pod_refusal};
use borg_contract::names::RepositoryId;
use serde_json::json;

use super::{decide, observe::Observed, report};
use crate::{
    context::Operator,
    runtime::{
        apply::{AFTER_CONFLICT, Error, apply, write_status},
        mount_failures::MountFailures,
    },
};

/// Returns the delay until the next reconcile, or `None` if nothing of the repository is left.
pub async fn reconcile(operator: &Operator, id: &RepositoryId) -> Result<Option<Duration>, Error> {
    let mut observed = Observed::cached(operator, id);
    observed.look_for_account(&operator.client).await.map_err(Error::Observe)?;
    match Stage::of(&observed.objects) {
        Stage::Absent => {
            operator.servers.record(id, None);
            return Ok(None);
        }
        Stage::Active if is_at_rest(&observed) => {}
        _ => {
            observed = Observed::live(operator, id).await.map_err(Error::Observe)?;
            observed.look_for_account(&operator.client).await.map_err(Error::Observe)?;
        }
    }
    observed.ask_server().await;
    observed.mount_failures = MountFailures::read(&operator.client, observed.pods.iter(), observed.now).await;
    operator.servers.record(id, observed.server.as_ref());

    let after_write = async |observed: &mut Observed, step: &Step, written| {
        report::events::announce_step(&operator.events, &observed.objects, step).await;
        observed.absorb(written);
    };
    let Some(failed_writes) = apply(&operator.client, &mut observed, decide::steps, after_write).await? else {
        return Ok(Some(AFTER_CONFLICT));
    };
    if let Some(resource) = &observed.objects.resource {
        let status = report::status(&observed, resource, &failed_writes, operator.options.volume_protection);
        if resource.status() != Some(&status) {
            if !write_status(&operator.client, resource, json!(resource.status), json!(status)).await? {
                return Ok(Some(AFTER_CONFLICT));
            }
            report::events::announce_changes(&operator.events, resource, &status).await;
        }
    }
    match failed_writes.into_iter().find(|failed_write| !failed_write.has_own_condition) {
        Some(failed_write) => Err(Error::Apply(failed_write.to_string())),
        None => Ok(Some(report::next_look(&observed))),
    }
}

/// Whether the cached objects are enough for this reconcile. Writes need live objects because cached ones are trimmed,
/// and a postponed restart may turn into a write once the server has answered.
/// Explaining why a pod was refused may need the Namespace, which is not cached.
fn is_at_rest(observed: &Observed) -> bool {
    observed.objects.retained_volumes().next().is_none()
        && decide::steps(observed).is_empty()
        && !decide::restart_waits(observed)
        && observed.objects.deployment.as_ref().and_then(pod_refusal).is_none()
}
