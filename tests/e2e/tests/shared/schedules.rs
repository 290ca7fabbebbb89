//! Backing up a PVC to another namespace, and restoring it.

use borg_e2e::{Sandbox, eventually, never_soon};
use serde_json::json;

const FILES: &str = "mkdir -p docs/empty cache; head -c 300000 /dev/urandom > 'docs/a $(b) {c}'; chmod 600 docs/a*
    ln -s docs/nowhere link; echo x > one; ln one two; chgrp 2345 one; chmod 751 one; touch -d 2001-02-03 one docs
    echo y > cache/junk";
const LISTING: &str =
    "find docs link one two -printf '%p %y %m %U:%G %T@ %n %l\\n' | sed 's/ d 2/ d /' | sort; cat docs/a* | sha256sum";

fn allow(owner: &Sandbox, namespaces: &[&str]) {
    owner.patch("borgrepo photos", &json!({"spec": {"allowedNamespaces": namespaces}}));
}

#[test]
fn a_claim_is_backed_up_and_restored_even_after_its_namespace_is_lost() {
    let (owner, shop) = (Sandbox::with_repository(""), Sandbox::new());
    shop.start_app(FILES);
    let before = shop.in_app(&format!("{LISTING}; stat -c %z one .")).ok().stdout;
    let repository = format!("{}/photos", owner.namespace);
    let create = || {
        shop.plugin(&format!("schedule create db --claim data --to {repository} --keep 7 --exclude cache --cron"))
            .arg(never_soon())
    };
    let refusal = create().exits(1).stderr;
    owner.run("sh -ec").arg(refusal.split('`').nth(1).unwrap()).ok();

    // This user can read nothing of the repository's namespace, and has no borg.
    let tenant = shop.account("edit");
    let plugin = shop.locate("kubectl-borg");
    let as_tenant = |line: &str| shop.run(&plugin).words(line).env("KUBECONFIG", &tenant).env("PATH", "/absent");
    let created =
        create().env("KUBECONFIG", &tenant).ok().prints("-01T03:00:00Z").notes("user 1234").notes("recovery kit");
    let show = created.stderr.lines().find(|line| line.trim_start().starts_with("kubectl get secret")).unwrap();
    let passphrase = shop.run("sh -ec").arg(show).ok().stdout;
    create().ok().prints("exists already").never_shows(&passphrase);

    as_tenant("schedule run db").ok().prints("Initialising").prints(&format!("Completed {}.db.20", shop.namespace));
    let archive = shop.runs()[0]["archive"].as_str().unwrap().to_owned();
    as_tenant("schedule status db")
        .ok()
        .prints(&archive)
        .prints(" 29")
        .prints("until its owner runs `kubectl borg compact");
    as_tenant("schedule logs db").ok().prints("Archived");
    as_tenant("schedule list").ok().prints("Scheduled").prints("Completed");
    owner.plugin("keys photos").ok().prints(&format!("schedule {}/db", shop.namespace)).prints("AppendOnly");
    let pod = shop.list("pods -l borg.kopf.dev/schedule=db")["items"][0]["spec"].take();
    assert!(pod["securityContext"]["fsGroup"].is_null() && pod["automountServiceAccountToken"] == false);
    assert!(pod["affinity"]["podAffinity"].to_string().contains(r#""app":"db""#));
    assert_eq!(shop.in_app(&format!("{LISTING}; stat -c %z one .")).ok().stdout, before, "the source has changed");

    as_tenant("restore db --to-claim back").ok().prints(&archive).notes("Extracting: ").never_shows("warning");
    let restored = shop.in_claim("back", &format!("{LISTING}; ls -A"));
    let (listing, _) = before.split_at(before.find("  -\n").unwrap());
    assert_eq!(restored, format!("{listing}  -\ndocs\nlink\nlost+found\none\ntwo\n"));
    shop.in_app("echo spoilt > one").ok();
    shop.stop_app();
    as_tenant("restore db --to-claim data").exits(1).notes("holds data").notes("--yes");
    as_tenant("restore db --to-claim data --yes --archive").arg(&archive).ok().notes("To undo this restore");
    assert_eq!(shop.in_claim("data", "cat one cache/junk"), "x\ny\n");
    as_tenant("restore db --to-claim data --yes --run-as 4321")
        .exits(1)
        .notes("the PVC data is incomplete")
        .notes("as user 4321");

    shop.kubectl("delete namespace").arg(&shop.namespace).ok();
    let has_key = || owner.plugin("keys photos").ok().stdout.contains("schedule");
    eventually("the schedule's key is withdrawn", || !has_key());
    shop.create_namespace();
    let from = || shop.plugin(&format!("restore db --from {repository} --passphrase-file passphrase"));
    shop.write("passphrase", "wrong");
    from().exits(1).notes("The passphrase is wrong");
    assert!(!shop.has("pvc db-restored"));
    shop.write("passphrase", format!("\u{feff}{passphrase}\r\n"));
    from().ok();
    assert!(shop.in_claim("db-restored", LISTING).starts_with(listing));
    eventually("the restore has left nothing behind", || {
        !has_key() && shop.list("secrets,jobs,borgschedule")["items"] == json!([])
    });
}

#[test]
fn each_obstacle_has_its_own_reason() {
    let (owner, t) = (Sandbox::with_repository(""), Sandbox::new());
    let elsewhere = json!({"name": "photos", "namespace": owner.namespace});
    t.apply(&t.schedule_manifest(&json!({"schedule": never_soon()})));
    let change = |spec, reason: &str| {
        t.patch("borgschedule db", &json!({"spec": spec}));
        t.until_schedule(reason)
    };
    t.until_schedule("DestinationNotFound");
    change(json!({"destination": elsewhere}), "DestinationNotPermitted");
    assert!(!t.get("secret db-borg-ssh")["data"].to_string().contains("known_hosts"));
    allow(&owner, &[&t.namespace]);
    t.until_schedule("Scheduled");
    let is_suspended = || t.awaited("cronjob db")["spec"]["suspend"] == true;
    assert!(!is_suspended());

    change(json!({"schedule": "0 25 * * *"}), "InvalidSchedule");
    assert!(is_suspended());
    change(json!({"schedule": never_soon(), "timeZone": "Europe/Atlantis"}), "InvalidTimeZone");
    change(json!({"timeZone": "Europe/Berlin", "passphraseSecretRef": {"name": "absent"}}), "SecretMissing");
    let dump = t.get("borgschedule db")["spec"]["source"]["dump"].take();
    change(
        json!({"passphraseSecretRef": {"name": "db-borg"}, "source": {"dump": null, "claimName": "absent"}}),
        "ClaimMissing",
    );
    t.plugin("schedule status db").exits(3).prints("The source PVC absent does not exist");
    change(json!({"source": {"dump": dump, "claimName": null}}), "Scheduled");
    assert!(
        !is_suspended() && t.get("borgschedule db")["status"]["nextRun"].as_str().unwrap().ends_with("-01T02:00:00Z")
    );
    t.plugin("schedule suspend db").ok();
    assert!(is_suspended());
    t.plugin("schedule resume db").ok();

    let check = |spec| t.kubectl("apply --dry-run=server -f -").input(t.schedule_manifest(&spec).to_string()).exits(1);
    check(json!({"keep": 0})).notes("must be 1 or more");
    check(json!({"source": {}})).notes("exactly one of claimName, claimSelector, dump and objects");

    owner.plugin("delete photos --yes").ok();
    t.until_condition("borgschedule db", "DestinationDeleted", "InGracePeriod");
    assert!(!is_suspended());
    owner.plugin("undelete photos").ok();
    t.until_schedule("Scheduled");
    allow(&owner, &[]);
    t.until_schedule("DestinationNotPermitted");
    owner.until_ready();
    assert_eq!(owner.on_server("cat /etc/borg-server/schedule_keys").ok().stdout, "");

    t.plugin("schedule delete db").ok();
    t.until_gone("cronjob/db secret/db-borg-ssh pvc/db-borg-cache");
    assert!(t.has("secret db-borg"));
}
