//! Pings to a monitoring service, and the dump's ServiceAccount.

use borg_e2e::{Sandbox, eventually, never_soon};
use serde_json::json;

#[test]
fn a_run_pings_at_its_start_and_its_end_and_does_not_depend_on_it() {
    let t = Sandbox::with_repository("");
    let serve = "mkdir -p /tmp/w/s3cr3t; cd /tmp/w; touch s3cr3t/start s3cr3t/fail; exec python3 -um http.server 8000";
    let mut pod = t.pod_spec(1000, &json!({"emptyDir": {}}), serve);
    pod["containers"][0]["readinessProbe"] = json!({"tcpSocket": {"port": 8000}, "periodSeconds": 1});
    t.apply(&json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "mock", "labels": {"app": "mock"}}, "spec": pod}));
    t.kubectl("expose pod mock --port 8000").ok();
    t.kubectl("create serviceaccount dumper").ok();
    t.until_pod_is_ready("mock");
    let script = "cd /var/run/secrets/kubernetes.io/serviceaccount; test -s token -a -s ca.crt; cp namespace /dump";
    let dump = json!({"image": t.server_image(), "command": ["sh", "-ec", script]});
    t.apply(&t.schedule_manifest(&json!({"source": {"dump": dump}, "schedule": never_soon(), "retries": 0})));
    let missing = t.plugin("schedule set db --ping-secret db-ping").exits(1).stderr;
    t.write("FILE", "http://mock:8000/s3cr3t/\n");
    t.advised(&missing, "create secret").ok();
    t.kubectl("create secret generic each --from-literal=url=http://mock:8000/s3cr3t/{claim}").ok();
    t.plugin("schedule set db --ping-secret each").exits(1).notes("is not a PVC").never_shows("s3cr3t");
    t.plugin("schedule set db --ping-secret db-ping").ok();
    let expect_pings = |expected: &[&str]| {
        let pings = || {
            let log = t.kubectl("logs mock").ok().stdout;
            log.split("GET /s3cr3t/").skip(1).map(|rest| rest.split(' ').next().unwrap().to_owned()).collect::<Vec<_>>()
        };
        eventually("the pings have arrived", || pings().len() >= expected.len());
        assert_eq!(pings(), expected);
    };

    // Without the account there is no token, so the dump fails, and borg never starts.
    t.plugin("schedule run db").exits(1).never_shows("s3cr3t");
    expect_pings(&["start", "fail"]);
    t.plugin("schedule set db --service-account dumper").ok();
    let job = t.plugin("schedule run db").json()["job"].take();
    expect_pings(&["start", "fail", "start", ""]);
    let pod = t.list(&format!("pods -l job-name={}", job.as_str().unwrap()))["items"][0]["spec"].take();
    assert!(!json!([pod["containers"], pod["initContainers"][0]]).to_string().contains("serviceaccount"), "{pod}");

    t.patch("secret db-ping", &json!({"stringData": {"url": "https://mock:8000/s3cr3t/\r\n"}}));
    t.plugin("schedule run db").ok().prints("Completed").never_shows("s3cr3t");
    t.plugin("schedule logs db").ok().prints("The success ping failed: the TLS handshake").never_shows("s3cr3t");
    t.kubectl("delete secret db-ping").ok();
    t.run_schedule();
    t.plugin("schedule logs db").ok().prints("has no URL");
    t.kubectl("get borgschedule,cronjob,jobs,events -o yaml").ok().never_shows("s3cr3t");
}
