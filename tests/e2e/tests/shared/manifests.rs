//! The operator, driven by manifests alone.

use borg_e2e::{Sandbox, condition, eventually};
use serde_json::json;

#[test]
fn a_minimal_manifest_serves_its_good_key_and_names_its_bad_one() {
    let t = Sandbox::new();
    let keys = [t.own_key(), "ssh-rsa AAAAB3NzaC1yc2EAAAADAQABAAABAQC... ci-runner".to_owned()];
    t.apply(&t.manifest(&json!({"image": t.server_image(), "authorizedKeys": keys})));
    t.kubectl("wait --for=condition=Ready borgrepo/photos --timeout=4m").ok();
    assert!(t.until("KeysValid", "KeyRejected").contains("authorizedKeys[1] (ci-runner): the key is incomplete"));
    t.kubectl("events --for borgrepo/photos").ok().prints("ci-runner");
    t.plugin("status photos").exits(3).prints("ci-runner");

    let forward = t.kubectl("port-forward --address 127.0.0.1 svc/photos :22").spawn();
    let line = forward.line_with("Forwarding from");
    let port = line.split([':', ' ']).nth(3).unwrap();
    t.write("known_hosts", format!("repository {}\n", t.host_key()));
    let ssh = "ssh -F /dev/null -o StrictHostKeyChecking=yes -o HostKeyAlias=repository -o UserKnownHostsFile";
    let borg = |line: &str| {
        let borg = t.run("borg").words(line).env("BORG_RSH", format!("{ssh}=known_hosts -i .ssh/id_ed25519"));
        borg.env("BORG_REPO", format!("ssh://borg@localhost:{port}/data/photos"))
    };
    borg("init --encryption=repokey").ok();
    borg("create ::outside known_hosts").ok();

    t.kubectl("create secret generic client --from-file=key=.ssh/id_ed25519 --from-file=known_hosts").ok();
    let url = t.resource()["status"]["url"].as_str().unwrap().to_owned();
    let script = format!("BORG_RSH='{ssh}=/mnt/known_hosts -i /mnt/key -o ConnectionAttempts=20' borg list {url}");
    assert!(t.in_pod(1000, &json!({"secret": {"secretName": "client"}}), &script).contains("outside"));

    t.plugin("remove-key photos ci-runner").ok();
    t.until("KeysValid", "Valid");
}

#[test]
fn the_definition_refuses_what_can_never_work() {
    let t = Sandbox::new();
    let check = |manifest: serde_json::Value| t.kubectl("create --dry-run=server -f -").input(manifest.to_string());
    for storage in ["100", "100m", "100GB", "64Mi", "-1Gi", "9Ei"] {
        check(t.manifest(&json!({"storage": storage}))).exits(1).notes("must be a size from 128Mi");
    }
    for period in ["6m", "0s", "30", "never"] {
        check(t.manifest(&json!({"deletion": {"gracePeriod": period}}))).exits(1).notes("must be Never or a duration");
    }
    check(t.manifest(&json!({"authorizedKeys": vec!["k"; 251]}))).exits(1).notes("at most 250");
    check(t.manifest(&json!({"authorizedKeys": vec!["ü".repeat(500); 200]}))).exits(1).notes("192 KiB");
    let restricted = vec![json!({"key": "k", "access": "AppendOnly"}); 250];
    check(t.manifest(&json!({"restrictedKeys": restricted}))).exits(1).notes("at most 250");
    check(t.manifest(&json!({"restrictedKeys": [{"key": "k"}]}))).exits(1).notes("must set access, expires or both");
    let open_port = json!({"type": "NodePort", "loadBalancerSourceRanges": ["192.0.2.0/24"]});
    check(t.manifest(&json!({"service": open_port}))).exits(1).notes("cannot enforce");
    check(t.manifest(&json!({"service": {"type": "NodePort", "externalHost": "a b"}}))).exits(1).notes("externalHost");
    let mut dotted = t.manifest(&json!({}));
    dotted["metadata"]["name"] = json!("my.photos");
    check(dotted).exits(1).notes("must be a valid Service name");

    let fresh = check(t.manifest(&json!({"storage": "1.5Ti", "deletion": {"gracePeriod": "1w2d"}}))).json();
    assert_eq!(fresh["status"]["observedGeneration"], -1);
}

#[test]
fn an_existing_service_or_claim_is_left_untouched() {
    let t = Sandbox::new();
    let claim = json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": "photos"}, "spec": {
        "accessModes": ["ReadWriteOnce"], "storageClassName": "", "resources": {"requests": {"storage": "1Gi"}}}});
    let service = json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": "photos"}, "spec": {"ports": [{"port": 80}]}});
    for (stranger, kind, object) in
        [(service, "Service", "service/photos"), (claim, "PersistentVolumeClaim", "pvc/photos")]
    {
        t.apply(&stranger);
        let before = t.get(object);
        t.plugin("create photos --storage 128Mi").exits(1).notes("photos exists already");

        t.apply(&t.manifest(&json!({"deletion": {"gracePeriod": "1s"}})));
        assert!(t.until("Stalled", "NameClash").contains(&format!("The {kind} photos")));
        assert!(!t.has("deployment photos"));
        t.kubectl("delete borgrepo photos").ok();

        assert_eq!(t.get(object), before);
        t.kubectl(&format!("delete {object}")).ok();
    }
}

#[test]
fn drift_is_repaired() {
    let t = Sandbox::with_data("");
    let (host_key, keys) = (t.host_key(), t.get("secret photos")["data"]["authorized_keys"].clone());
    t.patch("secret photos", &json!({"stringData": {"authorized_keys": "ssh-ed25519 AAAA intruder"}}));
    t.patch("service photos", &json!({"spec": {"type": "NodePort", "selector": {"app": "other"}}}));
    t.patch(
        "deployment photos",
        &json!({"spec": {"replicas": 0, "template": {"spec": {"nodeSelector": {"no": "node"}}}}}),
    );
    t.kubectl("label pvc photos borg.kopf.dev/repository-").ok();
    let volume = format!("pv {}", t.volume());
    t.patch(&volume, &json!({"spec": {"persistentVolumeReclaimPolicy": "Delete"}}));
    eventually("every child is as before", || {
        let (service, deployment) =
            (t.awaited("service photos")["spec"].take(), t.awaited("deployment photos")["spec"].take());
        t.awaited("secret photos")["data"]["authorized_keys"] == keys
            && (service["type"] == "ClusterIP" && service["selector"]["app"].is_null())
            && (deployment["replicas"] == 1 && deployment["template"]["spec"]["nodeSelector"].is_null())
            && t.get("pvc photos")["metadata"]["labels"]["borg.kopf.dev/repository"] == "photos"
            && t.get(&volume)["spec"]["persistentVolumeReclaimPolicy"] == "Retain"
    });

    t.kubectl("delete service,deployment photos --cascade=foreground").ok();
    t.expect_data();
    assert!(t.has("service photos"));
    assert_eq!(t.host_key(), host_key);
}

#[test]
fn pod_settings_are_applied_and_any_uid_works() {
    let t = Sandbox::with_data("");
    let pod = json!({
        "securityContext": {"runAsUser": 1000680000, "runAsGroup": 0, "fsGroup": 1000680000},
        "resources": {"limits": {"cpu": 1, "memory": "256Mi"}},
        "nodeSelector": {"kubernetes.io/os": "linux"},
        "tolerations": [{"key": "backup", "operator": "Exists"}],
        "labels": {"team": "storage", "borg.kopf.dev/repository": "forged"},
        "annotations": {"note": "kept"},
    });
    t.patch("borgrepo photos", &json!({"spec": {"pod": pod}}));
    t.until_ready();
    let running = t.list("pods -l team=storage,borg.kopf.dev/repository=photos")["items"][0].take();
    assert_eq!(running["spec"]["securityContext"]["runAsUser"], 1000680000);
    assert_eq!(running["spec"]["containers"][0]["resources"]["limits"]["memory"], "256Mi");
    assert_eq!(running["metadata"]["annotations"]["note"], "kept");
    t.back_up("second", b"as another user").ok();
    t.expect_data();

    t.patch("borgrepo photos", &json!({"spec": {"pod": {"labels": {"not a label": "x"}}}}));
    assert!(t.until("Stalled", "WriteRefused").contains("not a label"));
    t.new_key("colleague", "colleague");
    t.plugin("add-key photos colleague.pub").ok();
}

#[test]
fn an_image_without_the_server_is_stalled_with_the_remedy() {
    let t = Sandbox::new();
    let image =
        t.kubectl("get -n borg-system deployment borg-operator -o jsonpath={..containers[0].image}").ok().stdout;
    t.plugin("create photos --storage 128Mi --image").arg(image).exits(1).notes("does not contain borg-server");
    assert_eq!(condition(&t.resource(), "Stalled")["reason"], "ImageUnsuitable");
    t.patch("borgrepo photos", &json!({"spec": {"image": null}}));
    t.until_ready();
}
