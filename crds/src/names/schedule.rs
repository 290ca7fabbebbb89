//! A schedule's name, and the names derived from it.

use std::{collections::BTreeMap, fmt};

use kube::core::{ObjectMeta, Resource};

use super::{CREATED_BY, MetadataExt, SCHEDULE, pairs};
use crate::values::text::{is_plain_name, printable};

/// The suffix of every archive that is not proven to be a complete backup.
pub const PARTIAL_SUFFIX: &str = ".partial";

#[derive(Clone, Debug, Default, Eq, Hash, Ord, PartialEq, PartialOrd)]
pub struct ScheduleId {
    pub namespace: String,
    pub name: String,
}

impl ScheduleId {
    /// The same limit as for a CronJob, whose Job names are 11 characters longer.
    pub const MAX_NAME: usize = 52;

    pub fn new(namespace: &str, name: &str) -> Self {
        Self { namespace: namespace.to_owned(), name: name.to_owned() }
    }

    /// The schedule named in the [`SCHEDULE`] label of `object`.
    pub fn labelled_on(object: &impl Resource) -> Option<Self> {
        Some(Self::new(object.meta().namespace.as_ref()?, object.label(SCHEDULE)?))
    }

    pub fn validate_name(name: &str) -> Result<(), String> {
        let is_valid =
            (1..=Self::MAX_NAME).contains(&name.len()) && name.trim_matches('-') == name && is_plain_name(name);
        let advice = format!(
            "Use at most {} lower-case letters, digits and hyphens. Do not start or end with a hyphen.",
            Self::MAX_NAME
        );
        if is_valid { Ok(()) } else { Err(format!("\"{}\" is not a valid schedule name. {advice}", printable(name))) }
    }

    /// The prefix of the schedule's archive names. Neither part can contain a dot, so every schedule's prefix is
    /// unique.
    pub fn series(&self) -> String {
        format!("{}.{}", self.namespace, self.name)
    }

    /// The name of the Secret that holds the schedule's ssh key.
    pub fn access_secret(&self) -> String {
        format!("{}-borg-ssh", self.name)
    }

    /// The name of the PVC for borg's cache, and of the Job that prepares it.
    pub fn cache(&self) -> String {
        format!("{}-borg-cache", self.name)
    }

    pub fn labels(&self) -> BTreeMap<String, String> {
        pairs([
            (SCHEDULE, &self.name),
            ("app.kubernetes.io/name", "borg-schedule"),
            ("app.kubernetes.io/managed-by", "borg-operator"),
            ("app.kubernetes.io/part-of", "kubectl-borg"),
        ])
    }

    pub fn marks(&self) -> ObjectMeta {
        let annotations = Some(pairs([(CREATED_BY, &self.created_by())]));
        ObjectMeta { labels: Some(self.labels()), annotations, ..ObjectMeta::default() }
    }

    pub fn owns(&self, object: &impl Resource) -> bool {
        object.annotation(CREATED_BY) == Some(&self.created_by())
    }

    fn created_by(&self) -> String {
        format!("BorgBackupSchedule/{}", self.name)
    }
}

impl fmt::Display for ScheduleId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.namespace, self.name)
    }
}
