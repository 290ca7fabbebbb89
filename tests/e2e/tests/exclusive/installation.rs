//! The operator or the CRD is taken away, or has fewer rights.

use borg_e2e::{Sandbox, sleep_until};
use jiff::{SignedDuration, Timestamp};
use serde_json::json;

use crate::operator::{DEFINITION, Operator};

#[test]
fn without_an_operator_nothing_is_changed_and_nothing_is_lost() {
    let t = Sandbox::with_data("");
    let operator = Operator::take(&t);
    let tenant = t.account("edit");
    operator.stop();
    for change in
        ["create other --storage 1Gi", "resize photos 1Gi", "remove-key photos me@laptop -y", "delete photos -y"]
    {
        t.plugin(change).env("KUBECONFIG", &tenant).exits(1).notes("the operator is not running");
    }
    t.plugin("doctor photos").exits(3).prints("broken    operator");
    t.plugin("uninstall").ok();
    t.plugin("create other --storage 1Gi").exits(1).notes("the operator is not installed");
    t.plugin("status photos").exits(3).prints("not installed");
    assert_eq!((t.find("borgrepo other"), t.resource()["metadata"]["generation"].take()), (None, json!(1)));

    t.kubectl("delete borgrepo photos --wait=false").ok();
    t.patch("borgrepo photos", &json!({"metadata": {"finalizers": null}}));
    t.expect_data();
    operator.install();
    assert_eq!(t.row()["state"], "Orphaned");
    t.plugin("undelete photos").ok();
    t.expect_data();
}

#[test]
fn a_deleted_definition_takes_no_data_with_it() {
    let (live, held) = (Sandbox::with_data(""), Sandbox::with_data(""));
    let hasty = Sandbox::with_repository("--grace-period 5s");
    let operator = Operator::take(&live);
    held.plugin("delete photos --yes").ok();
    let purge_time = held.purge_time();

    live.kubectl("delete").words(DEFINITION).ok();
    for command in ["create other --storage 1Gi", "list", "undelete photos"] {
        live.plugin(command).exits(1).notes("CRD is not installed in this cluster");
    }
    live.plugin("doctor").exits(3).prints("broken    CRD");
    sleep_until(Timestamp::now() + SignedDuration::from_secs(10));
    assert!(hasty.get("pvc photos")["metadata"]["uid"].is_string(), "a missing CRD is not a missing resource");

    operator.install();
    assert_eq!((live.row()["state"].take(), held.purge_time()), (json!("Deleted"), purge_time));
    for t in [&live, &held] {
        t.plugin("undelete photos").ok();
        t.expect_data();
    }
    hasty.until_gone("pvc photos");
}

#[test]
fn without_rights_on_volumes_it_works_and_says_that_protection_is_off() {
    let t = Sandbox::new();
    let operator = Operator::take(&t);
    t.plugin("install --volume-protection=false").ok();
    t.plugin("install").ok();
    assert!(!t.has("clusterrolebinding borg-operator-volumes"));

    t.plugin("create photos --storage 128Mi --ssh-key .ssh/id_ed25519.pub").ok();
    t.store_data();
    t.plugin("status photos").ok().prints("off; deleting the PVC or the namespace can erase the data");
    let volume = format!("pv {}", t.volume());
    assert_eq!(t.get(&volume)["spec"]["persistentVolumeReclaimPolicy"], "Delete");

    t.kubectl("delete pvc photos --wait=false").ok();
    assert!(t.until("Stalled", "ClaimDeleted").contains("not protected"));
    t.plugin("undelete photos").exits(1).notes("Copy its data now");
    t.expect_data();

    t.plugin("delete photos --yes").ok();
    t.plugin("purge photos --yes").ok();
    t.until_gone(&volume);
    assert!(!operator.log().contains("forbidden"));
}
