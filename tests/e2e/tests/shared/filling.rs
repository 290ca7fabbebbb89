//! Bringing a whole namespace back: `restore --all`, and PVCs that fill themselves through `spec.dataSourceRef`.

use borg_e2e::{Sandbox, claim_manifest, condition, eventually, never_soon, setting, shell_blocks};
use serde_json::{Value, json};

pub fn filled_claim(name: &str, size: &str, class: Option<&str>, schedule: &str) -> Value {
    let mut claim = claim_manifest(name, size, class);
    claim["metadata"]["labels"] = json!({"backup": "yes", "app": name});
    claim["metadata"]["annotations"] = json!({"borg.kopf.dev/if-no-archive": "Empty"});
    claim["spec"]["dataSourceRef"] = json!({"apiGroup": "kopf.dev", "kind": "BorgBackupSchedule", "name": schedule});
    claim
}

/// Two applications that note whether they have started on an empty volume, and a schedule for their PVCs.
pub fn deploy(shop: &Sandbox, backups: &Sandbox, passphrase: &str) {
    let destination = json!({"name": "photos", "namespace": backups.namespace});
    let spec = json!({"destination": destination, "passphraseSecretRef": {"name": "all-borg"}, "schedule": never_soon(),
        "source": {"claimSelector": {"matchLabels": {"backup": "yes"}}}});
    let script = "if [ -s starts ]; then echo again; else echo empty; fi >> starts; chmod 600 starts";
    let items = [
        filled_claim("db", "96Mi", Some(&setting("BORG_E2E_LOCAL_CLASS")), "all"),
        filled_claim("web", "64Mi", None, "all"),
        shop.user_manifest("db", 999, script),
        shop.user_manifest("web", 33, script),
        json!({"apiVersion": "kopf.dev/v1", "kind": "BorgBackupSchedule", "metadata": {"name": "all"}, "spec": spec}),
        json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "all-borg"}, "stringData": {"passphrase": passphrase}}),
    ];
    shop.apply(&json!({"apiVersion": "v1", "kind": "List", "items": items}));
}

/// A repository, and another namespace that has been deployed for the first time, backed up and deleted.
fn after_a_disaster() -> (Sandbox, Sandbox) {
    let (backups, shop) = (Sandbox::with_repository(""), Sandbox::new());
    backups.plugin("set photos --allow-namespace").arg(&shop.namespace).ok();
    deploy(&shop, &backups, "correct horse");
    ["db", "web"].iter().for_each(|name| shop.until_pod_is_ready(name));
    shop.plugin("schedule run all").ok();
    shop.kubectl("delete namespace").arg(&shop.namespace).ok();
    shop.create_namespace();
    (backups, shop)
}

fn open_requests(shop: &Sandbox) -> usize {
    let is_open = |schedule: &&Value| {
        let annotation = |name| schedule["metadata"]["annotations"][format!("borg.kopf.dev/{name}")].as_str();
        annotation("run-requested").is_some_and(|request| Some(request) != annotation("run-started"))
    };
    shop.list("borgschedule")["items"].as_array().unwrap().iter().filter(is_open).count()
}

#[test]
fn a_deleted_namespace_comes_back_with_one_command_and_from_its_manifests() {
    let (backups, shop) = after_a_disaster();
    let restore = shop.plugin("restore --all --passphrase-file - --from").arg(format!("{}/photos", backups.namespace));
    restore.input("correct horse").ok().prints("into the PVC db").prints("into the PVC web");
    for (name, size) in [("db", "96Mi"), ("web", "64Mi")] {
        let claim = shop.get(&format!("pvc {name}"));
        assert_eq!(claim["metadata"]["labels"], json!({"backup": "yes", "app": name}));
        assert!(claim["metadata"]["annotations"]["borg.kopf.dev/restoring"].is_null());
        assert_eq!(claim["spec"]["resources"]["requests"]["storage"], size);
    }
    assert_eq!(shop.get("pvc db")["spec"]["storageClassName"], setting("BORG_E2E_LOCAL_CLASS"));
    let volume = json!({"persistentVolumeClaim": {"claimName": "db"}});
    assert_eq!(shop.in_pod(999, &volume, "cat /mnt/starts; stat -c %u /mnt/starts"), "empty\n999\n");
    shop.kubectl("delete pvc --all").ok();

    // The server is down, and then the passphrase is wrong. Neither is taken for "no archive".
    backups.patch("borgrepo photos", &json!({"spec": {"pod": {"nodeSelector": {"no": "node"}}}}));
    eventually("the server is down", || condition(&backups.resource(), "Ready")["status"] == "False");
    deploy(&shop, &backups, "wrong horse");
    assert!(shop.until_event("web", "RepositoryNotReady").contains("is not ready"));
    backups.patch("borgrepo photos", &json!({"spec": {"pod": null}}));
    for name in ["db", "web"] {
        eventually("the event names the cause", || {
            shop.until_event(name, "LookupFailed").contains("passphrase is wrong")
        });
        assert_eq!(shop.get(&format!("pvc {name}"))["status"]["phase"], "Pending");
    }
    shop.plugin("schedule run all").exits(1).notes("has not been filled");
    shop.plugin("schedule cancel all").ok();
    // The operator is still passing a request on to the children when it is withdrawn.
    for _ in 0..10 {
        shop.plugin("schedule run all --wait=false").ok();
        shop.plugin("schedule cancel all").ok();
        assert_eq!(open_requests(&shop), 0);
    }

    shop.patch("secret all-borg", &json!({"stringData": {"passphrase": "correct horse"}}));
    for name in ["db", "web"] {
        shop.until_pod_is_ready(name);
        assert_eq!(shop.in_pod_named(name, "cat starts").ok().stdout, "empty\nagain\n");
    }
    eventually("nothing is left of the filling", || {
        !shop.kubectl("get pvc,jobs -o name").ok().stdout.contains("borg-fill")
    });
    assert_eq!(backups.archives().len(), 2);
}

#[test]
fn the_guide_backs_up_a_pvc_as_printed() {
    let t = Sandbox::new();
    t.create_claim("data", "64Mi", None);
    t.in_pod(1000, &json!({"persistentVolumeClaim": {"claimName": "data"}}), "echo precious > /mnt/file");
    // No pod tells which user to read the PVC as, so that is root.
    t.allow_root();
    let commands = shell_blocks("docs/guides/back-up-applications.md", "## Back up chosen PVCs");
    t.as_printed(&commands.replace(" -n shop", "")).ok().prints("Completed");
    t.plugin("cat data file").ok().prints("precious");
}

#[test]
fn a_pvc_without_an_archive_waits_and_one_that_its_provisioner_left_empty_is_not_backed_up() {
    let t = Sandbox::with_data("");
    t.apply(&t.schedule_manifest(&json!({"source": {"claimName": "data"}, "schedule": never_soon()})));
    let mut claim = filled_claim("data", "64Mi", None, "db");
    claim["metadata"]["annotations"].take();
    t.apply(&claim);
    let message = t.until_event("data", "NoArchive");
    t.until_schedule("ClaimNotFilled");
    // A new cause shows, although its event has the same reason as the last one.
    for mistake in ["Blank", "Void"] {
        t.kubectl("annotate --overwrite pvc data").arg(format!("borg.kopf.dev/if-no-archive={mistake}")).ok();
        eventually("the event names the mistake", || t.until_event("data", "InvalidAnnotation").contains(mistake));
    }
    t.kubectl("annotate pvc data borg.kopf.dev/if-no-archive-").ok();
    t.advised(&message, "annotate").ok();
    let volume = json!({"persistentVolumeClaim": {"claimName": "data"}});
    // An archive without files does not keep the PVC from starting empty again.
    t.plugin("schedule run db -o name").exits(1).prints(".empty.partial");
    t.kubectl("delete pvc data").ok();
    t.apply(&filled_claim("data", "64Mi", None, "db"));
    t.in_pod(1000, &volume, "echo precious > /mnt/file");
    t.run_schedule();

    t.kubectl("delete pvc data").ok();
    t.apply(&filled_claim("data", "64Mi", Some(&setting("BORG_E2E_UNSIZED_CLASS")), "db"));
    t.in_pod(1000, &volume, "echo fresh > /mnt/other");
    let message = t.until_event("data", "NotFilled");
    t.plugin("schedule run db").exits(1).notes("is stalled").notes("ignores spec.dataSourceRef");
    assert_eq!(t.get("cronjob db")["spec"]["suspend"], true);
    t.advised(&message.replace("--exact", "--exact --yes"), "restore").ok();
    t.until_schedule("Scheduled");
    assert_eq!(t.in_pod(1000, &volume, "cd /mnt; echo *"), "file lost+found\n");
}
