//! The operator as a process: metrics, logs, rights, and objects that it cannot read.

use borg_e2e::{Sandbox, eventually};
use serde_json::{Value, json};

use crate::operator::{DEFINITION, Operator};

#[test]
fn it_reports_metrics_logs_json_and_writes_nothing_at_rest() {
    let t = Sandbox::with_repository("");
    let operator = Operator::take(&t);
    operator.stop();
    operator.start();
    let metric = |name: &str| {
        let metrics = operator.fetch("/metrics");
        metrics.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(' ')?.parse::<f64>().ok())
    };
    let version = t.resource()["metadata"]["resourceVersion"].take();
    eventually("it has made a pass", || metric("borg_operator_reconciles_total") > Some(0.0));
    assert!(metric("borg_operator_reconcile_duration_seconds_count") > Some(0.0));
    assert_eq!(metric("borg_operator_reconcile_errors_total{step=\"apply\"}"), Some(0.0));
    assert_eq!(metric("borg_repositories{state=\"Ready\"}"), Some(1.0));
    assert_eq!((operator.fetch("/healthz"), operator.fetch("/readyz")), ("ok\n".into(), "ok\n".into()));
    assert!(!operator.log().lines().any(|line| line.contains(&t.namespace)), "{}", operator.log());
    assert_eq!(t.resource()["metadata"]["resourceVersion"], version);

    let purge = format!("borg_repository_purge_timestamp_seconds{{namespace=\"{}\",name=\"photos\"}}", t.namespace);
    t.plugin("delete photos --yes").ok();
    eventually("the purge time is exported", || metric(&purge) == Some(t.purge_time().as_second() as f64));
    t.plugin("purge photos --yes").ok();
    eventually("the series has vanished", || metric(&purge).is_none());

    let log = t.kubectl("logs -f -n borg-system deployment/borg-operator").spawn();
    log.line_with("DeleteChild");
    operator.stop();
    let lines: Vec<Value> = log.wait().stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert_eq!(lines.last().unwrap()["message"], "stopped");
}

#[test]
fn it_lists_and_watches_only_what_bears_its_label() {
    let t = Sandbox::new();
    let local = t.run("borg-operator --listen 127.0.0.1:0 --server-image unused --log-level debug");
    let operator = Operator::take(&t);
    operator.stop();
    let local = local.spawn();
    local.line_with("watching");
    local.signal("TERM");
    let log = local.wait().exited(0).stdout;
    let requests =
        log.lines().filter_map(|line| Some(serde_json::from_str::<Value>(line).ok()?["url"].as_str()?.to_owned()));
    let of_secrets: Vec<String> = requests.filter(|url| url.contains("/secrets?")).collect();
    assert!(
        !of_secrets.is_empty() && of_secrets.iter().all(|url| url.contains("labelSelector=borg.kopf.dev")),
        "{of_secrets:?}"
    );

    let may = |action: &str| {
        t.kubectl("auth can-i --as system:serviceaccount:borg-system:borg-operator").words(action).succeeds()
    };
    assert!(may("patch persistentvolumes"));
    for action in [
        "delete persistentvolumes",
        "create pods",
        "create pods --subresource=exec",
        "delete namespaces",
        "create borgrepo",
    ] {
        assert!(!may(action), "{action}");
    }
}

#[test]
fn a_malformed_object_stops_no_other() {
    let (broken, valid) = (Sandbox::new(), Sandbox::new());
    let operator = Operator::take(&broken);
    let lax = json!([{"op": "replace", "path": "/spec/versions/0/schema/openAPIV3Schema/properties/spec",
        "value": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}}]);
    broken.kubectl("patch --type=json").words(DEFINITION).arg("-p").arg(lax.to_string()).ok();
    let manifest = broken.manifest(&json!({"authorizedKeys": "not a list"})).to_string();
    eventually("the lax schema is served", || broken.kubectl("create -f -").input(&manifest).succeeds());
    operator.stop();
    operator.start();

    assert!(broken.until("Stalled", "InvalidSpec").contains("expected a sequence"));
    valid.plugin("create photos --storage 128Mi").ok();
    assert_eq!(broken.row()["state"], "Stalled");
    broken.kubectl("delete borgrepo photos").ok();
}
