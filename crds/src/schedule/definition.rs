//! The validation rules and printer columns of the BorgBackupSchedule CRD.

use borg_contract::{names::ScheduleId, values::compression};
use kube::CustomResourceExt;
use serde_json::{Value, json};

use super::BorgBackupSchedule;
use crate::schema::{refine, rule};

pub fn definition() -> Value {
    let longest = ScheduleId::MAX_NAME;
    let rules = [
        (
            "",
            rule(
                &format!("size(self.metadata.name) <= {longest} && !self.metadata.name.contains('.')"),
                &format!("the name must have at most {longest} characters and must not contain a dot"),
            ),
        ),
        (
            "spec.source",
            json!({"x-kubernetes-validations": [
                {"rule": "[has(self.claimName), has(self.claimSelector), has(self.dump), has(self.objects)].exists_one(is_set, is_set)",
                    "message": "set exactly one of claimName, claimSelector, dump and objects"},
                {"rule": "!(has(self.dump) || has(self.objects)) || !has(self.method) || self.method == 'Live'",
                    "message": "the method Clone needs claimName or claimSelector"},
                {"rule": "has(self.dump) || !has(self.dumpVolume)", "message": "dumpVolume needs a dump"},
            ]}),
        ),
        (
            "spec",
            rule(
                "!has(self.source) || !has(self.source.objects) || has(self.serviceAccountName)",
                "source.objects needs a serviceAccountName that may list the objects",
            ),
        ),
        ("spec.source.dump", json!({"required": ["image"]})),
        (
            "spec.drill.check",
            json!({"required": ["image"], "x-kubernetes-validations": [
                {"rule": "!has(self.volumeMounts)", "message": "the check container gets only /restore"},
            ]}),
        ),
        ("spec.compression", json!({"pattern": compression::PATTERN})),
        // With `additionalProperties` set, the API server would still prune nested fields, such as those of `secret`.
        ("spec.source.volumes[]", json!({"x-kubernetes-preserve-unknown-fields": true, "additionalProperties": null})),
        ("spec.keep", rule("self >= 1", "must be 1 or more; to keep every archive, set a large number")),
    ];
    let columns = json!([
        {"name": "Schedule", "type": "string", "jsonPath": ".spec.schedule"},
        {"name": "Repository", "type": "string", "jsonPath": ".spec.destination.name"},
        {"name": "State", "type": "string", "jsonPath": ".status.conditions[?(@.type==\"SchedulingActive\")].reason"},
        {"name": "Last-Run", "type": "string", "jsonPath": ".status.currentBackups[-1:].phase"},
        {"name": "Last-Success", "type": "date", "jsonPath": ".status.lastSuccess"},
        {"name": "Next-Run", "type": "string", "jsonPath": ".status.nextRun"},
        {"name": "Backed-Up", "type": "string", "jsonPath": ".status.conditions[?(@.type==\"BackedUp\")].status"},
        {"name": "Age", "type": "date", "jsonPath": ".metadata.creationTimestamp"},
    ]);
    refine(
        json!(BorgBackupSchedule::crd()),
        columns,
        &rules,
        &["spec.source.dump", "spec.source.claimSelector", "spec.drill.check"],
    )
}
