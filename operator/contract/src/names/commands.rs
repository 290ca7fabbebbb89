//! Ready-to-paste commands for use in messages.

use serde_json::{Value, json};

use super::{RepositoryId, ScheduleId};

impl RepositoryId {
    /// A `kubectl borg` command for this repository.
    pub fn command(&self, verb: &str) -> String {
        format!("kubectl borg {verb} {} -n {}", self.name, self.namespace)
    }
}

impl ScheduleId {
    /// A `kubectl borg schedule` command in backticks. `flags` is empty or begins with a space.
    pub fn command(&self, verb: &str, flags: &str) -> String {
        format!("`kubectl borg schedule {verb} {} -n {}{flags}`", self.known_as(), self.namespace)
    }

    /// Like [`Self::command`], for `kubectl borg restore`.
    pub fn restore_command(&self, flags: &str) -> String {
        format!("`kubectl borg restore {} -n {}{flags}`", self.known_as(), self.namespace)
    }

    /// The command that merges `spec` into the schedule's spec.
    pub fn patch_command(&self, spec: &Value) -> String {
        let patch = json!({"spec": spec});
        format!("`kubectl patch borgschedule {} -n {} --type merge -p '{patch}'`", self.name, self.namespace)
    }

    pub fn more_memory_advice(&self) -> String {
        let no_limit = self.patch_command(&json!({"pod": {"resources": {"limits": {"memory": null}}}}));
        format!("Raise spec.pod.resources.limits.memory, or remove that limit with {no_limit}.")
    }
}

/// The command that lets pods of `namespace` run as root.
pub fn allow_root_command(namespace: &str) -> String {
    format!("`kubectl label namespace {namespace} pod-security.kubernetes.io/enforce=baseline --overwrite`")
}
