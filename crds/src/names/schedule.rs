//! The labels and annotations of a schedule's children.

use std::collections::BTreeMap;

use borg_contract::names::ScheduleId;
use kube::core::{ObjectMeta, Resource};

use super::metadata::{CREATED_BY, MetadataExt, SCHEDULE, TASK, pairs};

pub trait ScheduleMarks {
    fn labels(&self) -> BTreeMap<String, String>;
    fn marks(&self) -> ObjectMeta;
    /// The labels of a Job that is not a run, and of its pods.
    fn task_labels(&self, task: &str) -> BTreeMap<String, String>;
    fn owns(&self, object: &impl Resource) -> bool;
}

impl ScheduleMarks for ScheduleId {
    fn labels(&self) -> BTreeMap<String, String> {
        pairs([
            (SCHEDULE, &self.name),
            ("app.kubernetes.io/name", "borg-schedule"),
            ("app.kubernetes.io/managed-by", "borg-operator"),
            ("app.kubernetes.io/part-of", "kubectl-borg"),
        ])
    }

    fn marks(&self) -> ObjectMeta {
        let annotations = Some(pairs([(CREATED_BY, &created_by(self))]));
        ObjectMeta { labels: Some(self.labels()), annotations, ..ObjectMeta::default() }
    }

    fn task_labels(&self, task: &str) -> BTreeMap<String, String> {
        self.labels().into_iter().chain(pairs([(TASK, task)])).collect()
    }

    fn owns(&self, object: &impl Resource) -> bool {
        object.annotation(CREATED_BY) == Some(&created_by(self))
    }
}

fn created_by(schedule: &ScheduleId) -> String {
    format!("BorgBackupSchedule/{}", schedule.name)
}
