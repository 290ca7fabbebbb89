//! Waits for a change to take effect, and tells the user what is being waited for.

use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use borg_crds::{
    names::MetadataExt,
    repository::{StoredRepository, condition},
    schedule::UNSEEN,
};
use k8s_openapi::api::core::v1::Event;
use kube::{Resource, api::ListParams};

use super::{Cluster, Deadline};
use crate::terminal::{output, status_line};

/// A wait that is shorter than this does not show on a terminal.
const QUIET: Duration = Duration::from_millis(1500);
/// A cause that lasts this long gets a line that stays.
const LONG: Duration = Duration::from_secs(10);
/// So does the present cause after this long without a line, because a cause can keep changing.
const LONGEST_SILENCE: Duration = Duration::from_mins(2);
const LONGEST_REST: Duration = Duration::from_secs(1);

const SAVED: &str = "The change is saved, and the operator keeps working on it.";

pub struct Waiter {
    /// When the wait began, or last printed a line.
    silent_since: Instant,
    deadline: Deadline,
    cause: String,
    cause_since: Instant,
    is_cause_shown: bool,
    /// The end of the timeout error: what happens next, or what the user can do.
    advice: Option<String>,
    shortest_rest: Duration,
    look_began: Instant,
}

impl Waiter {
    pub fn new(deadline: impl Into<Deadline>) -> Self {
        let now = Instant::now();
        Self {
            silent_since: now,
            deadline: deadline.into(),
            cause: String::new(),
            cause_since: now,
            is_cause_shown: false,
            advice: None,
            shortest_rest: Duration::from_millis(50),
            look_began: now,
        }
    }

    /// Waits without a limit, and looks less often: a pod changes slowly, and each look takes several requests.
    pub fn for_pod() -> Self {
        let mut waiter = Self::new(Duration::MAX);
        waiter.shortest_rest = Duration::from_millis(250);
        waiter
    }

    /// For waiting on the operator after a write. The timeout error then says that the change is not lost.
    pub fn for_saved_change(deadline: Deadline) -> Self {
        let mut waiter = Self::new(deadline);
        waiter.advise(SAVED.to_owned());
        waiter
    }

    /// Makes the timeout error say that the change is saved, and that `command` shows its progress.
    pub fn follow_with(&mut self, command: &str) {
        self.advise(format!("{SAVED} Follow it with: {command}"));
    }

    /// Replaces the end of the timeout error.
    pub fn advise(&mut self, advice: String) {
        self.advice = Some(advice);
    }

    /// Sleeps until the next poll, or fails after the timeout. `cause` is a sentence that says what is not done yet.
    pub async fn pause(&mut self, cause: &str) -> Result<()> {
        if cause != self.cause {
            (self.cause, self.cause_since, self.is_cause_shown) = (cause.to_owned(), Instant::now(), false);
        }
        if self.deadline.left().is_zero() {
            let seconds = self.deadline.length.as_secs();
            let advice = self.advice.as_ref().map(|advice| format!(" {advice}")).unwrap_or_default();
            bail!("timed out after {seconds}s: {cause}{advice}");
        }
        let silence = self.silent_since.elapsed();
        let is_seen = silence >= QUIET && status_line::show(&format!("{}waiting: {cause}", output::current_label()));
        if !is_seen && !self.is_cause_shown && (self.cause_since.elapsed() >= LONG || silence >= LONGEST_SILENCE) {
            output::note(&format!("waiting: {cause}"));
            (self.is_cause_shown, self.silent_since) = (true, Instant::now());
        }
        tokio::time::sleep(rest(self.shortest_rest, self.cause_since.elapsed(), self.look_began.elapsed())).await;
        self.look_began = Instant::now();
        Ok(())
    }

    pub fn has_lasted(&self, cause: &str, length: Duration) -> bool {
        cause == self.cause && self.cause_since.elapsed() >= length
    }
}

/// Looks come less often once a cause has lasted, and when the API server is slow to answer them.
fn rest(shortest: Duration, cause_lasted: Duration, look_took: Duration) -> Duration {
    (cause_lasted / 20).max(look_took * 3).clamp(shortest, LONGEST_REST)
}

impl Drop for Waiter {
    fn drop(&mut self) {
        status_line::clear();
    }
}

/// The operator's explanation of why a repository is not ready.
pub fn progress(resource: &StoredRepository) -> &str {
    let ready = resource.current_status().and_then(|status| status.condition(condition::READY));
    ready.map_or(UNSEEN, |ready| &ready.message)
}

/// The last warning event of the PVC or Job `name`. Only events say why a PVC is unbound or a Job has no pod.
pub async fn complaint_about(cluster: &Cluster, name: &str) -> Option<String> {
    let is_about_claim_or_job =
        |event: &Event| matches!(event.involved_object.kind.as_deref(), Some("PersistentVolumeClaim" | "Job"));
    last_warning(cluster, &format!("name={name}"), is_about_claim_or_job).await
}

/// Like [`complaint_about`], but matches by uid, so that events of an earlier object with that name are ignored.
pub async fn complaint_about_this(cluster: &Cluster, object: &impl Resource) -> Option<String> {
    last_warning(cluster, &format!("uid={}", object.uid_str()), |_| true).await
}

async fn last_warning(cluster: &Cluster, field: &str, is_wanted: fn(&Event) -> bool) -> Option<String> {
    let (events, fields) = (cluster.api::<Event>(), format!("involvedObject.{field},type=Warning"));
    let events = cluster.call(events.list(&ListParams::default().fields(&fields))).await.ok()?;
    Some(format!(" Kubernetes says: {}.", events.into_iter().rfind(is_wanted)?.message?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_lasting_cause_and_a_busy_api_server_are_looked_at_less_often_but_every_second() {
        let millis = Duration::from_millis;
        let after = |lasted, took| rest(millis(50), millis(lasted), millis(took)).as_millis();
        assert_eq!([after(0, 5), after(10_000, 5), after(0, 200)], [50, 500, 600]);
        assert_eq!([after(3_600_000, 5), after(0, 30_000)], [1000, 1000]);
    }
}
