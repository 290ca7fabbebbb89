//! The one state from which the conditions Ready, Reconciling and Stalled all follow.

use super::conditions::ConditionValue;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Health {
    Ready,
    /// It serves, and a change is on its way to the server.
    Updating,
    /// It may come right by itself.
    Waiting,
    /// A person must act.
    Stalled,
    Deleted,
}

impl Health {
    pub fn because(self, reason: &'static str, message: impl Into<String>) -> Readiness {
        Readiness { health: self, reason, message: message.into() }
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
