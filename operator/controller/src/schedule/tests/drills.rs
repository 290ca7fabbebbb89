//! Drills, and the condition `Restorable`.

use borg_cluster::workloads::drill;
use borg_crds::names::MetadataExt;
use k8s_openapi::api::batch::v1::Job;
use serde_json::{Value, json};

use super::{ARCHIVE, Observed, ready_schedule};
use crate::testing::parse;

fn backed_up(drill: &Value) -> Observed {
    let mut observed = ready_schedule(&json!({"drill": drill}));
    assert!(observed.drill_cron_job.is_none());
    observed.run("Complete", &json!({"archive": ARCHIVE}));
    observed.settle();
    observed
}

#[test]
fn a_drill_has_passed_only_when_its_check_has() {
    let mut observed = backed_up(&json!({"check": {"name": "check", "image": "checker"}}));
    let mut job = Job { metadata: drill::marks(&observed.id), ..Job::default() };
    let created = parse(json!(observed.now));
    (job.metadata.name, job.metadata.uid, job.metadata.creation_timestamp) =
        (Some("d".into()), Some("d".into()), Some(created));
    let ended = |code: i32| json!({"terminated": {"exitCode": code, "finishedAt": observed.now}});
    let pod = |check: Value| {
        let owners = json!([{"apiVersion": "batch/v1", "kind": "Job", "name": "d", "uid": job.uid_str()}]);
        let containers = json!([{"name": "check", "state": check}, {"name": "mesh", "state": {"running": {}}}]);
        let status = json!({"phase": "Running", "initContainerStatuses": [{"name": "borg", "state": ended(0)}], "containerStatuses": containers});
        vec![parse(json!({"metadata": {"ownerReferences": owners}, "status": status}))]
    };
    let (checking, failed) = (pod(json!({"running": {}})), pod(ended(1)));
    observed.jobs.push(job);
    observed.pods = checking;
    observed.wait(30);
    assert_eq!(observed.condition("Restorable"), "Unknown NoDrillYet");
    observed.pods = failed;
    assert_eq!(observed.condition("Restorable"), "False DrillFailed");
    (observed.jobs, observed.pods) = (Vec::new(), Vec::new());
    assert_eq!(
        [observed.condition("Restorable"), observed.condition("BackedUp")],
        ["False DrillFailed", "True RunCompleted"]
    );
}

#[test]
fn drills_that_do_not_run_are_trouble_and_stop_no_backup() {
    let mut observed = backed_up(&json!({"schedule": "@hourly"}));
    assert_eq!(observed.condition("Restorable"), "Unknown NoDrillYet");
    observed.wait(3 * 3600);
    assert_eq!(observed.condition("Restorable"), "False Overdue");

    let mut observed = backed_up(&json!({"schedule": "often"}));
    assert_eq!(
        [observed.condition("Restorable"), observed.condition("Ready")],
        ["False InvalidSchedule", "True Scheduled"]
    );
}
