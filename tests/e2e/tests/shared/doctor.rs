//! `doctor`, with each link broken in turn. The exclusive tests cover a broken CRD and a broken operator.

use std::{fs, os::unix::fs::PermissionsExt};

use borg_e2e::{Fault, Proxy, Run, Sandbox, eventually, random_bytes, setting};
use serde_json::json;

/// Expects the last line to name `link` as broken, and returns the commands that it suggests.
#[track_caller]
fn broken(doctor: Run, link: &str) -> Vec<String> {
    let report = doctor.exits(3).stdout;
    let last = report.lines().last().unwrap();
    assert!(last.starts_with(&format!("broken    {link} ")) && report.matches("broken  ").count() == 1, "{report}");
    last.split('`').skip(1).step_by(2).map(str::to_owned).collect()
}

#[test]
fn each_link_up_to_the_pod_is_named() {
    let t = Sandbox::new();
    let doctor = || t.plugin("doctor photos");
    t.plugin("doctor").ok().prints("ok        class");
    let plugin = t.locate("kubectl-borg");
    broken(t.run(&plugin).arg("doctor").env("PATH", "/absent"), "tools");
    broken(doctor().words("--context absent"), "cluster");
    assert!(broken(doctor().env("KUBECONFIG", t.account("view")), "permissions")[0].contains("borg-connect"));
    broken(doctor(), "repository");

    t.apply(&t.manifest(&json!({"storageClassName": "absent", "image": "localhost:1/absent:1"})));
    t.until("Ready", "ClaimUnbound");
    let remedy = broken(doctor(), "class");
    broken(doctor().env("KUBECONFIG", t.account("edit")), "claim");
    t.patch("borgrepo photos", &json!({"spec": {"storageClassName": setting("BORG_E2E_FIXED_CLASS")}}));
    t.until("Ready", "ClaimUnbound");
    t.run("sh -ec").arg(&remedy[0]).ok();
    t.until("Ready", "ImagePullFailed");
    broken(doctor(), "pod");
}

#[test]
fn each_link_behind_the_pod_is_named_and_its_remedy_fixes_it() {
    let t = Sandbox::with_repository("");
    let doctor = || t.plugin("doctor photos");
    let fix = |link: &str| {
        let remedy = broken(doctor(), link).into_iter().find(|command| !command.starts_with("borg ")).unwrap();
        t.run("sh -ec").arg(remedy.replace("SIZE", "256Mi")).ok()
    };
    let proxy = Proxy::reading(&t);
    proxy.set(Fault::NoUpgrades("websocket"));
    assert_eq!(
        broken(doctor().words("--transport port-forward").env("KUBECONFIG", &proxy.kubeconfig), "tunnel"),
        ["--transport proxy"]
    );
    broken(doctor().words("--transport proxy").env("KUBECONFIG", &proxy.kubeconfig), "borg");

    t.kubectl("annotate borgrepo photos borg.kopf.dev/paused=true").ok();
    t.kubectl("delete secret photos").ok();
    eventually("the status has lost the key", || t.resource()["status"]["hostKey"].is_null());
    t.kubectl("annotate --overwrite pvc photos").arg(format!("borg.kopf.dev/host-key={}", t.own_key())).ok();
    fix("host key");
    t.until_ready();

    t.new_key("stranger", "stranger");
    broken(doctor().words("-i stranger"), "identity");
    fs::set_permissions(t.path(".ssh/id_ed25519"), fs::Permissions::from_mode(0o644)).unwrap();
    fix("identity");
    fix("borg");
    t.back_up("large", &random_bytes(1, 100 << 20)).exits(2);
    fix("free space");
    t.on_server("mkdir /data/photos/lock.exclusive; touch /data/photos/lock.exclusive/elsewhere.1-0").ok();
    t.borg("list").exits(2).notes("lock");
    fix("locks").prints("Unlocked");

    assert_eq!(doctor().json()["links"].as_array().unwrap().len(), 15);
    t.account("borg-connect");
    t.apply(&t.user_manifest("application", 1000, "true"));
    doctor().output().prints("can reach every port of every pod there, such as application");
    t.plugin("unlock photos").ok().prints("is not locked");
    t.back_up("after", b"after").ok();
}
