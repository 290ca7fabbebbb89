//! Deleting a BorgBackupRepository: the grace period, the purge, and how to undo a deletion.

use borg_e2e::{Fault, Proxy, Sandbox, eventually, setting, sleep_until};
use jiff::{SignedDuration, Timestamp};
use serde_json::json;

const EVERYTHING: &str = "borgrepo/photos pvc/photos secret/photos service/photos deployment/photos";

#[test]
fn after_kubectl_delete_in_any_cascade_mode_the_data_can_be_fetched_and_undeleted() {
    let t = Sandbox::with_data("");
    t.kubectl("label borgrepo photos team=storage").ok();
    let (host_key, server) = (t.host_key(), t.server_identity());
    for mode in ["background", "foreground", "orphan"] {
        t.kubectl(&format!("delete borgrepo photos --wait=false --cascade={mode}")).ok();
        let purge_time = t.purge_time();
        assert!((purge_time.duration_since(Timestamp::now()).as_hours() - 30 * 24).abs() <= 1);
        eventually("the garbage collector has finished", || {
            t.resource()["metadata"]["finalizers"] == json!(["borg.kopf.dev/grace-period"])
        });
        eventually("the server knows", || {
            t.server()["settings"]["notice"].as_str().is_some_and(|n| n.contains("purged"))
        });
        t.expect_data().notes(&format!("will be purged at {purge_time}"));
        t.kubectl("get borgrepo").ok().prints("Deleted").prints(&purge_time.to_string());

        t.plugin("undelete photos").ok();
        assert!(t.row()["purgeAt"].is_null());
    }
    t.expect_data().never_shows("purged");
    t.plugin("undelete photos").ok().prints("is not deleted");
    assert_eq!(t.resource()["metadata"]["labels"], json!({"team": "storage"}));
    assert_eq!((t.host_key(), t.server_identity()), (host_key, server));
}

#[test]
fn everything_is_gone_after_the_grace_period_and_not_before() {
    for policy in ["Hold", "Remove"] {
        let t = Sandbox::new();
        t.apply(&t.manifest(&json!({"deletion": {"gracePeriod": "15s", "resource": policy}})));
        t.until_ready();
        let data = format!("pvc/photos secret/photos service/photos deployment/photos pv/{}", t.volume());
        let earliest = Timestamp::now() + SignedDuration::from_secs(15);
        t.kubectl("delete borgrepo photos --wait=false").ok();
        eventually("the children and the volume are gone", || {
            let deleting = "-o jsonpath={range.items[*]}[{.metadata.deletionTimestamp}]{end}";
            let left = t.kubectl("get --ignore-not-found").words(&data).words(deleting).ok().stdout;
            assert!(left == "[]".repeat(5) || Timestamp::now() >= earliest, "too early: {left}");
            left.is_empty()
        });
        t.until_gone(EVERYTHING);
        assert!(t.find_row().is_none());
    }
}

#[test]
fn a_repository_in_use_outlives_its_deadline_and_a_backup_restarts_the_period() {
    let t = Sandbox::with_data("--grace-period 2s");
    let backup = t.begin_backup(&[], "late");
    t.plugin("delete photos --yes").ok();
    assert!(t.until("Ready", "PurgeDelayed").contains("a client is connected"));

    // A longer grace period counts from the deletion, until a write restarts it.
    t.patch("borgrepo photos", &json!({"spec": {"deletion": {"gracePeriod": "1h"}}}));
    t.until("Ready", "Deleted");
    let first_time = t.purge_time();
    let (output, bytes) = backup.finish();
    output.exited(0);
    t.kubectl("annotate borgrepo photos look=again").ok();
    eventually("the write has moved the purge", || t.purge_time() > first_time);
    let last_write: Timestamp = t.server()["lastWrite"].as_str().unwrap().parse().unwrap();
    assert_eq!(t.purge_time(), last_write + SignedDuration::from_hours(1));
    t.expect_archive("late", &bytes);
}

#[test]
fn under_hold_applying_the_manifest_edits_only_the_doomed_object() {
    let t = Sandbox::with_data("");
    let colleague = t.new_key("colleague", "colleague");
    t.plugin("delete photos --yes").ok();
    let purge_time = t.purge_time();
    t.plugin("delete photos --yes").ok().prints(&purge_time.to_string());
    t.plugin("create photos --storage 128Mi").exits(1).notes("kubectl borg undelete photos");

    t.apply(&t.manifest(&json!({"authorizedKeys": [t.own_key(), colleague], "deletion": {"gracePeriod": "1s"}})));
    assert!(t.until("Ready", "Deleted").contains("Applying its manifest again does not bring it back"));
    assert_eq!(t.purge_time(), purge_time, "a deadline never moves closer");

    t.plugin("remove-key photos colleague").ok();
    t.plugin("undelete photos").ok();
    t.plugin("keys photos").ok().never_shows("colleague");
    t.expect_data();
}

#[test]
fn under_remove_the_resource_goes_and_keys_can_still_be_revoked() {
    let t = Sandbox::new();
    let colleague = t.new_key("colleague", "colleague");
    t.apply(&t.manifest(&json!({"authorizedKeys": [t.own_key(), colleague], "deletion": {"resource": "Remove"}})));
    t.store_data();
    t.kubectl("delete borgrepo photos").ok();
    assert_eq!(t.row()["state"], "Deleted");
    t.plugin("status photos").exits(3).prints("kubectl borg undelete photos");

    t.expect_revocation("colleague", "colleague");
    t.expect_data().notes("will be purged at");
    t.plugin("undelete photos").ok();
    t.plugin("keys photos").ok().prints("me@laptop").never_shows("colleague");
}

#[test]
fn kept_data_is_orphaned_until_it_is_undeleted_or_purged() {
    let t = Sandbox::with_data("--grace-period 1s");
    t.plugin("delete photos --keep-data --yes").ok().prints("kept until");
    t.until_gone("borgrepo photos");
    assert_eq!((&t.row()["state"], &t.row()["purgeAt"]), (&json!("Orphaned"), &json!(null)));
    t.expect_data();
    t.plugin("undelete photos").ok();

    t.patch("borgrepo photos", &json!({"spec": {"deletion": {"gracePeriod": "Never"}}}));
    t.kubectl("delete borgrepo photos").ok();
    assert_eq!(t.row()["state"], "Orphaned");
    t.expect_data();
    let volume = t.volume();
    t.plugin("purge photos").exits(1).notes("--yes");
    t.plugin("purge photos --yes").ok();
    t.until_gone(&format!("{EVERYTHING} pv/{volume}"));
}

#[test]
fn a_paused_repository_is_not_purged() {
    let t = Sandbox::with_data("");
    t.kubectl("annotate pvc photos borg.kopf.dev/paused=true").ok();
    t.patch("borgrepo photos", &json!({"spec": {"deletion": {"gracePeriod": "1s"}}}));
    t.kubectl("delete borgrepo photos --wait=false").ok();
    t.until("Stalled", "Paused");
    sleep_until(Timestamp::now() + SignedDuration::from_secs(5));
    t.plugin("purge photos --yes").exits(1).notes("paused");
    t.expect_data();

    t.kubectl("annotate pvc photos borg.kopf.dev/paused-").ok();
    t.until_gone(EVERYTHING);
}

#[test]
fn a_volume_whose_class_retains_is_handed_back_as_it_was() {
    let t = Sandbox::with_repository(&format!("--storage-class {}", setting("BORG_E2E_RETAIN_CLASS")));
    let volume = format!("pv {}", t.volume());
    t.plugin("delete photos --yes").ok();
    t.plugin("purge photos --yes").ok().prints("its original reclaim policy is Retain");
    let left = t.get(&volume);
    assert_eq!(left["spec"]["persistentVolumeReclaimPolicy"], "Retain");
    assert!(!left["metadata"].to_string().contains("\"borg.kopf.dev/"), "{left}");
    t.patch(&volume, &json!({"spec": {"persistentVolumeReclaimPolicy": "Delete"}}));
}

#[test]
fn the_plugin_can_be_cut_off_before_any_write_and_run_again() {
    let t = Sandbox::with_data("");
    let proxy = Proxy::reading(&t);
    let stepwise = |command: &str| {
        for (cuts, writes) in [0].into_iter().chain([1; 10]).enumerate() {
            proxy.set(Fault::WritesLeft(writes));
            let output = t.plugin(command).env("KUBECONFIG", &proxy.kubeconfig).output();
            if proxy.writes_cut() == 0 {
                output.exited(0);
                return cuts;
            }
            output.exited(1);
            assert!(t.get("pvc photos")["metadata"]["deletionTimestamp"].is_null());
        }
        panic!("{command} does not converge");
    };
    assert!(stepwise("delete photos --yes --wait=false") >= 1);
    t.purge_time();
    assert!(stepwise("undelete photos --wait=false") >= 3, "it cancels, drops the finalizer and creates");
    t.until_ready();
    assert!(stepwise("delete photos --keep-data --yes --wait=false") >= 2);
    t.until_listed_as("Orphaned");
    t.expect_data();
    assert!(stepwise("purge photos --yes --wait=false") >= 1);
    t.until_gone(EVERYTHING);
}
