//! The schedule controller's decisions, against a cluster that accepts every write.

mod children;
mod drills;
mod simulation;

use std::time::Duration;

use borg_cluster::{
    plan::{Action, Object, RepositoryObjects, Step, Write},
    workloads::passphrase_copy::PassphraseCopy,
};
use borg_contract::{
    names::RepositoryId,
    server::{authorized_keys, public_host_key},
};
use borg_crds::{
    Lenient,
    names::{MetadataExt, PASSPHRASE_ORIGIN, PUBLIC_KEY, RESTORING, RUN_REQUESTED},
    repository::RepositoryStatus,
    schedule::{ScheduleStatus, StoredSchedule},
};
use jiff::Timestamp;
use k8s_openapi::{ByteString, api::batch::v1::Job, apimachinery::pkg::apis::meta::v1::Time};
use kube::core::Status;
use serde_json::{Value, json};

use super::{
    decide::{self, stuck},
    observe::Observed,
    report,
};
use crate::{
    access::{self, new_key},
    runtime::failed_write::FailedWrite,
    testing::{IMAGE, parse, running},
};

const START: &str = "2026-03-01T12:00:00Z";
const ARCHIVE: &str = "home.db.2026-03-01T12-00-00Z";

fn stored(namespace: &str, name: &str, spec: &Value) -> StoredSchedule {
    let mut full = json!({"destination": {"name": "photos", "namespace": "home"}, "passphraseSecretRef": {"name": "p"},
        "source": {"dump": {"name": "dump", "image": "dumper"}}, "schedule": "@daily"});
    full.as_object_mut().unwrap().extend(spec.as_object().unwrap().clone());
    let metadata =
        json!({"namespace": namespace, "name": name, "uid": name, "generation": 1, "creationTimestamp": START});
    parse(json!({"metadata": metadata, "spec": full}))
}

/// A schedule that its repository accepts, with a cache that is still to be prepared.
fn new_schedule(spec: &Value) -> Observed {
    let schedule = stored("home", "db", spec);
    let mut observed = Observed {
        id: schedule.id(),
        spec: schedule.spec().unwrap().clone(),
        schedule,
        image: IMAGE.to_owned(),
        user: Default::default(),
        destination: running(json!({"storage": "1Gi"})).objects,
        source: None,
        dump_claims: Vec::new(),
        is_over_the_limit: false,
        passphrase: Some(parse(json!({"data": {"passphrase": "c2VjcmV0"}}))),
        has_rival: false,
        namespace_uid: "n1".to_owned(),
        operator_namespace: Some("borg-system".to_owned()),
        passphrase_copies: Vec::new(),
        ending_claims: Vec::new(),
        secret: None,
        cache: None,
        cron_job: None,
        drill_cron_job: None,
        claims: Vec::new(),
        children: Vec::new(),
        taken_names: Vec::new(),
        jobs: Vec::new(),
        pods: Vec::new(),
        mount_failures: Default::default(),
        now: START.parse().unwrap(),
    };
    observed.settle();
    let schedules = access::keys(&observed.destination, std::slice::from_ref(&observed.schedule));
    let status = RepositoryStatus { schedules, repository_id: Some("id".to_owned()), ..RepositoryStatus::default() };
    observed.destination.resource.as_mut().unwrap().status = Some(Lenient::Valid(status));
    observed
}

fn ready_schedule(spec: &Value) -> Observed {
    let mut observed = new_schedule(spec);
    observed.jobs[0].status = Some(parse(json!({"conditions": [{"type": "Complete", "status": "True"}]})));
    observed.settle();
    observed.jobs.clear();
    observed
}

impl Observed {
    fn take(&mut self, step: &Step) {
        let mut object = step.write.object().clone();
        let (is_deleted, metadata) = (matches!(step.write, Write::Delete(_)), object.metadata_mut());
        metadata.uid = metadata.uid.clone().or(metadata.name.clone());
        metadata.creation_timestamp.get_or_insert(Time(self.now));
        metadata.deletion_timestamp = is_deleted.then_some(Time(self.now));
        if let Object::CronJob(cron_job) = &mut object {
            *cron_job.metadata.generation.get_or_insert(0) += 1;
        }
        self.absorb(object);
    }

    fn settle(&mut self) -> ScheduleStatus {
        for _ in 0..20 {
            let Some(step) = decide::steps(self).into_iter().next() else {
                let (status, _) = report::status(self, &[]);
                self.schedule.status = Some(Lenient::Valid(status.clone()));
                return status;
            };
            self.take(&step);
        }
        panic!("it does not settle");
    }

    /// The condition's status and reason.
    fn condition(&mut self, kind: &str) -> String {
        let status = self.settle();
        status.condition(kind).map(|found| format!("{} {}", found.status, found.reason)).unwrap()
    }

    fn wait(&mut self, seconds: u64) {
        self.now += Duration::from_secs(seconds);
    }

    fn newest_job(&mut self) -> &mut Job {
        self.jobs.last_mut().unwrap()
    }

    /// Requests a run, and gives its Job a pod with that status, or no pod if the status is null.
    fn begin_run(&mut self, pod_status: &Value) {
        self.wait(1);
        self.schedule.annotate(RUN_REQUESTED, self.now.to_string());
        self.settle();
        let (now, job) = (self.now, self.newest_job());
        job.status = Some(parse(json!({"startTime": now})));
        let owner = json!({"apiVersion": "batch/v1", "kind": "Job", "name": job.name_str(), "uid": job.uid_str()});
        let metadata = json!({"name": "pod", "namespace": "home", "creationTimestamp": now, "labels": job.metadata.labels, "ownerReferences": [owner]});
        self.pods.extend((!pod_status.is_null()).then(|| parse(json!({"metadata": metadata, "status": pod_status}))));
    }

    fn end_run(&mut self, ending: &str) {
        let condition = json!({"type": ending, "status": "True", "lastTransitionTime": self.now});
        self.newest_job().status.as_mut().unwrap().conditions = Some(vec![parse(condition)]);
    }

    fn run(&mut self, ending: &str, report: &Value) {
        let mut report = report.clone();
        (report["repository"], report["isDump"]) = (json!(format!("{} id", self.destination.id.url())), json!(true));
        self.begin_run(&pod(
            "Succeeded",
            "borg",
            &json!({"terminated": {"exitCode": 0, "message": report.to_string()}}),
        ));
        self.end_run(ending);
    }
}

fn pod(phase: &str, container: &str, state: &Value) -> Value {
    json!({"phase": phase, "containerStatuses": [{"name": container, "image": "dumper", "state": state}]})
}

fn unpullable() -> Value {
    pod("Pending", "dump", &json!({"waiting": {"reason": "ImagePullBackOff"}}))
}

#[test]
fn only_a_complete_archive_counts_as_backed_up() {
    let mut observed = ready_schedule(&json!({}));
    assert_eq!(observed.condition("BackedUp"), "Unknown NoRunYet");
    observed.run("Complete", &json!({"archive": format!("{ARCHIVE}.empty.partial")}));
    assert_eq!((observed.condition("BackedUp").as_str(), observed.settle().last_success), ("False SourceEmpty", None));
    observed.begin_run(&Value::Null);
    observed.end_run("Complete");
    assert_eq!(
        (observed.condition("BackedUp").as_str(), observed.settle().last_success),
        ("Unknown ResultUnknown", None)
    );
    observed.run("Complete", &json!({"archive": ARCHIVE}));
    assert_eq!(observed.condition("BackedUp"), "True RunCompleted");
    observed.run("Failed", &json!({"message": "No luck."}));
    assert_eq!([observed.condition("BackedUp"), observed.condition("Ready")], ["False RunFailed", "True Scheduled"]);
}

#[test]
fn two_due_times_without_a_backup_are_overdue_unless_it_is_suspended() {
    let mut observed = ready_schedule(&json!({}));
    observed.run("Complete", &json!({"archive": ARCHIVE}));
    observed.wait(36 * 3600 - 1);
    assert_eq!(observed.condition("BackedUp"), "True RunCompleted");
    observed.wait(30);
    assert_eq!(observed.condition("BackedUp"), "False Overdue");
    observed.spec.suspend = true;
    assert_eq!(observed.condition("BackedUp"), "True RunCompleted");
}

#[test]
fn a_run_that_does_not_start_is_reported_after_a_minute() {
    let unschedulable =
        json!({"phase": "Pending", "conditions": [{"type": "PodScheduled", "status": "False", "message": "no fit"}]});
    let unmounted = pod("Pending", "dump", &json!({"waiting": {"reason": "PodInitializing"}}));
    for (status, cause) in [
        (unpullable(), "cannot be pulled"),
        (unschedulable, "no fit"),
        (unmounted, "cannot be mounted"),
        (Value::Null, "cannot be created"),
    ] {
        let mut observed = ready_schedule(&json!({}));
        observed.begin_run(&status);
        observed.wait(59);
        assert_eq!(observed.condition("BackedUp"), "Unknown NoRunYet");
        observed.wait(1);
        assert_eq!(
            [observed.condition("BackedUp"), observed.condition("Ready")],
            ["False RunNotStarting", "True Scheduled"]
        );
        assert!(observed.settle().condition("BackedUp").unwrap().message.contains(cause));
    }
}

#[test]
fn a_long_dump_is_not_stuck() {
    let mut observed = ready_schedule(&json!({}));
    observed.begin_run(&pod("Pending", "dump", &json!({"running": {}})));
    observed.wait(3600);
    assert_eq!(stuck::stuck(&observed).count(), 0);
    let ended = pod("Pending", "dump", &json!({"terminated": {"exitCode": 0, "finishedAt": observed.now}}));
    observed.pods[0].status = Some(parse(ended));
    assert_eq!(stuck::stuck(&observed).count(), 0);
}

#[test]
fn a_stuck_run_gives_way_to_a_request_a_new_spec_and_the_next_due_time() {
    let causes: [fn(&mut Observed); 3] = [
        |observed| observed.schedule.annotate(RUN_REQUESTED, "again"),
        |observed| observed.schedule.metadata.generation = Some(2),
        |observed| observed.wait(12 * 3600),
    ];
    for cause in causes {
        let mut observed = ready_schedule(&json!({"deadline": "Never"}));
        observed.begin_run(&unpullable());
        observed.wait(600);
        assert!(stuck::give_way(&observed).is_none());
        cause(&mut observed);
        observed.settle();
        assert_eq!(observed.newest_job().spec.as_ref().unwrap().active_deadline_seconds, Some(1));
        observed.end_run("Failed");
        assert!(observed.settle().current_backups[0].message.contains("next run. The image dumper cannot be pulled"));
    }
}

#[test]
fn a_request_that_is_replaced_before_it_is_recorded_blocks_no_other() {
    let mut observed = ready_schedule(&json!({}));
    observed.schedule.annotate(RUN_REQUESTED, "first");
    let creation = decide::steps(&observed).remove(0);
    observed.take(&creation);
    observed.schedule.annotate(RUN_REQUESTED, "second");
    observed.settle();
    assert_eq!(observed.newest_job().spec.as_ref().unwrap().suspend, Some(false));
    observed.newest_job().status = Some(Default::default());
    observed.end_run("Complete");
    observed.settle();
    assert_eq!((observed.jobs.len(), observed.schedule.open_request()), (2, None));
}

#[test]
fn a_finished_run_releases_any_pvc_that_is_deleted() {
    let volumes = json!([{"name": "v", "persistentVolumeClaim": {"claimName": "extra"}}]);
    let mut observed =
        ready_schedule(&json!({"source": {"dump": {"name": "dump", "image": "dumper"}, "volumes": volumes}}));
    observed.run("Complete", &json!({"archive": ARCHIVE}));
    observed.settle();
    for (claim, is_deleted) in [("unrelated", false), ("extra", true)] {
        observed.ending_claims = vec![claim.to_owned()];
        observed.settle();
        assert_eq!(observed.newest_job().is_deleting(), is_deleted);
    }
}

#[test]
fn a_dump_does_not_read_half_of_a_restore() {
    let mut observed = ready_schedule(&json!({}));
    observed.dump_claims = vec![parse(json!({"metadata": {"name": "db", "annotations": {RESTORING: "true"}}}))];
    assert_eq!(observed.condition("Stalled"), "True ClaimNotRestored");
    assert_eq!(observed.cron_job.unwrap().spec.unwrap().suspend, Some(true));
}

#[test]
fn a_run_that_does_not_say_what_it_backed_up_vouches_only_for_the_pvc_that_its_job_mounted() {
    for (source, expected) in [("data", "True RunCompleted"), ("other", "False NoArchive")] {
        let mut observed = new_schedule(&json!({"source": {"claimName": "data"}}));
        observed.source =
            Some(parse(json!({"metadata": {"name": "data", "uid": "data"}, "status": {"phase": "Bound"}})));
        let report = json!({"archive": ARCHIVE, "repository": format!("{} id", observed.destination.id.url())});
        observed.begin_run(&pod(
            "Succeeded",
            "borg",
            &json!({"terminated": {"exitCode": 0, "message": report.to_string()}}),
        ));
        observed.end_run("Complete");
        observed.spec.source.as_mut().unwrap().claim_name = Some(source.to_owned());
        observed.source =
            Some(parse(json!({"metadata": {"name": source, "uid": source}, "status": {"phase": "Bound"}})));
        assert_eq!(observed.condition("BackedUp"), expected);
    }
}

#[test]
fn a_dump_that_has_filled_its_node_is_not_repeated() {
    for (cause, is_stopped) in
        [("The node was low on resource: ephemeral-storage.", true), ("The node was low on resource: memory.", false)]
    {
        let mut observed = ready_schedule(&json!({}));
        let dump = json!({"name": "dump", "image": "dumper", "imageID": "", "ready": false, "restartCount": 0});
        observed.begin_run(
            &json!({"phase": "Failed", "reason": "Evicted", "message": cause, "initContainerStatuses": [dump]}),
        );
        observed.settle();
        let advice = observed.newest_job().annotation(stuck::GIVEN_UP);
        assert_eq!(advice.is_some(), is_stopped, "{cause}");
    }
}

#[test]
fn only_a_write_that_is_refused_as_invalid_stalls_the_schedule() {
    let observed = ready_schedule(&json!({}));
    let state = |object: Object, code| {
        let error = kube::Error::Api(Box::new(Status { code, ..Status::default() }));
        let (status, _) = report::status(&observed, &[FailedWrite::new(&Action::CreateChild.create(object), &error)]);
        ["Ready", "Reconciling", "Stalled"].into_iter().find(|kind| status.holds(kind).is_some()).unwrap()
    };
    let states = [500, 504, 429, 403, 422].map(|code| state(Job::default().into(), code));
    assert_eq!(states, ["Reconciling", "Reconciling", "Reconciling", "Reconciling", "Stalled"]);
    assert_eq!(state(observed.cache.clone().unwrap().into(), 403), "Ready");
}

#[test]
fn runs_soon_start_without_a_cache_that_is_not_ready() {
    let mut observed = new_schedule(&json!({}));
    assert_eq!(observed.condition("Ready"), "False CachePending");
    observed.wait(45);
    assert_eq!(observed.condition("Ready"), "True Scheduled");
    let mounts_cache =
        |observed: &Observed| json!(observed.cron_job.as_ref().unwrap().spec).to_string().contains("db-borg-cache");
    assert!(!mounts_cache(&observed) && mounts_cache(&ready_schedule(&json!({}))));
}

#[test]
fn the_latest_report_of_holds_counts_even_after_its_pod_is_gone() {
    let mut observed = ready_schedule(&json!({}));
    let until: Timestamp = "2026-03-31T12:00:00Z".parse().unwrap();
    let report =
        |time: Timestamp, archives: Value| json!({"archive": ARCHIVE, "holds": {"time": time, "archives": archives}});
    observed.run("Complete", &report(observed.now, json!([{"archive": ARCHIVE, "until": until}])));
    assert_eq!(
        [observed.condition("ArchivesHeld"), observed.condition("BackedUp")],
        ["True SourceShrank", "True RunCompleted"]
    );
    observed.run("Complete", &report(observed.now, json!([])));
    observed.settle();
    observed.pods.pop();
    assert_eq!(observed.condition("ArchivesHeld"), "False NoneHeld");
}

#[test]
fn another_namespace_cannot_tell_a_closed_repository_from_none() {
    let mut observed = ready_schedule(&json!({}));
    observed.id.namespace = "shop".to_owned();
    let closed = report::status(&observed, &[]).0;
    observed.destination = RepositoryObjects::empty(RepositoryId::new("home", "photos"));
    assert_eq!(report::status(&observed, &[]).0, closed);
    assert_eq!(closed.holds("Stalled").unwrap().reason, "DestinationNotPermitted");
}

#[test]
fn schedules_can_neither_fill_the_secret_nor_displace_older_ones() {
    let tenants = ["a", "b", "c", "d", "e"].map(|letter| letter.repeat(63));
    let mut repository = running(json!({"storage": "1Gi", "allowedNamespaces": tenants})).objects;
    let key = public_host_key(&new_key().unwrap()).unwrap();
    let mut schedules = Vec::new();
    for (age, namespace) in (1..).zip(tenants.iter().map(String::as_str).chain(["home"])) {
        for number in 0..300 {
            let mut schedule = stored(namespace, &format!("{number:0>52}"), &json!({}));
            schedule.metadata.creation_timestamp = Some(Time(Timestamp::from_second(age).unwrap()));
            schedule.annotate(PUBLIC_KEY, &key);
            schedules.push(schedule);
        }
    }
    let keys = access::keys(&repository, &schedules);
    let count = |namespace: &str| keys.iter().filter(|key| key.schedule.starts_with(namespace)).count();
    assert_eq!(["home", "a", "b", "c", "d"].map(count), [300, 250, 250, 200, 0]);
    repository.id.name = "r".repeat(63);
    let grants: Vec<_> = keys.iter().filter_map(|key| key.grant()).collect();
    assert!(authorized_keys(&repository.id, &grants).len() < 512 << 10);
}

#[test]
fn a_generated_passphrase_is_copied_once_and_only_so_often() {
    let mut observed = ready_schedule(&json!({}));
    observed.destination.claim.as_mut().unwrap().spec.as_mut().unwrap().volume_name = Some("pv".to_owned());
    assert_eq!(observed.settle().passphrase_copy, None);
    for number in 0..12 {
        let secret = observed.passphrase.as_mut().unwrap();
        secret.annotate(PASSPHRASE_ORIGIN, "Generated");
        secret.data = Some([("passphrase".to_owned(), ByteString(format!("{number:048}").into()))].into());
        assert_eq!(observed.settle().passphrase_copy.is_some(), number < 10);
    }
    let copy = PassphraseCopy::of(&observed.passphrase_copies[0]).unwrap();
    assert_eq!([copy.repository_id, copy.namespace_uid, copy.volume], ["id", "n1", "pv"]);

    observed.passphrase_copies.clear();
    observed.operator_namespace = None;
    assert_eq!(observed.settle().passphrase_copy, None);
}

#[test]
fn damage_in_the_repository_shows_in_the_schedule_before_the_next_run() {
    let mut observed = ready_schedule(&json!({}));
    observed.run("Complete", &json!({"archive": ARCHIVE}));
    for (reason, expected) in [("SegmentsDamaged", "False RepositoryDamaged"), ("HistoryLost", "True RunCompleted")] {
        let Some(Lenient::Valid(status)) = &mut observed.destination.resource.as_mut().unwrap().status else {
            panic!()
        };
        let verified = json!({"type": "Verified", "status": "False", "reason": reason, "message": "", "lastTransitionTime": START});
        status.conditions = vec![parse(verified)];
        assert_eq!(observed.condition("BackedUp"), expected);
    }
}

#[test]
fn the_cache_follows_the_size_and_the_class_of_the_source() {
    let cache_for = |capacity: &str, mode: &str, settings: Value| {
        let mut observed = new_schedule(&json!({"source": {"claimName": "data"}, "cache": settings}));
        observed.source = Some(parse(json!({
            "metadata": {"name": "data", "annotations": {"volume.kubernetes.io/storage-provisioner": "csi"}},
            "spec": {"storageClassName": "fast", "accessModes": [mode]},
            "status": {"phase": "Bound", "capacity": {"storage": capacity}},
        })));
        observed.settle();
        let spec = json!(observed.cache.and_then(|cache| cache.spec));
        format!("{} {}", spec["resources"]["requests"]["storage"], spec["storageClassName"]).replace('"', "")
    };
    assert_eq!(cache_for("1023Mi", "ReadWriteOnce", Value::Null), "null null");
    assert_eq!(cache_for("128Mi", "ReadWriteOnce", json!({})), "256Mi fast");
    assert_eq!(cache_for("100Gi", "ReadWriteOnce", Value::Null), "2Gi fast");
    assert_eq!(cache_for("10Ti", "ReadWriteMany", Value::Null), "8Gi null");
    assert_eq!(cache_for("1Gi", "ReadWriteOnce", json!({"storage": "3Gi", "storageClassName": "slow"})), "3Gi slow");
}

#[test]
fn a_run_that_its_cache_keeps_from_starting_is_replaced_once() {
    let message = "0/2 nodes are available: 2 node(s) had volume node affinity conflict.";
    let conflict =
        json!({"phase": "Pending", "conditions": [{"type": "PodScheduled", "status": "False", "message": message}]});
    let mut observed = ready_schedule(&json!({}));
    observed.begin_run(&conflict);
    observed.wait(60);
    observed.settle();
    let blocked = observed.jobs.iter().position(|job| job.annotation(stuck::GIVEN_UP).is_some()).unwrap();
    let failed = json!({"conditions": [{"type": "Failed", "status": "True"}]});
    observed.jobs[blocked].status = Some(parse(failed));
    observed.settle();
    let replacement = json!(observed.newest_job().spec);
    assert!(replacement["suspend"] == false && !replacement.to_string().contains("db-borg-cache"), "{replacement}");
    assert_eq!((observed.runs().count(), observed.schedule.open_request()), (2, None));
}
