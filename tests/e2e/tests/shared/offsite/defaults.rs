//! What a copy, a passphrase and a lost repository get when nothing is set.

use std::os::unix::fs::PermissionsExt;

use borg_e2e::{S3, never_soon};
use serde_json::json;

use super::*;
use crate::filling::filled_claim;

const KIT: &str = ".config/kubectl-borg/recovery-kit.yaml";

#[test]
fn a_new_copy_is_locked_its_kit_opens_it_elsewhere_and_nothing_starts_empty_beside_it() {
    let (s3, t) = (S3::minio(), elsewhere());
    t.plugin("create photos --storage 128Mi").ok();
    t.create_claim("data", "64Mi", None);
    t.fill_claim("data", "echo precious > file");
    t.create_schedule("--to photos --run-as 1234 --kit /proc/kit").exits(1).notes("must exist outside the cluster");
    assert!(!t.has("secret db-borg"));
    t.create_schedule("--to photos --run-as 1234").ok().notes("recovery kit");
    t.run_schedule();
    let set = t.plugin("offsite set photos --keep 3d --credentials-secret s3 --endpoint").arg(&s3.endpoint).arg(LOCKED);
    set.ok()
        .prints("Governance lock, but its own credentials can lift it")
        .notes("the passphrase are in the recovery kit");
    t.sync();
    t.plugin("status photos").ok().prints("lock liftable");
    s3.offsite(&t, "list").arg(LOCKED).ok().notes("is locked until");
    assert_eq!(std::fs::metadata(t.path(KIT)).unwrap().permissions().mode() & 0o777, 0o600);
    assert!(t.read(KIT).contains(LOCKED) && !t.read(KIT).contains(borg_e2e::SECRET_KEY));
    let status = "python3 -c \"import urllib.request as r; print(r.urlopen('http://localhost:8080/status').read())\"";
    t.on_server(status).ok().prints("usedBytes").never_shows(LOCKED).never_shows("credentialsSecretRef");

    // The manifest has no `restore: IfEmpty`.
    let (again, objects) = (elsewhere(), s3.versions("locked"));
    again.apply(&again.offsite_manifest("128Mi", &json!({"url": LOCKED, "endpoint": s3.endpoint})));
    again.apply(&again.schedule_manifest(&json!({"source": {"claimName": "data"}, "schedule": never_soon()})));
    again.apply(&filled_claim("data", "64Mi", None, "db"));
    assert!(again.until("Stalled", "PrefixInUse").contains("IfEmpty"));
    again.borg("init --encryption=repokey").exits(2);
    again.until_event("data", "RepositoryNotReady");
    assert_eq!(again.get("pvc data")["status"]["phase"], "Pending");
    drop(again);

    let (other, maker) = (elsewhere(), format!("{}.db", t.namespace));
    create_from(&other, LOCKED, &s3.endpoint).ok();
    assert!(s3.versions("locked").iter().all(|stored| objects.contains(stored)));
    let cat = || other.plugin(&format!("cat {maker} file --from photos")).env("KUBECONFIG", other.account("edit"));
    cat().env("KUBECTL_BORG_KIT", t.path(KIT)).ok().prints("precious").notes("from the recovery kit");
    let passphrase =
        t.kubectl("get secret db-borg -o").arg("go-template={{.data.passphrase | base64decode}}").ok().stdout;
    other.back_up("own", b"own").env("BORG_PASSPHRASE", passphrase).ok();
    other.sync();
    let inherited = other.plugin("offsite status photos").json();
    assert_eq!([&inherited["lock"], &inherited["keep"]], ["Governance", "3d"]);
}
