//! The single state from which the conditions Ready, Reconciling and Stalled are derived.

use super::conditions::ConditionValue;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Health {
    Ready,
    /// The server is running, but has not loaded the latest change yet.
    Updating,
    /// The problem may resolve without user action.
    Waiting,
    /// The problem needs user action.
    Stalled,
    Deleted,
}

impl Health {
    pub fn because(self, reason: impl Into<&'static str>, message: impl Into<String>) -> Readiness {
        Readiness { health: self, reason: reason.into(), message: message.into() }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Readiness {
    pub health: Health,
    pub reason: &'static str,
    pub message: String,
}

impl Readiness {
    /// The values of Ready, Reconciling and Stalled.
    pub fn conditions(&self) -> [ConditionValue; 3] {
        let is_ready = (self.health != Health::Updating).then_some(self.health == Health::Ready);
        let about = |holds: bool| ConditionValue::new(holds, self.reason, if holds { &self.message } else { "" });
        [
            ConditionValue::new(is_ready, self.reason, &self.message),
            about(matches!(self.health, Health::Waiting | Health::Updating)),
            about(self.health == Health::Stalled),
        ]
    }
}
