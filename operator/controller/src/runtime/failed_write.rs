//! A write to the API server that failed.

use std::fmt;

use borg_cluster::plan::{Action, Step};
use borg_contract::reason::Reason;

use super::readiness::{Health, Readiness};

#[derive(Clone, Debug)]
pub struct FailedWrite {
    pub action: Action,
    pub kind: String,
    /// The API server's error message.
    pub message: String,
    /// The object was rejected as invalid, so a retry cannot help.
    pub is_invalid: bool,
    /// The cluster refused a resize or an external Service. Only the `Resizing` or `Exposed` condition reports that.
    pub has_own_condition: bool,
}

impl FailedWrite {
    pub fn new(step: &Step, error: &kube::Error) -> Self {
        let (code, message) = match error {
            kube::Error::Api(status) => (status.code, status.message.clone()),
            other => (0, other.to_string()),
        };
        Self {
            action: step.action,
            kind: step.write.object().api_resource().kind,
            message,
            is_invalid: code == 422,
            has_own_condition: matches!(step.action, Action::Resize | Action::Expose) && matches!(code, 403 | 422),
        }
    }

    /// Only an invalid object stalls the resource. A quota, a policy or an outage can end without any change to the
    /// spec.
    pub fn verdict(&self) -> Readiness {
        let health = if self.is_invalid { Health::Stalled } else { Health::Waiting };
        health.because(Reason::WriteRefused, self.to_string())
    }

    pub fn is_about(&self, step: &Step) -> bool {
        self.action == step.action && self.kind == step.write.object().api_resource().kind
    }
}

impl fmt::Display for FailedWrite {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "The operator cannot write the {}: {}", self.kind, self.message)
    }
}
