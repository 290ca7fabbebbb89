//! Waiting for a change to be in force, while saying what for.

use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use borg_crds::{
    api::repository::{StoredRepository, condition, reason},
    client,
    names::{Marks, RepositoryId},
};
use k8s_openapi::api::core::v1::Event;
use kube::{Resource, api::ListParams};

use super::{ApiError, Cluster};
use crate::{
    server::tunnel::{self, Transport},
    terminal::output,
};

/// What is over sooner is not worth a line.
const QUIET: Duration = Duration::from_millis(1500);

pub const UNSEEN: &str = "The operator has not seen the change yet; is it running?";

pub struct Waiter {
    started: Instant,
    timeout: Duration,
    cause: String,
    cause_since: Instant,
    is_cause_shown: bool,
}

impl Waiter {
    pub fn new(timeout: Duration) -> Self {
        let now = Instant::now();
        Self { started: now, timeout, cause: String::new(), cause_since: now, is_cause_shown: false }
    }

    /// Sleeps before the next look, or fails once the time is up. `cause` is a sentence.
    pub async fn pause(&mut self, cause: &str) -> Result<()> {
        if cause != self.cause {
            (self.cause, self.cause_since, self.is_cause_shown) = (cause.to_owned(), Instant::now(), false);
        }
        if self.started.elapsed() >= self.timeout {
            let seconds = self.timeout.as_secs();
            bail!("gave up waiting after {seconds}s. {cause} What was asked for stays asked for.");
        }
        if !self.is_cause_shown && self.started.elapsed() >= QUIET {
            output::note(&format!("waiting: {cause}"));
            self.is_cause_shown = true;
        }
        let rest = (self.cause_since.elapsed() / 20).clamp(Duration::from_millis(50), Duration::from_secs(1));
        tokio::time::sleep(rest).await;
        Ok(())
    }

    pub fn has_lasted(&self, cause: &str, length: Duration) -> bool {
        cause == self.cause && self.cause_since.elapsed() >= length
    }
}

/// What the operator says of a resource that is not ready.
pub fn progress(resource: &StoredRepository) -> &str {
    let ready = resource.current_status().and_then(|status| status.condition(condition::READY));
    ready.map_or(UNSEEN, |ready| &ready.message)
}

/// Returns the resource once it is ready and its ssh answers.
pub async fn until_ready(cluster: &Cluster, id: &RepositoryId, waiter: &mut Waiter) -> Result<StoredRepository> {
    // An annotation moves no generation, so a verdict from before it can stand for a moment.
    const STALL_IS_FINAL: Duration = Duration::from_secs(5);
    loop {
        let resource = cluster.call(client::resource(&cluster.client, id)).await?;
        let Some(resource) = resource.filter(|resource| !resource.is_deleting()) else {
            bail!("{} was deleted meanwhile. See `kubectl borg list`.", id.name);
        };
        let status = resource.current_status().cloned().unwrap_or_default();
        let reason = status.condition(condition::READY).map(|ready| ready.reason.as_str());
        let mut cause = progress(&resource).to_owned();
        if status.holds(condition::READY).is_some() {
            match tunnel::probe(cluster, id, Transport::of(cluster)).await {
                Ok(()) => return Ok(resource),
                // The user may not look for themselves.
                Err(error) if matches!(error.downcast_ref(), Some(ApiError::Forbidden(_))) => return Ok(resource),
                Err(error) => cause = format!("ssh does not answer: {error:#}"),
            }
        } else if reason == Some(reason::CLAIM_DELETED) {
            "The server is letting go of the deleted claim.".clone_into(&mut cause);
        } else if status.holds(condition::STALLED).is_some() && waiter.has_lasted(&cause, STALL_IS_FINAL) {
            bail!("{} is stalled. {cause}", id.name);
        } else if reason == Some(reason::CLAIM_UNBOUND) {
            cause.extend(complaint_about(cluster, &id.name).await);
        }
        waiter.pause(&cause).await?;
    }
}

/// Why a PVC is unbound, or a Job has no pod, stands only in events.
pub async fn complaint_about(cluster: &Cluster, name: &str) -> Option<String> {
    let is_about_claim_or_job =
        |event: &Event| matches!(event.involved_object.kind.as_deref(), Some("PersistentVolumeClaim" | "Job"));
    last_warning(cluster, &format!("name={name}"), is_about_claim_or_job).await
}

/// The same for one object, and for no earlier one of its name.
pub async fn complaint_about_this(cluster: &Cluster, object: &impl Resource) -> Option<String> {
    last_warning(cluster, &format!("uid={}", object.uid_str()), |_| true).await
}

async fn last_warning(cluster: &Cluster, field: &str, is_wanted: fn(&Event) -> bool) -> Option<String> {
    let (events, fields) = (cluster.api::<Event>(), format!("involvedObject.{field},type=Warning"));
    let events = cluster.call(events.list(&ListParams::default().fields(&fields))).await.ok()?;
    Some(format!(" Kubernetes says: {}.", events.into_iter().rfind(is_wanted)?.message?))
}
