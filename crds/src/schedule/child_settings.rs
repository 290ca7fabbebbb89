//! What users had changed in the child schedules that are gone with their PVCs. The parent keeps it, so that a PVC which
//! comes back is backed up as before.

use std::collections::BTreeMap;

use k8s_openapi::DeepMerge;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{ScheduleSpec, StoredSchedule};
use crate::names::{CHILD_SETTINGS, MetadataExt};

#[derive(Default, Deserialize, Serialize)]
pub struct ChildSettings {
    version: u32,
    /// For each PVC, a merge patch from the spec that its child had inherited to the one that it had.
    pub claims: BTreeMap<String, Value>,
}

impl ChildSettings {
    pub fn of(parent: &StoredSchedule) -> Self {
        parent.annotation(CHILD_SETTINGS).and_then(|json| serde_json::from_str(json).ok()).unwrap_or_default()
    }

    pub fn write(self, parent: &mut StoredSchedule) {
        if self.claims.is_empty() {
            return parent.remove_annotation(CHILD_SETTINGS);
        }
        parent.annotate(CHILD_SETTINGS, json!(Self { version: 1, ..self }).to_string());
    }

    /// `inherited` with the PVC's own settings on top, or `None` if it had none.
    pub fn apply(&self, claim: &str, inherited: &ScheduleSpec) -> Option<ScheduleSpec> {
        let mut spec = json!(inherited);
        spec.merge_from(self.claims.get(claim)?.clone());
        serde_json::from_value(spec).ok()
    }
}

impl StoredSchedule {
    /// The spec of the former child for `claim`, if that backed up to another repository than this schedule does.
    pub fn former_child_elsewhere(&self, claim: &str) -> Option<ScheduleSpec> {
        let former = ChildSettings::of(self).apply(claim, self.spec().ok()?)?;
        (Some(former.repository(&self.id().namespace)) != self.repository()).then_some(former)
    }
}
