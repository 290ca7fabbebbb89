//! Staleness, the alert rules and the dashboard.

use borg_e2e::{S3, SECRET_KEY, Sandbox, condition, eventually, never_soon, project_file};
use serde_json::{Value, json};

fn write_rules(t: &Sandbox) -> Value {
    let manifests = project_file("deploy/monitoring.yaml");
    let rules = serde_saphyr::from_str::<Value>(manifests.split("\n---\n").last().unwrap()).unwrap()["spec"].take();
    t.write("rules.yaml", rules.to_string());
    rules
}

#[test]
fn a_quiet_repository_goes_stale_and_stays_ready() {
    let t = Sandbox::with_repository("--stale-after 1s");
    t.until("Stale", "NeverWritten");
    t.store_data();
    let last_write = t.server()["lastWrite"].as_str().unwrap().to_owned();
    eventually("the write is reported", || t.row()["lastWrite"] == last_write);
    assert!(t.until("Stale", "NoRecentWrite").contains(&last_write));
    assert_eq!(condition(&t.resource(), "Ready")["status"], "True");
    let used = t.resource()["status"]["used"].as_str().unwrap().to_owned();
    assert!(used.ends_with("Ki (0%)"), "{used}");
    t.kubectl("get borgrepo").ok().prints("LAST-WRITE").prints(&used);
    t.plugin("list").ok().prints(&used).prints("ago (stale)");
    t.plugin("status photos").exits(3).prints(&used).prints("No client has written to the repository since");

    t.borg("compact").ok();
    t.borg("check").ok();
    assert_eq!(t.server()["lastWrite"], last_write);
    t.patch("borgrepo photos", &json!({"spec": {"staleAfter": "1h"}}));
    t.until("Stale", "Fresh");
    t.plugin("status photos").ok();
}

#[test]
fn each_alert_fires_when_it_should_and_not_otherwise() {
    let t = Sandbox::new();
    let cases = project_file("tests/e2e/alerts.yaml");
    for rule in write_rules(&t)["groups"][0]["rules"].as_array().unwrap() {
        assert!(cases.contains(rule["alert"].as_str().unwrap()), "{rule} has no test");
    }
    t.write("alerts.yaml", cases);
    t.run("promtool test rules alerts.yaml").ok();
}

#[test]
fn a_real_prometheus_answers_every_query_of_the_dashboard() {
    let (s3, t) = (S3::minio(), Sandbox::new());
    t.store_credentials(SECRET_KEY);
    let offsite = json!({"url": "s3://plain/photos", "endpoint": s3.endpoint, "credentialsSecretRef": {"name": "s3"}});
    t.apply(&t.manifest(&json!({"deletion": {"resource": "Remove"}, "offsite": offsite, "undoWindow": "7d"})));
    t.store_data();
    t.apply(&t.schedule_manifest(&json!({"schedule": never_soon()})));
    t.plugin("schedule run db").ok();
    t.plugin("schedule drill db").ok();
    t.create_claim("data", "32Mi", None);
    t.plugin("check photos").ok();
    let forward = t.kubectl("port-forward --address 127.0.0.1 -n borg-system service/borg-operator :8080").spawn();
    let target = forward.line_with("Forwarding from").split(' ').nth(2).unwrap().to_owned();
    let scrape = json!({"job_name": "borg-operator", "honor_labels": true, "static_configs": [{"targets": [target]}]});
    let global = json!({"scrape_interval": "2s", "evaluation_interval": "2s"});
    t.write(
        "prometheus.yaml",
        json!({"global": global, "rule_files": ["rules.yaml"], "scrape_configs": [scrape]}).to_string(),
    );
    let rules = write_rules(&t);
    let prometheus = t
        .run("prometheus --config.file prometheus.yaml --storage.tsdb.path tsdb --web.listen-address 127.0.0.1:0")
        .spawn();
    let address = prometheus.note_with("Listening on").rsplit("address=").next().unwrap().to_owned();
    let answers = |query: &str| {
        let query = query.replace("$namespace", &t.namespace).replace("$__rate_interval", "1m");
        let curl = t.run(&format!("curl -s --noproxy * http://{address}/api/v1/query --data-urlencode"));
        let reply: Value = serde_json::from_str(&curl.arg(format!("query={query}")).ok().stdout).unwrap_or_default();
        assert_ne!(reply["status"], "error", "{query}: {reply}");
        reply["data"]["result"].as_array().is_some_and(|series| !series.is_empty())
    };

    let dashboard: Value = serde_json::from_str(&project_file("deploy/dashboard.json")).unwrap();
    let targets = dashboard["panels"].as_array().unwrap().iter().flat_map(|panel| panel["targets"].as_array().unwrap());
    let mut queries: Vec<String> = targets.map(|target| target["expr"].as_str().unwrap().to_owned()).collect();
    // The rules' own tests use made-up series, so this checks that each metric really exists.
    let expressions = rules["groups"][0]["rules"].as_array().unwrap().iter().map(|rule| rule["expr"].as_str().unwrap());
    let words = expressions.flat_map(|expression| expression.split(|c: char| !c.is_alphabetic() && c != '_'));
    queries
        .extend(words.filter(|word| word.starts_with("borg_")).map(|name| format!("{name}{{namespace='$namespace'}}")));
    let (of_deleted, of_live): (Vec<_>, Vec<_>) =
        queries.iter().partition(|q| q.contains("purge_") || q.contains("deletion_"));
    of_live.iter().for_each(|query| eventually(query, || answers(query)));

    t.kubectl("delete borgrepo photos").ok();
    of_deleted.iter().for_each(|query| eventually(query, || answers(query)));
    let alert = "ALERTS{alertname='BorgRepositoryWrittenWhileDeleted', namespace='$namespace'}";
    assert!(!answers(alert));
    t.back_up("late", b"late").ok();
    t.kubectl("annotate pvc photos look=again").ok();
    eventually("the write to a deleted repository is noticed", || answers(alert));

    t.plugin("purge photos --yes").ok();
    t.plugin("schedule delete db").ok();
    t.kubectl("delete pvc data").ok();
    eventually("its series have vanished", || !answers("{__name__=~'borg_.*', namespace='$namespace'}"));
}
