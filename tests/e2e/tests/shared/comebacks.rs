//! A PVC that is restored under its own name is the PVC that it was, and is backed up only once it is whole.

use borg_e2e::{Sandbox, claim_manifest, never_soon, setting};
use serde_json::{Value, json};

#[test]
fn half_of_a_restore_is_never_backed_up_and_a_whole_one_continues_the_series() {
    let t = Sandbox::with_repository("");
    t.create_claim("data", "64Mi", None);
    let sums = t.fill_claim("data", "mkdir a; for n in 1 2 3; do head -c 4M /dev/urandom > a/$n; done; sha256sum a/*");
    t.schedule_data("--keep 1 --run-as 1234");
    t.run_schedule();
    t.kubectl("delete pvc data").ok();

    t.plugin("restore db --to-claim data --storage 9Mi").exits(1).notes("is incomplete");
    assert!(t.until_schedule("ClaimNotRestored").contains("restoring-"));
    assert_eq!(t.get("cronjob db")["spec"]["suspend"], true);
    t.plugin("coverage").exits(3).notes("has not been seen to finish");
    t.plugin("restore db --to-claim data --path a/1 --yes").output();
    t.plugin("schedule run db").exits(1).notes("has not been seen to finish");

    t.kubectl("delete pvc data").ok();
    t.plugin("restore db --to-claim data").ok();
    assert_eq!(t.in_claim("data", "sha256sum a/*"), sums);
    let whole = t.run_schedule();
    assert!(matches!(&t.archives()[..], [half, last] if half.ends_with(".before-restore") && *last == whole));
    t.plugin("coverage").ok().prints("Covered");
}

#[test]
fn the_manifest_of_a_pvc_applies_again_and_a_dump_gets_a_pvc() {
    let t = Sandbox::with_repository("");
    t.write("chart/Chart.yaml", "apiVersion: v2\nname: shop\nversion: 1.0.0\n");
    let chart = |size: &str| {
        let manifest = claim_manifest("charted", size, None).to_string().replace(r#","storageClassName":null"#, "");
        t.write("chart/templates/claim.yaml", manifest);
    };
    chart("1Mi");
    t.run("helm install shop chart -n").arg(&t.namespace).ok();
    let volume = |name: &str| {
        let spec = json!({"accessModes": ["ReadWriteOnce"], "capacity": {"storage": "8Mi"},
            "hostPath": {"path": format!("/tmp/{}", t.namespace), "type": "DirectoryOrCreate"},
            "claimRef": {"namespace": t.namespace, "name": "static"}});
        t.apply(&json!({"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": format!("{}-{name}", t.namespace)}, "spec": spec}));
    };
    volume("first");
    let manifests: [Value; 2] = [
        claim_manifest("static", "8Mi", Some("")),
        claim_manifest("sparse", "16Mi", Some(&setting("BORG_E2E_FIXED_CLASS"))),
    ];
    manifests.iter().for_each(|manifest| t.apply(manifest));
    t.allow_root();
    t.as_root_in("static", "echo static > file");
    t.as_root_in("charted", "echo charted > file");
    t.as_root_in("sparse", "truncate -s 200M hole");
    let create = |flags: &str| t.plugin("schedule create --to photos --run-as 0").words(flags);
    create("all --selector").arg("").arg("--cron").arg(never_soon()).ok();
    t.plugin("schedule run all").ok();
    let dump = |script: &str| create("sql --dump-image").arg(t.server_image()).words("-- sh -c").arg(script);
    dump("exit 1").exits(1).notes("the run has failed");
    let table = t.plugin("coverage").exits(3).notes("The dump").stdout;
    assert!(table.lines().all(|row| row.contains("Failing") == row.starts_with("<dump>")), "{table}");
    t.plugin("schedule delete sql").ok();
    dump("echo rows > /dump/sql").ok().prints("Completed");
    dump("echo rows > /dump/sql").ok().prints("exists already").never_shows("Completed");
    t.plugin("coverage").ok();

    t.kubectl("delete namespace").arg(&t.namespace).ok();
    t.create_namespace();
    t.allow_root();
    t.plugin("restore --all --from photos --timeout 40s").exits(1).notes("kubectl borg undelete photos");
    t.plugin("undelete photos --yes").ok();
    t.kubectl(&format!("delete pv {}-first", t.namespace)).ok();
    volume("second");
    // The second volume has the directory of the first.
    t.plugin("restore --all --from photos").exits(1).notes("The PVC static holds data").never_shows("will differ");
    t.plugin("restore static --timeout 1s --from photos").exits(1).notes("timed out after 1s");
    assert_eq!(t.as_root_in("sql-restored", "cat sql"), "rows\n");
    assert_eq!(t.as_root_in("sparse", "stat -c %s hole"), format!("{}\n", 200 << 20));
    manifests.iter().for_each(|manifest| t.apply(manifest));
    t.run("helm install shop chart -n").arg(&t.namespace).ok();
    chart("2Mi");
    t.run("helm upgrade shop chart -n").arg(&t.namespace).ok();
    t.kubectl(&format!("delete pv --wait=false {}-second", t.namespace)).ok();
}
