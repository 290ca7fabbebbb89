//! Waiting for a change to be in force, while saying what for.

use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use borg_crds::{
    api::repository::{StoredRepository, condition},
    names::MetadataExt,
};
use k8s_openapi::api::core::v1::Event;
use kube::{Resource, api::ListParams};

use super::Cluster;
use crate::terminal::output;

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
