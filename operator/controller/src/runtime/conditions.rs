//! Builds status conditions, and keeps their transition times while their status stays the same.

use borg_contract::{
    problem::Verdict,
    reason::Reason,
    values::text::{printable, truncate},
};
use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};

const MAX_MESSAGE_BYTES: usize = 2000;

/// A condition without its type and transition time. `holds` is `None` if the status is Unknown.
#[derive(Clone, Debug, PartialEq)]
pub struct ConditionValue {
    pub holds: Option<bool>,
    pub reason: &'static str,
    pub message: String,
}

impl ConditionValue {
    pub fn new(holds: impl Into<Option<bool>>, reason: impl Into<&'static str>, message: impl Into<String>) -> Self {
        Self { holds: holds.into(), reason: reason.into(), message: message.into() }
    }

    pub fn server_not_reached() -> Self {
        Self::new(None, "ServerNotReached", "The operator cannot reach the repository's server.")
    }

    /// The earlier value, if that was trouble. It does not go away while the server cannot be asked.
    pub fn still_false(earlier: Option<&Condition>) -> Option<Self> {
        let earlier = earlier.filter(|earlier| earlier.status == "False")?;
        Some(Self::new(false, Reason::of(&earlier.reason), &earlier.message))
    }

    pub fn dated(self, kind: &str, previous: &[Condition], generation: Option<i64>, now: Timestamp) -> Condition {
        let status = self.holds.map_or("Unknown", |holds| if holds { "True" } else { "False" });
        let since = previous.iter().find(|earlier| earlier.type_ == kind && earlier.status == status);
        Condition {
            type_: kind.to_owned(),
            status: status.to_owned(),
            reason: self.reason.to_owned(),
            message: message(&self.message),
            observed_generation: generation,
            last_transition_time: since.map_or(Time(now), |earlier| earlier.last_transition_time.clone()),
        }
    }
}

impl From<Verdict> for ConditionValue {
    fn from(Verdict { holds, reason, message }: Verdict) -> Self {
        Self::new(holds, reason, message)
    }
}

/// Makes untrusted text printable and short enough for a status or an event.
pub fn message(text: &str) -> String {
    truncate(&printable(text), MAX_MESSAGE_BYTES)
}
