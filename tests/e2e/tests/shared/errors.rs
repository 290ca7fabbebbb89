//! Bad input and a bad setting get a message of their own, and change nothing.

use borg_e2e::Sandbox;
use serde_json::json;

#[test]
fn bad_arguments_are_named() {
    let t = Sandbox::new();
    for (line, code, message) in [
        ("create photos --storage 100", 2, "Did you mean 100Gi?"),
        ("create photos --storage 100m", 2, "Did you mean 100Mi?"),
        ("create photos --storage 64Mi", 2, "128Mi or more"),
        ("create photos --storage 1Gi --grace-period 6m", 2, "months"),
        ("create photos", 2, "--storage SIZE is missing"),
        ("create Photos --storage 1Gi", 1, "is not a valid repository name"),
        ("create photos --storage 1Gi --ssh-key absent.pub", 1, "absent.pub is neither a key nor a readable file"),
        ("create photos --storage 1Gi --ssh-key /dev/zero", 1, "1024 KiB"),
        ("create photos --storage 1Gi --stale-after 6m", 2, "months"),
        ("create photos --storage 1Gi --expose nodeport --source-range 192.0.2.0/24", 2, "cannot enforce"),
        ("create photos --storage 1Gi --expose loadbalancer --source-range office", 2, "not a network"),
        ("add-key photos .ssh/id_ed25519.pub --expires 2020-01-01", 2, "in the past"),
        ("add-key photos .ssh/id_ed25519.pub --expires 1/6/2030", 2, "not a date"),
        ("import photos .ssh", 1, ".ssh is not a borg repository"),
        ("import photos absent", 1, "cannot read absent"),
        ("export photos .ssh", 1, "holds files that are not part of an export"),
        ("resize photos 100", 2, "Did you mean 100Gi?"),
        ("delete photos::monday", 1, "kubectl borg connect photos -- borg delete ::monday"),
        ("status photos", 1, "has no repository photos"),
        ("undelete photos", 1, "has no repository photos"),
    ] {
        t.plugin(line).exits(code).notes(message);
    }
    t.plugin("create photos --storage 1Gi --grace-period 90s --dry-run").ok().notes("warning: a grace period of 90s");
    assert!(!t.has("borgrepo photos"));
}

#[test]
fn a_wrong_cluster_namespace_or_user_is_named() {
    let t = Sandbox::with_repository("");
    let create = || t.plugin("create other --storage 1Gi");
    let closed =
        t.kubeconfig_with("closed", |config| config["clusters"][0]["cluster"]["server"] = json!("https://127.0.0.1:1"));
    let expired = t.kubeconfig_with("expired", |config| config["users"][0]["user"] = json!({"token": "expired"}));
    let viewer = t.account("view");

    create().env("KUBECONFIG", closed).exits(1).notes("https://127.0.0.1:1/ cannot be reached");
    create().env("KUBECONFIG", expired).exits(1).notes("does not accept your credentials");
    create().words("--context absent").exits(1).notes("the kubeconfig cannot be used");
    create().words("-n borg-e2e-absent").exits(1).notes("the namespace borg-e2e-absent does not exist");
    t.plugin("list -n borg-e2e-absent").exits(1).notes("does not exist");
    t.plugin("status photos -n borg-system").exits(1).notes("; pass `-n borg-e2e-");
    create().env("KUBECONFIG", &viewer).exits(1).notes("cannot create resource \"borgbackuprepositories\"");
    t.plugin("delete photos --yes").env("KUBECONFIG", &viewer).exits(1).notes("cannot delete resource");
    t.plugin("status photos").env("KUBECONFIG", &viewer).ok().prints("Ready");
    t.plugin("delete photos").exits(1).notes("Pass --yes");
    t.plugin("purge photos --yes").exits(1).notes("is not deleted");

    assert_eq!(t.plugin("list -o name").ok().stdout.lines().count(), 1);
    assert_eq!(t.resource()["metadata"]["generation"], 1);
}
