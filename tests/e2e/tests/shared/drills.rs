//! Drills, which prove that an archive restores.

use borg_e2e::{Sandbox, eventually, never_soon};
use serde_json::json;

#[test]
fn a_drill_passes_on_a_good_dump_and_fails_on_one_that_is_cut_short() {
    let t = Sandbox::with_repository("");
    t.create_claim("data", "64Mi", None);
    let dump = |pipe: &str| json!(["sh", "-ec", format!("seq 100000 | gzip {pipe} > /dump/rows.gz")]);
    // The check fails if it can find the ssh key or the passphrase.
    let check = "! grep -rqs -e 'PRIVATE KE[Y]' -e 'correct hors[e]' /etc/borg* /tmp /run /restore /proc/[0-9]*/environ || exit 9
        gzip -t /restore/rows.gz";
    let volumes = json!([{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]);
    let source = json!({"dump": {"image": t.server_image(), "command": dump("")}, "volumes": volumes});
    t.apply(&t.schedule_manifest(&json!({"source": source, "schedule": never_soon(), "keep": 2})));
    t.plugin("schedule drill db").exits(1).notes("has no archive");
    let passed = t.run_schedule();
    t.plugin("schedule drill db").ok().prints("was read and decrypted");
    t.plugin("schedule set db --drill-storage 64Mi --drill-image")
        .arg(t.server_image())
        .arg("--drill-command")
        .arg(check)
        .ok();
    t.plugin("schedule drill db").ok().prints("passed the check");
    assert_eq!(t.metric("borg_schedule_restorable", "db").unwrap(), "1");
    t.plugin("coverage").ok().prints("passed");

    t.patch("borgschedule db", &json!({"spec": {"source": {"dump": {"command": dump("| head -c 100000")}}}}));
    t.run_schedule();
    t.plugin("schedule set db --drill").arg("* * * * *").ok();
    let message = t.until_condition("borgschedule db", "Restorable", "DrillFailed");
    assert!(message.contains("unexpected end of file"), "{message}");
    t.plugin("schedule set db --drill").arg(never_soon()).ok();
    t.plugin("schedule status db").exits(3).prints("did not pass the check");
    t.plugin("coverage").exits(3).prints("Failing").prints("failed");
    eventually("the metric shows it", || t.metric("borg_schedule_restorable", "db").unwrap() == "0");
    t.advised(&message, "schedule drill").exits(1).notes("did not pass the check");
    assert_eq!(t.runs().len(), 2);
    t.run_schedule();
    assert_eq!((t.archives().len(), &t.archives()[0]), (3, &passed), "the archive that passed last stays");
    eventually("no drill keeps its volume", || !t.kubectl("get pvc -o name").ok().stdout.contains("drill"));
}
