use std::time::Duration;

use borg_contract::{
    integrity::{Damage, DamageKind, Integrity},
    version::ReportedCare,
};
use borg_crds::Lenient;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use serde_json::{Value, json};

use super::*;
use crate::testing::{parse, running, settle};

fn report(observed: &Observed) -> RepositoryStatus {
    status(observed, observed.objects.resource.as_ref().unwrap(), &[], true)
}

/// Ready, Reconciling and Stalled as kstatus reads them, and Ready's reason.
fn verdict(observed: &Observed) -> String {
    let status = report(observed);
    let [ready, reconciling, stalled] =
        [condition::READY, condition::RECONCILING, condition::STALLED].map(|kind| status.condition(kind).unwrap());
    format!("{} {} {} {}", ready.status, reconciling.status, stalled.status, ready.reason)
}

fn with_container(container: Value) -> Observed {
    let mut observed = running(json!({"storage": "1Gi"}));
    let mut merged = json!({"name": "server", "image": "i", "imageID": "", "ready": false, "restartCount": 0});
    merged.as_object_mut().unwrap().extend(container.as_object().unwrap().clone());
    observed.pods = vec![parse(json!({"status": {"containerStatuses": [merged]}}))];
    observed
}

#[test]
fn a_server_that_cannot_be_asked_is_ready_with_unknown_figures() {
    let observed = running(json!({"storage": "1Gi"}));
    assert_eq!(verdict(&observed), "True False False Serving");
    assert_eq!(report(&observed).condition(condition::FULL).unwrap().status, "Unknown");
    assert_eq!(report(&observed).used_bytes, None);
}

#[test]
fn time_alone_changes_no_status() {
    let mut observed = running(json!({"storage": "1Gi"}));
    let first = report(&observed);
    observed.objects.resource.as_mut().unwrap().status = Some(Lenient::Valid(first.clone()));
    observed.now += Duration::from_hours(1);
    assert_eq!(report(&observed), first);
}

#[test]
fn a_server_with_other_keys_is_not_yet_ready() {
    let observed = Observed { server: Some(ServerStatus::default()), ..running(json!({"storage": "1Gi"})) };
    assert_eq!(verdict(&observed), "Unknown True False Updating");
    assert_eq!(next_look(&observed), WHILE_SERVER_LAGS);
}

#[test]
fn a_temporary_problem_is_waited_for_and_a_permanent_one_stalls() {
    let waiting = |reason: &str| json!({"waiting": {"reason": reason}});
    let pulling = with_container(json!({"state": waiting("ImagePullBackOff")}));
    assert_eq!(verdict(&pulling), "False True False ImagePullFailed");

    let ended = json!({"terminated": {"exitCode": 1, "message": "log line\nborg-server: the cause\n"}});
    let crashing = with_container(json!({"state": waiting("CrashLoopBackOff"), "lastState": ended, "restartCount": 3}));
    assert_eq!(verdict(&crashing), "False False True ServerFailing");
    assert!(report(&crashing).conditions[0].message.ends_with("borg-server: the cause"));
}

#[test]
fn an_unreachable_server_delays_the_purge_and_says_so() {
    let mut observed = running(json!({"storage": "1Gi", "deletion": {"gracePeriod": "10s"}}));
    observed.objects.resource.as_mut().unwrap().metadata.deletion_timestamp = Some(Time(observed.now));
    settle(&mut observed);
    observed.now += Duration::from_secs(11);
    settle(&mut observed);
    assert_eq!(verdict(&observed), "False False False PurgeDelayed");
    assert_eq!(report(&observed).state, Some(State::Deleted));
}

#[test]
fn staleness_follows_the_last_write_and_stays_out_of_ready() {
    let mut observed = running(json!({"storage": "1Gi", "staleAfter": "36h"}));
    let stale = |observed: &Observed| report(observed).condition(condition::STALE).unwrap().status.clone();
    assert_eq!(stale(&observed), "Unknown");

    observed.server = Some(ServerStatus { last_write: Some(observed.now), ..ServerStatus::default() });
    let fresh_verdict = verdict(&observed);
    observed.now += Duration::from_hours(36) - Duration::from_secs(1);
    assert_eq!(stale(&observed), "False");
    observed.now += Duration::from_secs(1);
    assert_eq!((stale(&observed), verdict(&observed)), ("True".to_owned(), fresh_verdict));
}

#[test]
fn a_running_backup_rewrites_the_usage_only_at_each_hundredth() {
    let mut server = ServerStatus { used_bytes: 5 << 20, ..ServerStatus::default() };
    server.settings.storage_bytes = Some(1 << 30);
    let previous = RepositoryStatus { used_bytes: Some(0), ..RepositoryStatus::default() };
    assert_eq!(steady_usage(&server, &previous), 0);
    server.used_bytes = 11 << 20;
    assert_eq!(steady_usage(&server, &previous), 11 << 20);
}

#[test]
fn damage_stays_while_the_server_is_away_and_out_of_ready() {
    let mut observed = running(json!({"storage": "1Gi"}));
    let mut look = |server: Option<Option<Integrity>>| {
        let care = |integrity| ReportedCare::new(integrity, Default::default(), Default::default());
        let status = |integrity: Option<_>| ServerStatus {
            care: integrity.map(care).unwrap_or_default(),
            ..ServerStatus::default()
        };
        observed.server = server.map(status);
        let status = report(&observed);
        observed.objects.resource.as_mut().unwrap().status = Some(Lenient::Valid(status.clone()));
        let verified = status.condition(condition::VERIFIED).unwrap();
        (format!("{} {}", verified.status, verified.reason), status)
    };
    let found_at = Default::default();
    let damage = vec![Damage { kind: DamageKind::ConfigMissing, finding: String::new(), found_at }];
    assert_eq!(look(Some(None)).0, "Unknown ServerTooOld");
    let (unchecked, intact) = look(Some(Some(Integrity::default())));
    let (found, damaged) = look(Some(Some(Integrity { damage, ..Integrity::default() })));
    assert_eq!([unchecked, found], ["Unknown NotChecked", "False ConfigMissing"]);
    assert_eq!((intact.is_empty(), damaged.is_empty()), (Some(true), Some(false)));
    assert_eq!(intact.condition(condition::READY), damaged.condition(condition::READY));
    assert_eq!(look(None).1.damage(), damaged.damage());
    assert_eq!(
        look(Some(Some(Integrity { checked_at: Some(found_at), ..Integrity::default() }))).0,
        "True CheckPassed"
    );
    assert_eq!(look(None).0, "Unknown ServerNotReached");
}

#[test]
fn discarding_is_advised_only_where_it_makes_room() {
    let advice = |quota_bytes: u64| {
        let mut server = ServerStatus { full: true, set_aside_bytes: 60, quota_bytes, ..ServerStatus::default() };
        server.settings.storage_bytes = Some(128);
        fullness(&Observed { server: Some(server), ..running(json!({"storage": "1Gi"})) }).message
    };
    assert!(advice(89).contains("`kubectl borg rollback photos -n home --discard`"));
    assert!(!advice(128 + 60).contains("--discard"));
}

#[test]
fn an_expansion_that_no_driver_takes_up_is_reported_as_stuck() {
    let resizing_after = |seconds: u64, claim_status: Value| {
        let mut observed = running(json!({"storage": "2Gi"}));
        let mut status = json!({"phase": "Bound", "capacity": {"storage": "1Gi"}});
        status.as_object_mut().unwrap().extend(claim_status.as_object().unwrap().clone());
        observed.objects.claim.as_mut().unwrap().status = Some(parse(status));
        observed.objects.resource.as_mut().unwrap().status = Some(Lenient::Valid(report(&observed)));
        observed.now += Duration::from_secs(seconds);
        report(&observed).condition(condition::RESIZING).unwrap().reason.clone()
    };
    assert_eq!(resizing_after(119, json!({})), "Expanding");
    assert_eq!(resizing_after(120, json!({})), "ExpansionStuck");
    assert_eq!(resizing_after(3600, json!({"conditions": [{"type": "Resizing", "status": "True"}]})), "Expanding");
    let infeasible = json!({"allocatedResourceStatuses": {"storage": "ControllerResizeInfeasible"}});
    assert_eq!(resizing_after(0, infeasible), "ExpansionStuck");
}
