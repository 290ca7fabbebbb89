//! States that a schedule could not leave by itself, and the ways out of them.

use borg_e2e::{Sandbox, eventually, never_soon};
use serde_json::json;

/// Borg 1.2.4 writes a renamed archive without authentication. This script makes later versions do the same.
const RENAME_WITHOUT_AUTHENTICATION: &str = r#"
import sys
from borg import archiver, helpers
from borg.crypto.key import KeyBase
def pack(self, data, context=b"manifest", **rest):
    if context == b"archive":
        return helpers.msgpack.packb({key: value for key, value in data.items() if key not in ("tam", b"tam")})
    return original(self, data, context, **rest)
original, KeyBase.pack_and_authenticate_metadata = KeyBase.pack_and_authenticate_metadata, pack
sys.argv = ["borg", "rename", "::" + sys.argv[1], sys.argv[2]]
archiver.main()
"#;

#[test]
fn an_archive_that_an_old_client_renamed_can_be_restored_and_authenticated() {
    let t = Sandbox::with_repository("");
    t.start_app("echo precious > file");
    t.schedule_data("");
    let first = t.run_schedule();
    t.plugin("connect photos -- /usr/bin/python3 -c").arg(RENAME_WITHOUT_AUTHENTICATION).arg(&first).arg("kept").ok();

    t.plugin("restore db --archive kept").exits(1).notes("--allow-unauthenticated");
    t.plugin("restore db --archive kept --allow-unauthenticated").ok();
    assert_eq!(t.in_claim("db-restored", "cat file"), "precious\n");

    let message = t.plugin("schedule run db").exits(1).notes("fails borg's authentication").stderr;
    t.advised(&message, "--dry-run").ok().notes("Not authenticated: kept");
    t.plugin("schedule authenticate db").exits(1).notes("--yes");
    t.advised(&message, "--yes").ok().prints("is authenticated now");
    t.run_schedule();
    t.plugin("restore db --archive kept --to-claim again").ok();
}

#[test]
fn a_finished_dump_does_not_keep_a_pvc_and_no_request_strands_a_job() {
    let t = Sandbox::with_repository("");
    t.start_app("echo precious > file");
    let mut manifest = t.schedule_manifest(&json!({"schedule": never_soon()}));
    let source = &mut manifest["spec"]["source"];
    source["volumes"] = json!([{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]);
    source["dump"]["volumeMounts"] = json!([{"name": "data", "mountPath": "/data"}]);
    t.apply(&manifest);
    t.run_schedule();

    // Some of these requests arrive after the operator has created a Job, but before it has recorded the Job.
    let script =
        "for n in $(seq 12); do kubectl annotate --overwrite borgschedule db borg.kopf.dev/run-requested=$n; done";
    t.run("sh -ec").arg(script).ok();
    let started = || t.get("borgschedule db")["metadata"]["annotations"]["borg.kopf.dev/run-started"].take();
    eventually("the last request has had its run", || started() == "12");
    t.run_schedule();
    assert!(t.runs().iter().all(|run| run["phase"] == "Completed"), "{:?}", t.runs());

    t.kubectl("delete pod/app pvc/data --wait=false").ok();
    t.until_gone("pvc data");
}

#[test]
fn another_namespace_is_not_told_whether_a_repository_exists() {
    let (owner, t) = (Sandbox::with_repository(""), Sandbox::new());
    let tenant = t.account("edit");
    let answer = |name: &str| {
        t.apply(&t.schedule_manifest(&json!({"destination": {"name": name, "namespace": owner.namespace}})));
        let message = t.until_schedule("DestinationNotPermitted").replace(name, "NAME");
        let mut status = t.plugin("schedule status db -o json").env("KUBECONFIG", &tenant).exits(3).stdout;
        status.retain(|c| !c.is_ascii_digit());
        (message, status.replace(name, "NAME"))
    };
    assert_eq!(answer("photos"), answer("absent"));
}
