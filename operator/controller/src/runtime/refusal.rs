//! A write that the API server did not take.

use std::fmt;

use borg_crds::deletion::{Action, Step};

#[derive(Clone, Debug)]
pub struct Refusal {
    pub action: Action,
    pub kind: String,
    /// The API server's own words.
    pub message: String,
    /// Sending the same again cannot help.
    pub is_invalid: bool,
    /// The API server has failed or is busy, and has nothing against the write.
    pub is_transient: bool,
    /// A size or an exposure that the cluster does not allow, which fails nothing else.
    pub has_own_condition: bool,
}

impl Refusal {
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
            is_transient: matches!(code, 0 | 401 | 408 | 429 | 500..),
            has_own_condition: matches!(step.action, Action::Resize | Action::Expose) && matches!(code, 403 | 422),
        }
    }

    pub fn is_about(&self, step: &Step) -> bool {
        self.action == step.action && self.kind == step.write.object().api_resource().kind
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "The {} cannot be written: {}", self.kind, self.message)
    }
}
