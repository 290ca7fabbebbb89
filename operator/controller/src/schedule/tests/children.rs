//! A schedule with a selector.

use borg_crds::{
    Lenient,
    names::{MetadataExt, RUN_REQUESTED, RUN_STARTED, RUN_WITHDRAWN},
    schedule::{ScheduleSpec, StoredSchedule},
};
use serde_json::{Value, json};

use super::{Observed, START, new_schedule};
use crate::{schedule::decide, testing::parse};

fn selecting(count: usize, spec: &Value) -> Observed {
    let mut spec = spec.clone();
    spec.as_object_mut().unwrap().entry("source").or_insert(json!({"claimSelector": {}}));
    let mut observed = new_schedule(&spec);
    observed.claims =
        (0..count).map(|number| parse(json!({"metadata": {"name": format!("pvc-{number:02}")}}))).collect();
    while let Some(step) = decide::steps(&observed).first() {
        observed.take(step);
    }
    observed
}

impl Observed {
    fn child(&mut self, claim: &str) -> &mut StoredSchedule {
        let id = self.id.child(claim);
        self.children.iter_mut().find(|child| child.id() == id).unwrap()
    }

    /// Lets the child take up its request, and gives it that run and those conditions.
    fn report_child(&mut self, claim: &str, phase: &str, conditions: &[(&str, &str, &str)]) {
        let child = self.child(claim);
        let request = child.annotation(RUN_REQUESTED).unwrap_or_default().to_owned();
        child.annotate(RUN_STARTED, &request);
        let condition = |(kind, status, reason): &(&str, &str, &str)| json!({"type": kind, "status": status, "reason": reason, "message": reason, "lastTransitionTime": START});
        let runs = json!([{"job": child.job_for(&request), "phase": phase}]);
        let conditions: Vec<Value> = conditions.iter().map(condition).collect();
        child.status = Some(Lenient::Valid(parse(json!({"conditions": conditions, "currentBackups": runs}))));
    }

    fn requested(&mut self) -> usize {
        self.settle();
        self.children.iter().filter(|child| child.annotation(RUN_REQUESTED).is_some()).count()
    }
}

const READY: (&str, &str, &str) = ("Ready", "True", "Scheduled");

#[test]
fn a_request_goes_to_one_child_at_a_time_and_past_one_that_cannot_run() {
    let mut observed = selecting(4, &json!({}));
    observed.schedule.annotate(RUN_REQUESTED, "now");
    assert_eq!(observed.requested(), 1);
    observed.report_child("pvc-00", "Running", &[READY]);
    assert_eq!(observed.requested(), 1);
    observed.report_child("pvc-00", "Failed", &[READY, ("BackedUp", "False", "RunFailed")]);
    assert_eq!(observed.requested(), 2);
    observed.report_child("pvc-01", "Running", &[READY, ("BackedUp", "False", "RunNotStarting")]);
    assert_eq!(observed.requested(), 3);
    observed.report_child("pvc-02", "Running", &[("Ready", "False", "ClaimUnsuitable")]);
    assert_eq!((observed.requested(), observed.schedule.open_request()), (4, Some("now")));
    observed.report_child("pvc-03", "Completed", &[READY, ("BackedUp", "True", "RunCompleted")]);
    assert_eq!(
        (observed.condition("BackedUp").as_str(), observed.schedule.open_request()),
        ("False ClaimNotBackedUp", None)
    );
}

#[test]
fn a_request_that_was_withdrawn_since_the_parent_was_read_reaches_no_child() {
    let mut observed = selecting(2, &json!({}));
    observed.schedule.annotate(RUN_REQUESTED, "now");
    observed.child("pvc-00").annotate(RUN_WITHDRAWN, "now");
    assert_eq!(observed.requested(), 0);
    observed.schedule.annotate(RUN_REQUESTED, "later");
    assert_eq!(observed.requested(), 1);
}

#[test]
fn without_a_cron_schedule_the_children_are_created_one_at_a_time() {
    let mut observed = selecting(2, &json!({"schedule": null}));
    assert_eq!(observed.children.len(), 1);
    observed.report_child("pvc-00", "Completed", &[READY, ("BackedUp", "True", "RunCompleted")]);
    assert_eq!((observed.condition("BackedUp").as_str(), observed.children.len()), ("Unknown NoRunYet", 2));
}

#[test]
fn beyond_the_limit_or_with_a_broken_selector_the_children_stay() {
    assert_eq!(selecting(0, &json!({})).condition("Stalled"), "False Scheduled");
    assert_eq!(
        selecting(0, &json!({"source": {"claimSelector": {"matchLabels": {"a": "b"}}}})).condition("Stalled"),
        "True NoClaimSelected"
    );
    let mut observed = selecting(ScheduleSpec::MAX_SELECTED_CLAIMS + 1, &json!({}));
    assert_eq!(observed.condition("Stalled"), "True TooManyClaims");
    observed.spec.source =
        Some(parse(json!({"claimSelector": {"matchExpressions": [{"key": "a", "operator": "Like"}]}})));
    assert_eq!(observed.condition("Stalled"), "True InvalidSpec");
    assert_eq!(
        observed.children.iter().filter(|child| !child.is_deleting()).count(),
        ScheduleSpec::MAX_SELECTED_CLAIMS
    );
    assert!(observed.cron_job.is_none());
}

#[test]
fn a_child_remembers_the_user_of_a_pod_that_is_gone() {
    let mut observed = selecting(1, &json!({}));
    let volumes = json!([{"name": "v", "persistentVolumeClaim": {"claimName": "pvc-00"}}]);
    observed.pods =
        vec![parse(json!({"spec": {"nodeName": "a", "volumes": volumes, "securityContext": {"runAsUser": 999}}}))];
    observed.settle();
    observed.pods.clear();
    observed.settle();
    assert_eq!(json!(observed.child("pvc-00").spec)["pod"]["securityContext"]["runAsUser"], 999);
}
