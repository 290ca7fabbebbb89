//! The operator stops and starts.

use borg_e2e::{Fault, Proxy, Sandbox, eventually, sleep_until};
use jiff::{SignedDuration, Timestamp};
use serde_json::json;

use crate::operator::Operator;

#[test]
fn a_running_backup_survives_every_change_and_an_operator_restart() {
    let t = Sandbox::with_data("");
    let operator = Operator::take(&t);
    t.new_key("colleague", "colleague");
    let server = t.server_identity();
    let mut backup = t.begin_backup(&[], "long");
    for change in ["add-key photos colleague.pub", "resize photos 256Mi", "delete photos --yes", "undelete photos"] {
        t.plugin(change).ok();
        backup.feed(9 << 20);
    }
    operator.stop();
    backup.feed(9 << 20);
    operator.start();
    t.plugin("remove-key photos colleague").ok();

    let (output, bytes) = backup.finish();
    output.exited(0);
    t.expect_archive("long", &bytes);
    assert_eq!(t.server_identity(), server);
}

#[test]
fn a_deadline_holds_across_a_restart_and_an_overdue_one_is_put_off() {
    let (distant, near) = (Sandbox::with_repository(""), Sandbox::with_data("--grace-period 15s"));
    let operator = Operator::take(&distant);
    distant.plugin("delete photos --yes").ok();
    near.plugin("delete photos --yes").ok();
    operator.stop();
    let (distant_time, near_time) = (distant.purge_time(), near.purge_time());
    sleep_until(near_time + SignedDuration::from_secs(1));
    near.expect_data();

    let restarted = Timestamp::now();
    operator.start();
    eventually("the claim is gone", || {
        let is_gone = !near.has("pvc photos");
        assert!(!is_gone || Timestamp::now() >= restarted + SignedDuration::from_secs(15), "it was not put off");
        is_gone
    });
    assert_eq!(operator.log().matches("Postpone").count(), 1);
    assert_eq!(distant.purge_time(), distant_time);
}

#[test]
fn backups_go_on_without_the_operator_and_a_single_run_is_never_repeated() {
    let (nightly, once) = (Sandbox::with_repository(""), Sandbox::with_repository(""));
    let operator = Operator::take(&once);
    once.apply(&once.schedule_manifest(&json!({})));
    nightly.apply(&nightly.schedule_manifest(&json!({"schedule": "* * * * *"})));
    nightly.until_schedule("Scheduled");
    assert_eq!(once.until_run_ends(0)["phase"], "Completed");

    operator.stop();
    let stopped = Timestamp::now();
    once.kubectl("delete jobs --all").ok();
    let time = |value: &serde_json::Value| value.as_str().map(|time| time.parse::<Timestamp>().unwrap());
    eventually("the CronJob has run", || {
        time(&nightly.get("cronjob db")["status"]["lastSuccessfulTime"]) > Some(stopped)
    });
    operator.start();
    eventually("the run is reported", || {
        time(&nightly.get("borgschedule db")["status"]["lastSuccess"]) > Some(stopped)
    });
    assert!(nightly.runs()[0]["scheduledTime"].as_str().unwrap().ends_with(":00Z"));

    once.patch("borgschedule db", &json!({"spec": {"keep": 5}}));
    once.until_schedule("RanOnce");
    assert_eq!((once.kubectl("get jobs,cronjobs -o name").ok().stdout, once.runs().len()), (String::new(), 1));
    assert_eq!(once.archives().len(), 1);
}

#[test]
fn killed_after_every_single_write_the_operator_still_converges() {
    let t = Sandbox::with_data("");
    let operator = Operator::take(&t);
    let (proxy, image, volume) = (Proxy::reading(&t), t.server_image(), t.volume());
    operator.stop();
    // Each operator process makes one write, fails at the next, and is killed.
    let lives_until = |is_done: &dyn Fn() -> bool| {
        let mut lives = 0;
        while !is_done() {
            proxy.set(Fault::WritesLeft(1));
            let local = t.run(&format!("borg-operator --listen 127.0.0.1:0 --server-image {image}"));
            let _life = local.env("KUBECONFIG", &proxy.kubeconfig).spawn();
            eventually("a write has failed", || proxy.writes_cut() > 0 || is_done());
            lives += 1;
            assert!(lives < 100, "it does not converge");
        }
        lives
    };
    let state = || t.awaited("borgrepo photos")["status"]["state"].take();

    t.kubectl("delete borgrepo photos --wait=false").ok();
    assert!(lives_until(&|| state() == "Deleted") >= 3);
    t.expect_data();

    t.plugin("undelete photos --wait=false").ok();
    assert!(lives_until(&|| state() == "Ready") >= 3);
    assert_eq!(t.row()["purgeAt"], json!(null));
    t.expect_data();

    t.plugin("delete photos --yes --wait=false").ok();
    t.plugin("purge photos --yes --wait=false").ok();
    assert!(lives_until(&|| !t.has("borgrepo photos")) >= 5);
    t.until_gone(&format!("pvc/photos secret/photos service/photos deployment/photos pv/{volume}"));
}
