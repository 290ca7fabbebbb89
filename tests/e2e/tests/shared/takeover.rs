//! Adopting objects that the operator did not create.

use borg_e2e::{Sandbox, eventually};
use serde_json::{Value, json};

const OTHER_UID: u32 = 999;

fn claim_with_repository(t: &Sandbox, metadata: &Value, directory: &str) -> Value {
    let spec = json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
    t.apply(&json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": metadata, "spec": spec}));
    let volume = json!({"persistentVolumeClaim": {"claimName": "photos"}});
    let script =
        format!("borg init -e repokey /mnt/{directory}; printf 'old data' | borg create /mnt/{directory}::old -");
    t.in_pod(OTHER_UID, &volume, &script);
    volume
}

#[test]
fn what_a_kopf_operator_left_is_taken_over_only_on_request() {
    let t = Sandbox::new();
    let mut manifest = t.manifest(&json!({"storage": "1Gi"}));
    manifest["metadata"]["finalizers"] = json!(["kopf.zalando.org/KopfFinalizerMarker"]);
    manifest["metadata"]["annotations"] = json!({"borg.kopf.dev/paused": "true"});
    t.apply(&manifest);
    let owner = json!({"apiVersion": "kopf.dev/v1", "kind": "BorgBackupRepository", "name": "photos",
        "uid": t.resource()["metadata"]["uid"], "controller": true, "blockOwnerDeletion": true});
    let metadata = json!({"name": "photos", "ownerReferences": [owner]});
    let volume = claim_with_repository(&t, &metadata, "photos");
    let host_key = t.new_key("host", "");
    let labels = json!({"app": "borg"});
    let template = json!({"metadata": {"labels": labels}, "spec": t.pod_spec(OTHER_UID, &volume, "exec sleep 9999")});
    for mut child in [
        json!({"apiVersion": "v1", "kind": "Secret", "stringData": {"ssh_host_ed25519_key": t.read("host")}}),
        json!({"apiVersion": "v1", "kind": "Service", "spec": {"selector": labels, "ports": [{"port": 22}]}}),
        json!({"apiVersion": "apps/v1", "kind": "Deployment", "spec": {"selector": {"matchLabels": labels}, "template": template}}),
    ] {
        child["metadata"] = metadata.clone();
        t.apply(&child);
    }
    t.kubectl("rollout status deployment photos").ok();
    let address = t.get("service photos")["spec"]["clusterIP"].take();

    t.kubectl("annotate borgrepo photos borg.kopf.dev/paused-").ok();
    assert!(t.until("Stalled", "NameClash").contains("claimPolicy"));
    assert!(t.get("pvc photos")["metadata"]["labels"].is_null());
    t.plugin("delete photos --yes").exits(1).notes("has not been adopted");

    t.patch("borgrepo photos", &json!({"spec": {"claimPolicy": "Existing"}}));
    t.until_ready();
    t.expect_archive("old", b"old data");
    t.back_up("new", b"new data").ok();
    assert_eq!((t.host_key(), t.get("service photos")["spec"]["clusterIP"].take()), (host_key, address));
    assert_eq!(t.resource()["metadata"]["finalizers"], json!(["borg.kopf.dev/grace-period"]));

    t.kubectl("delete borgrepo photos --cascade=foreground --wait=false").ok();
    eventually("the garbage collector has finished", || !t.resource().to_string().contains("\"foregroundDeletion\""));
    t.expect_archive("old", b"old data");
}

#[test]
fn a_bare_claim_is_adopted_with_the_repository_in_it() {
    let t = Sandbox::new();
    let create = || t.plugin("create photos --ssh-key .ssh/id_ed25519.pub --adopt");
    create().words("--storage 1Gi").exits(1).notes("no PersistentVolumeClaim photos");
    claim_with_repository(&t, &json!({"name": "photos"}), "another-name");

    create().ok().never_shows("borg init");
    t.expect_archive("old", b"old data");
    assert_eq!(t.resource()["spec"]["storage"], "1Gi");
    assert_eq!(t.resource()["status"]["volumeProtection"], "On");
}

#[test]
fn on_a_volume_of_roots_that_ignores_fs_group_the_advice_lets_the_server_start() {
    let t = Sandbox::new();
    let name = &t.namespace;
    let mut spec = json!({"accessModes": ["ReadWriteOnce"], "storageClassName": ""});
    let mut volume = json!({"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": name}, "spec": spec});
    volume["spec"]["capacity"] = json!({"storage": "128Mi"});
    volume["spec"]["hostPath"] = json!({"path": format!("/tmp/{name}"), "type": "DirectoryOrCreate"});
    t.apply(&volume);
    (spec["volumeName"], spec["resources"]) = (json!(name), json!({"requests": {"storage": "128Mi"}}));
    t.apply(
        &json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": "photos"}, "spec": spec}),
    );
    t.apply(&t.manifest(&json!({"claimPolicy": "Existing"})));
    let log = || t.kubectl("logs -l borg.kopf.dev/repository=photos").output().stdout;
    let mut advice = String::new();
    eventually("the server gives up", || {
        advice = log();
        advice.contains("belongs to root")
    });

    t.kubectl("label --overwrite namespace").arg(name).arg("pod-security.kubernetes.io/enforce=baseline").ok();
    let as_root = |script: &str| {
        let mut pod = t.pod_spec(0, &json!({"persistentVolumeClaim": {"claimName": "photos"}}), script);
        pod["securityContext"] = json!({"runAsUser": 0});
        pod["containers"][0]["securityContext"].take();
        t.run_pod(pod);
    };
    as_root(&format!("cd /mnt; {}", advice.split('`').nth(1).unwrap()));
    t.kubectl("delete pod -l borg.kopf.dev/repository=photos").ok();
    t.until_ready();
    t.store_data();

    // Nothing else empties a hostPath. The lease stays, because a server that loses it kills this command.
    t.harm("rm -r /data/photos");
    t.kubectl("delete --wait=false pv").arg(name).ok();
}
