//! Every series that has been released is still served, with its type and its labels.

use std::time::Duration;

use borg_cluster::{
    deletion::records::{Deletion, Record},
    plan::RepositoryObjects,
};
use serde_json::json;

use crate::{
    runtime::metrics::Metrics,
    testing::{parse, running},
};

const RELEASED: &str = include_str!("../../../../tests/released/metrics.txt");
const TIME: &str = "2026-01-01T03:00:00Z";

/// A scrape in which every value is known, because an unknown value has no series.
fn scrape() -> String {
    let condition =
        |kind| json!({"type": kind, "status": "True", "reason": "", "message": "", "lastTransitionTime": TIME});
    let mut live = running(json!({"storage": "1Gi"})).objects;
    live.resource.as_mut().unwrap().status =
        Some(parse(json!({"conditions": (["Stale", "UndoWindow", "Offsite"].map(condition))})));
    let mut deleted = RepositoryObjects { resource: None, ..live.clone() };
    parse::<Deletion>(json!({"state": "scheduled", "resourceUid": "r1", "deletedAt": TIME, "purgeAt": TIME}))
        .write(deleted.claim.as_mut().unwrap());
    let run = json!({"phase": "Completed", "startTime": TIME, "finishTime": TIME, "originalBytes": 1});
    let status = json!({"conditions": (["Ready", "BackedUp", "Restorable"].map(condition)), "currentBackups": [run],
        "lastSuccess": TIME, "nextRun": TIME, "lastDrill": {"finishTime": TIME}});
    let spec = json!({"destination": {"name": "main"}, "passphraseSecretRef": {"name": "p"}, "schedule": "@daily"});
    let schedule = parse(json!({"metadata": {"name": "db", "namespace": "home"}, "spec": spec, "status": status}));

    let metrics = Metrics::default();
    metrics.record_reconcile(Duration::from_secs(1), None);
    let servers = crate::context::Servers::default();
    let server = json!({"lastWrite": TIME, "integrity": {"checkedAt": TIME}, "safeguards": {"verifyDue": TIME},
        "offsite": {"settings": {}, "report": {"newest": {"time": TIME}}}});
    servers.record(&live.id, Some(&parse(server)));
    super::render(&metrics, &servers, &[live, deleted], &[schedule], [("home".to_owned(), "data".to_owned())].into())
        .unwrap()
}

/// Each sample as its name, its type and the names of its labels.
fn samples(scrape: &str) -> Vec<Vec<&str>> {
    let (mut samples, mut kind) = (Vec::new(), "");
    for line in scrape.lines() {
        if line.starts_with("# TYPE ") {
            kind = line.rsplit(' ').next().unwrap();
        } else if !line.starts_with('#') {
            let mut parts = line.split(['{', ',', ' ']);
            let name = parts.next().unwrap();
            samples
                .push([name, kind].into_iter().chain(parts.filter_map(|part| Some(part.split_once('=')?.0))).collect());
        }
    }
    samples
}

#[test]
fn every_released_series_is_still_served() {
    let scrape = scrape();
    let samples = samples(&scrape);
    let is_served = |line: &str| samples.iter().any(|sample| line.split(' ').all(|word| sample.contains(&word)));
    let missing: Vec<&str> = RELEASED.lines().filter(|line| !line.starts_with('#') && !is_served(line)).collect();
    assert!(missing.is_empty(), "users' dashboards and alerts rely on these, and they are gone: {missing:#?}");
}
