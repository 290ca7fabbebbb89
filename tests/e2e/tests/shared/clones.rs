//! Backing up a clone of a PVC, and cancelling a run.

use borg_e2e::{Sandbox, claim_manifest, eventually, setting};
use serde_json::json;

fn clones(t: &Sandbox) -> usize {
    t.kubectl("get pvc -o name").ok().stdout.matches("-borg-source").count()
}

#[test]
fn postgresql_under_load_on_an_exclusive_pvc_is_restored_consistent() {
    let t = Sandbox::new();
    t.plugin("create photos --storage 256Mi").ok();
    let mut claim = claim_manifest("data", "1Gi", None);
    claim["spec"]["accessModes"] = json!(["ReadWriteOncePod"]);
    t.apply(&claim);
    // Each transaction adds the same amount to an account and to a branch.
    let serve = "export PGHOST=/tmp PGDATABASE=postgres; pg_ctl -s -w -t 300 -D db -l /tmp/log -o '-k /tmp' start";
    let load = "pgbench -qi 2>/dev/null; pgbench -n -R 30 -T 9999 & until [ $(psql -tAc 'select count(*) from pgbench_history') -gt 20 ]; do sleep 1; done";
    let database = |name: &str, script: &str| {
        let mut pod = t.user_manifest(name, 1000, script);
        pod["spec"]["containers"][0]["image"] = json!(setting("BORG_E2E_DATABASE_IMAGE"));
        pod["spec"]["securityContext"]["fsGroupChangePolicy"] = json!("OnRootMismatch");
        t.apply(&pod);
        t.until_pod_is_ready(name);
    };
    database("data", &format!("echo old > note; initdb -N -A trust -D db >/dev/null; {serve}; {load}"));
    let refusal = t.create_schedule("--to photos").exits(1).notes("ReadWriteOncePod").stderr;
    t.advised(&refusal, "--method clone").ok();
    t.run_schedule();

    // Neither the size nor the modification time shows this change.
    t.in_pod_named("data", "touch -r note /tmp/time; echo new > note; touch -r /tmp/time note").ok();
    t.plugin("schedule run db").ok().never_shows("cache");
    t.kubectl("delete pod data").ok();
    t.plugin("restore db").ok();
    database("db-restored", &format!("rm db/postmaster.pid; chmod 700 db; {serve}"));
    let balanced = "select (select sum(abalance) from pgbench_accounts) = sum(delta) and \
        (select sum(bbalance) from pgbench_branches) = sum(delta) and count(*) > 20 from pgbench_history";
    let query = format!("cat note; grep -c 'automatic recovery' /tmp/log; psql -h /tmp postgres -tAc '{balanced}'");
    assert_eq!(t.in_pod_named("db-restored", &query).ok().stdout, "new\n1\nt\n");
    eventually("no clone is left", || clones(&t) == 0);
}

#[test]
fn no_clone_outlasts_a_failed_or_cancelled_run_or_its_schedule_and_an_empty_clone_is_no_backup() {
    let t = Sandbox::with_data("");
    t.create_claim("data", "64Mi", Some(&setting("BORG_E2E_UNSIZED_CLASS")));
    t.in_pod(1234, &json!({"persistentVolumeClaim": {"claimName": "data"}}), "echo precious > /mnt/file");
    t.schedule_data("--method clone --run-as 1234");
    t.plugin("schedule run db").exits(1).notes("cannot clone").notes("--method live");
    assert_eq!(t.archives(), ["first"]);

    t.create_claim("cloneable", "64Mi", None);
    t.in_pod(1234, &json!({"persistentVolumeClaim": {"claimName": "cloneable"}}), "echo precious > /mnt/file");
    t.plugin("schedule set db --claim cloneable --run-as 1234").ok();
    let lock = t.borg("with-lock :: sh -c").arg("echo locked; exec sleep 999").spawn();
    lock.line_with("locked");
    let start_run = || {
        t.plugin("schedule run db --wait=false").ok();
        let running = "get pods -l borg.kopf.dev/schedule=db --field-selector status.phase=Running -o name";
        eventually("the run has its clone", || !t.kubectl(running).ok().stdout.is_empty());
        assert!(clones(&t) > 0);
    };
    start_run();
    let queued = t.plugin("schedule run db").spawn();
    queued.note_with("of an earlier run is still running");
    t.plugin("schedule cancel db").ok().prints("Cancelled");
    queued.wait().exited(1).notes("cancelled before it started");
    assert!(t.until_run_ends(1)["message"].as_str().unwrap().contains("was cancelled"));
    eventually("no clone is left", || clones(&t) == 0);
    t.plugin("schedule cancel db").ok().prints("No backup of db is running");

    start_run();
    t.plugin("schedule delete db").ok();
    eventually("no clone is left", || clones(&t) == 0);
    lock.signal("TERM");
}
