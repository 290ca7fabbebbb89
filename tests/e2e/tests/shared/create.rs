//! `create`, `list` and `status`, with and without a terminal.

use borg_e2e::{Sandbox, setting};
use serde_json::json;

const CREATE: &str = "create photos --storage 128Mi --ssh-key .ssh/id_ed25519.pub";

#[test]
fn creating_twice_is_harmless_and_a_dry_run_creates_nothing() {
    let t = Sandbox::new();
    let manifest =
        t.plugin("create photos --ssh-key .ssh/id_ed25519.pub --dry-run -o yaml --storage").arg("0.125 gib").ok();
    t.plugin(CREATE).words("--dry-run=server").ok().prints("(dry run)");
    assert!(t.plugin("list").ok().notes("There is no repository").stdout.is_empty());

    t.kubectl("apply -f -").input(manifest.stdout).ok();
    t.plugin(CREATE).ok().prints("exists already");
    t.plugin("create photos --storage 1Gi").exits(1).notes("other settings");
    for change in ["resize photos 1Gi", "remove-key photos me@laptop", "delete photos"] {
        t.plugin(change).words("--dry-run=server").ok().prints("(dry run)");
    }
    assert_eq!(t.resource()["metadata"]["generation"], 1);

    let table = t.plugin("list").ok().stdout;
    let cells: Vec<Vec<&str>> =
        table.lines().map(|line| line.split("   ").map(str::trim).filter(|cell| !cell.is_empty()).collect()).collect();
    assert_eq!(cells[0], ["NAME", "STATE", "STORAGE", "USED", "LAST WRITE", "KEYS", "PURGE", "AGE"]);
    assert_eq!(cells[1][..7], ["photos", "Ready", "128Mi", "0B (0%)", "never", "1", "<none>"]);
    assert_eq!(t.plugin("list -o name").ok().stdout, "borgbackuprepository.kopf.dev/photos\n");
    t.plugin("list -A -o wide --no-headers").ok().prints(&t.volume()).never_shows("NAMESPACE");
    t.kubectl("get borg").ok().prints("Ready").prints("128Mi");
    let status = t.plugin("status photos").json();
    assert_eq!((&status["problems"], &status["server"]["initialized"]), (&json!([]), &json!(false)));
}

#[test]
fn it_says_that_it_waits_for_a_quota_and_goes_on_when_that_is_lifted() {
    let t = Sandbox::new();
    t.kubectl("create quota storage --hard=requests.storage=1Mi").ok();
    t.kubectl("create quota pods --hard=pods=0").ok();
    let create = t.plugin(CREATE).spawn();
    create.note_with("exceeded quota: storage");
    t.kubectl("delete quota storage").ok();
    create.note_with("exceeded quota: pods");
    t.kubectl("delete quota pods").ok();
    create.wait().exited(0);
}

#[test]
fn it_says_that_it_waits_for_an_image() {
    let t = Sandbox::new();
    t.plugin(CREATE).words("--image localhost:1/absent:1").spawn().note_with("localhost:1/absent:1 cannot be pulled");
    t.plugin(CREATE).words("--timeout 1s").exits(1).notes("timed out after");
    t.plugin("status photos").exits(3).prints("cannot be pulled");
}

#[test]
fn it_says_that_it_waits_for_a_claim() {
    let t = Sandbox::new();
    t.plugin(CREATE).words("--storage-class absent").exits(1).notes("no StorageClass absent");
    // This user may not list StorageClasses, so the mistake shows only later.
    let create = t.plugin(CREATE).words("--storage-class absent").env("KUBECONFIG", t.account("edit")).spawn();
    create.note_with("The PVC photos is not bound to a volume yet");
    create.note_with("\"absent\" not found");

    t.patch("borgrepo photos", &json!({"spec": {"storageClassName": setting("BORG_E2E_FIXED_CLASS")}}));
    create.note_with("Delete the PVC, and the operator creates it again");
    t.kubectl("delete pvc photos").ok();
    create.wait().exited(0);
}
