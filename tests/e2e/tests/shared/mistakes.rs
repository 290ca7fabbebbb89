//! Deleting a BorgBackupRepository's namespace, PVC or finalizer.

use borg_e2e::{Sandbox, eventually};
use serde_json::{Value, json};

fn delete_namespace(t: &Sandbox) {
    t.kubectl("delete namespace").arg(&t.namespace).ok();
}

fn delete_claim(t: &Sandbox) {
    t.kubectl("delete pvc photos --wait=false").ok();
    t.kubectl("delete pod -l borg.kopf.dev/repository=photos").ok();
    t.until_gone("pvc photos");
}

fn managed(t: &Sandbox) -> Value {
    let mut manifest = t.manifest(&json!({}));
    manifest["metadata"]["labels"] = json!({"app.kubernetes.io/instance": "backups", "team": "storage"});
    manifest["metadata"]["annotations"] = json!({"argocd.argoproj.io/tracking-id": "backups:kopf.dev/photos"});
    manifest
}

#[test]
fn a_deleted_namespace_comes_back_with_its_data() {
    let t = Sandbox::with_data("");
    let volume = t.volume();
    delete_namespace(&t);
    assert!(t.purge_time().duration_since(jiff::Timestamp::now()).as_hours() > 29 * 24);
    t.plugin("list -A").ok().prints(&t.namespace);

    let undelete = t.plugin("undelete photos -n").arg(&t.namespace).ok();
    undelete.notes("image: ").notes("me@laptop").notes("host key is new");
    t.expect_data();
    assert_eq!(t.volume(), volume);
    assert!(t.row()["purgeAt"].is_null());
}

#[test]
fn the_volume_of_a_deleted_namespace_is_erased_at_the_deadline() {
    let t = Sandbox::with_repository("--grace-period 5s");
    let volume = t.volume();
    delete_namespace(&t);
    t.until_gone(&format!("pv {volume}"));
    assert!(t.find_row().is_none());
}

#[test]
fn a_new_namespace_of_the_same_name_gets_neither_an_empty_repository_nor_the_old_one() {
    let t = Sandbox::with_data("");
    let volume = format!("pv {}", t.volume());
    let record = || t.get(&volume)["metadata"]["annotations"]["borg.kopf.dev/deletion"].to_string();
    delete_namespace(&t);
    t.create_namespace();
    let tenant = t.account("edit");

    // No manifest in the recreated namespace can bind the PV or bring its purge forward.
    let mut forged = t.manifest(&json!({"deletion": {"gracePeriod": "1s"}}));
    forged["metadata"]["annotations"] =
        json!({"borg.kopf.dev/provisioned": volume[3..], "borg.kopf.dev/rebind": volume[3..]});
    t.apply(&forged);
    assert!(t.until("Stalled", "VolumeRetained").contains("may edit PersistentVolumes"));
    assert!(record().contains("suspended\\\":true"), "{}", record());
    t.plugin("undelete photos").env("KUBECONFIG", &tenant).exits(1).notes("may edit PersistentVolumes");
    t.kubectl("delete borgrepo photos").ok();
    assert!(t.purge_time().duration_since(jiff::Timestamp::now()).as_hours() > 29 * 24);

    t.apply(&managed(&t));
    t.until("Stalled", "VolumeRetained");
    assert!(!t.has("pvc photos"));
    t.plugin("undelete photos").exits(1).notes("not the one that the volume came from");
    t.plugin("undelete photos --yes").ok();
    t.expect_data();
}

#[test]
fn a_deleted_claim_is_bound_again_with_rights_in_the_namespace_alone() {
    let t = Sandbox::with_data("");
    let (tenant, volume, host_key) = (t.account("edit"), t.volume(), t.host_key());

    t.kubectl("delete pvc photos --wait=false").ok();
    assert!(t.until("Stalled", "ClaimDeleted").contains("kubectl borg undelete photos"));
    t.expect_data();
    t.plugin("undelete photos").env("KUBECONFIG", &tenant).ok();
    t.expect_data();

    delete_claim(&t);
    t.until("Stalled", "VolumeRetained");
    assert!(!t.has("pvc photos"));
    t.kubectl("delete borgrepo photos --wait=false").ok();
    t.until("Ready", "Deleted");
    t.plugin("undelete photos").env("KUBECONFIG", &tenant).ok();
    t.expect_data();
    assert_eq!((t.volume(), t.host_key()), (volume, host_key));
    assert!(t.row()["purgeAt"].is_null());
}

#[test]
fn starting_empty_is_explicit_and_keeps_the_old_volume() {
    let t = Sandbox::with_data("");
    let old = t.volume();
    t.plugin("undelete photos --start-empty --yes").exits(1).notes("already has a PersistentVolumeClaim");
    delete_claim(&t);
    t.plugin("undelete photos --start-empty").exits(1).notes("--yes");
    t.plugin("undelete photos --start-empty --yes").ok();
    assert_eq!(t.server()["initialized"], false);
    t.plugin("list -o wide").ok().prints("Orphaned").prints(&old);
    t.plugin("status photos").ok().prints(&format!("{old}; 128.0Mi in total, not counted by any ResourceQuota"));
    let metrics = "get --raw /api/v1/namespaces/borg-system/services/borg-operator:8080/proxy/metrics";
    let series =
        format!("borg_repository_retained_bytes{{namespace=\"{}\",name=\"photos\"}} {}", t.namespace, 128 << 20);
    t.kubectl(metrics).ok().prints(&series);
    let counted = || t.list("resourcequota storage")["status"]["used"]["requests.storage"].take();
    t.kubectl("create quota storage --hard=requests.storage=128Mi").ok();
    eventually("the quota counts one of the two volumes", || counted() == "128Mi");
    t.kubectl("delete quota storage").ok();

    let empty = t.volume();
    delete_claim(&t);
    t.plugin("undelete photos --volume").arg(&old).ok();
    t.expect_data();
    let purged = t.plugin("purge photos --yes --volume").arg(&empty).ok().never_shows("Purged photos");
    purged.prints(&format!("Purged the retained PersistentVolume {empty}."));
    t.until_gone(&format!("pv {empty}"));
    t.expect_data();

    delete_claim(&t);
    t.plugin("undelete photos --start-empty --yes").ok();
    let message = t.plugin("undelete photos --volume").arg(&old).exits(1).stderr.replace("VOLUME", &old);
    t.advised(&message.replace("NEW_NAME", "photos"), "--new-name").exits(1);
    t.advised(&message.replace("NEW_NAME", "earlier"), "--new-name").ok();
    let list = t.plugin("connect earlier -- borg list --short").env("BORG_RELOCATED_REPO_ACCESS_IS_OK", "yes");
    list.ok().prints("first");
    assert_eq!(t.server()["initialized"], false);
    t.plugin("list -o wide").ok().never_shows("Orphaned");
}

#[test]
fn under_gitops_a_pruned_resource_goes_at_once_and_applying_it_undeletes() {
    let t = Sandbox::new();
    t.apply(&managed(&t));
    t.store_data();
    let (host_key, server) = (t.host_key(), t.server_identity());
    let children = t.list("pvc,secret,service,deployment,pods")["items"].take();
    for child in children.as_array().unwrap() {
        let marks = json!([child["metadata"]["labels"], child["metadata"]["annotations"]]).to_string();
        assert!(!marks.contains("argocd") && !marks.contains("kubernetes.io/instance"), "{marks}");
    }
    t.plugin("resize photos 256Mi").ok().notes("Argo CD manages photos");

    t.kubectl("delete borgrepo photos --cascade=foreground").ok();
    assert_eq!(t.row()["state"], "Deleted");
    t.apply(&managed(&t));
    t.until_ready();
    eventually("the deadline is gone", || {
        t.get("pvc photos")["metadata"]["annotations"]["borg.kopf.dev/deletion"].is_null()
    });
    t.expect_data().never_shows("purged");

    t.kubectl("delete borgrepo photos").ok();
    t.plugin("undelete photos").ok();
    assert_eq!(t.resource()["metadata"]["labels"], json!({"team": "storage"}));
    assert_eq!((t.host_key(), t.server_identity()), (host_key, server));
}
