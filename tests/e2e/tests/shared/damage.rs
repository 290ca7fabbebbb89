//! Files that vanish from the server's volume or go bad, and the ways out that the messages name.

use std::fs;

use borg_e2e::{Output, Run, Sandbox, condition, eventually, never_soon, random_bytes};
use serde_json::json;

const CODE: &str = "[repository-damaged]";
const LARGEST_SEGMENT: &str = "/data/photos/data/0/$(ls -S /data/photos/data/0 | head -1)";
const LAST_SEGMENT: &str = "/data/photos/data/0/$(ls /data/photos/data/0 | sort -n | tail -1)";

/// Borg as a client that has seen no state of the repository.
fn as_new_client(t: &Sandbox, borg: Run) -> Run {
    borg.env("BORG_BASE_DIR", t.path(&format!("client-{}", fastrand::u32(..))))
}

/// Runs `borg compact` with the key of the schedule `db`.
fn compact_as_schedule(t: &Sandbox) -> Output {
    let script = "kubectl get secrets -l borg.kopf.dev/schedule=db \
        -o go-template='{{range .items}}{{range .data}}{{base64decode .}}{{\"\\n\"}}{{end}}{{end}}' \
        | sed -n '/BEGIN OPENSSH/,/END OPENSSH/p' > schedule; chmod 600 schedule";
    t.run("sh -ec").arg(script).ok();
    // `connect -i` takes only the keys in the spec.
    let script = "BORG_RSH=$(printf %s \"$BORG_RSH\" | sed 's|.ssh/id_ed25519|schedule|') borg compact --lock-wait 30";
    t.plugin("connect photos -- sh -ec").arg(script).ok()
}

fn used(t: &Sandbox) -> u64 {
    t.server()["usedBytes"].as_u64().unwrap()
}

#[test]
fn a_lost_commit_is_reported_everywhere_until_it_is_put_back_or_accepted() {
    let t = Sandbox::with_data("");
    t.soon("Verified", "NotChecked");
    t.back_up("second", b"second").ok();
    t.harm(&format!("rm {LAST_SEGMENT}"));
    // This makes borg fall back to the previous commit, after which only the server knows of the loss.
    t.plugin("check photos").exits(1).notes("has lost its commit").notes("repair photos");
    t.plugin("check photos --put-back").ok().prints("Put back");
    t.expect_archive("second", b"second").never_shows(CODE);
    t.soon("Verified", "CheckPassed");
    t.plugin("status photos").ok().prints("Checked");
    t.plugin("export photos copy").ok();

    // Without the manifest too, the server cannot write the commit again.
    t.harm(&format!("rm {LAST_SEGMENT}; rm {LAST_SEGMENT}"));
    t.plugin("export photos copy").exits(1).notes("has lost its commit");
    // Neither borg's fallback nor a later backup makes the export give up the only copy of that commit.
    as_new_client(&t, t.borg("list")).ok().notes(CODE).never_shows("second");
    t.plugin("export photos copy").exits(1).notes("is left as it is");
    as_new_client(&t, t.back_up("third", b"third")).ok().notes(CODE);
    t.plugin("export photos copy").exits(1).notes("is left as it is");
    as_new_client(&t, t.run("borg list copy")).ok().prints("second");
    t.kubectl("delete pod -l borg.kopf.dev/repository=photos").ok();
    t.plugin("check photos").exits(1).notes("has lost its commit");
    let message = t.soon("Verified", "CommitLost");
    assert_eq!(condition(&t.resource(), "Ready")["status"], "True");
    t.plugin("status photos").exits(3).prints("has lost its commit");
    t.plugin("doctor photos").exits(3).prints("has lost its commit");
    t.plugin("list").ok().prints("Ready (damaged)");
    assert_eq!((&t.row()["state"], &t.row()["verified"]), (&json!("Ready"), &json!(false)));
    t.kubectl("get events --field-selector reason=CommitLost").ok().prints("Warning");
    assert_eq!(t.metric("borg_repository_verified", "photos").as_deref(), Some("0"));
    t.plugin("compact photos").exits(1).notes("only copy left");

    t.advised(&message, "repair").exits(1).notes("cannot be written again");
    t.on_server("ls /data/.borg-server/set-aside/*/data/0/*").ok();
    t.advised(&message, "--accept-loss").ok();
    t.plugin("status photos").ok();
    assert_eq!(t.plugin("check photos").json(), json!({"sound": true}));
    t.plugin("export photos copy").ok().notes("held indefinitely");
}

#[test]
fn a_deleted_config_or_repository_is_damage_and_not_a_new_beginning() {
    let t = Sandbox::with_data("");
    t.plugin("export photos copy").ok();
    let id = t.server()["repositoryId"].take();
    t.harm("rm /data/photos/config");
    assert_eq!((t.server()["initialized"].take(), t.server()["repositoryId"].take()), (json!(true), id.clone()));
    for (command, code) in [("status", 3), ("doctor", 3), ("check", 1), ("compact", 1)] {
        let said = t.plugin(command).arg("photos").exits(code).never_shows("borg init");
        assert!((said.stdout + &said.stderr).contains("repair photos"), "{command}");
    }
    t.borg("list").exits(2).notes(CODE);
    let message = t.soon("Verified", "ConfigMissing");
    assert_eq!(t.resource()["status"]["repositoryId"], id);
    t.advised(&message, "repair").ok();
    t.expect_data().never_shows(CODE);

    t.harm("rm -r /data/photos/data");
    let message = t.plugin("status photos").exits(3).prints("segments are gone").never_shows("borg init").stdout;
    t.advised(&message, "--accept-loss").ok();
    t.advised(&message.replace("DIR", "copy"), "import").ok();
    t.expect_data().never_shows(CODE);
    t.plugin("status photos").ok();
}

#[test]
fn no_schedule_compacts_after_a_lost_history() {
    let t = Sandbox::with_data("");
    t.apply(&t.schedule_manifest(&json!({"schedule": never_soon()})));
    t.new_key("web", "web");
    t.plugin("add-key photos web.pub --append-only").ok();
    t.borg_as("web", "delete ::first").ok();
    t.plugin("remove-key photos web").ok();
    eventually("the schedule has access", || t.resource()["status"]["schedules"].is_array());
    let is_not_compacted = || used(&t) > Sandbox::data().len() as u64;

    t.harm("truncate -s 100 /data/.borg-server/history.json");
    compact_as_schedule(&t).notes("[compaction-withheld]").never_shows(CODE);
    assert!(is_not_compacted());
    t.on_server("test $(cat /data/.borg-server/history.json.damaged-* | wc -c) = 100").ok();
    t.back_up("second", b"second").ok().notes("found damaged or deleted");
    t.plugin("check photos").ok().notes("found damaged or deleted");
    t.plugin("compact photos").exits(1).notes("lost its record");
    t.plugin("status photos").exits(3);
    let message = t.soon("Verified", "HistoryLost");
    t.advised(&message, "borg list").ok().prints("second");
    t.advised(&message, "--accept-loss").ok();
    t.plugin("status photos").ok();
    compact_as_schedule(&t).notes("[compaction-withheld]");
    assert!(is_not_compacted());

    t.harm("rm -r /data/.borg-server");
    let message = t.plugin("status photos").exits(3).stdout;
    t.advised(&message, "--accept-loss").ok();
    t.advised(&message.replace("compact photos", "compact photos --yes"), "compact").ok();
    assert!(!is_not_compacted());
}

#[test]
fn an_export_keeps_what_the_repository_has_lost_and_gives_it_back() {
    let t = Sandbox::with_data("");
    for command in ["export photos sftp://nas/backups", "export photos me@nas:backups", "import photos s3://bucket"] {
        t.plugin(command).exits(2).notes("is a URL").notes("write \"./");
    }
    assert!(!t.path("sftp:").exists());
    t.plugin("export photos copy").ok();

    t.harm(&format!("printf damage | dd of={LARGEST_SEGMENT} bs=1 seek=5000 conv=notrunc"));
    t.plugin("export photos copy").exits(1).notes("is left as it is");
    t.plugin("export photos fresh").exits(1).notes("fresh is incomplete");
    let message = t.plugin("check photos").exits(1).stderr;
    t.advised(&message.replace("DIR", "copy"), "--from").ok().prints("Put back");
    t.plugin("export photos copy").ok().never_shows("held");

    // Only the repairing session sees this loss.
    let repair = t.borg("check --repair").env("BORG_CHECK_I_KNOW_WHAT_I_AM_DOING", "YES");
    t.harm(&format!("rm {LARGEST_SEGMENT}"));
    repair.output().notes(CODE);
    t.plugin("check photos").ok().notes("archives may lack files").notes("borg extract -n");
    t.plugin("check photos --archives-checked").ok();
    let message = t.plugin("export photos copy --keep 1s").ok().notes("warning: the repository has lost data").stderr;
    t.plugin("compact photos").ok();
    t.plugin("export photos copy --keep 1s").ok().notes("is kept until").never_shows("warning");
    let states = || fs::read_dir(t.path("copy/.kubectl-borg/set-aside")).unwrap().count();
    eventually("only the held state is left", || t.plugin("export photos copy").succeeds() && states() == 1);

    t.advised(&message.replace("NEW_DIR", "earlier"), "--recover").env("KUBECONFIG", "/absent").ok();
    as_new_client(&t, t.run("borg extract earlier::first")).ok();
    assert!(fs::read(t.path("stdin")).unwrap() == Sandbox::data());
    t.advised(&message, "--release-held").exits(1).notes("--yes");
    t.advised(&message.replace("--release-held", "--release-held --yes"), "--release-held").ok();
    assert_eq!(states(), 0);
}

#[test]
fn when_set_aside_data_fills_the_volume_the_advice_is_to_discard_it() {
    let t = Sandbox::with_data("");
    let last = t.last_transaction();
    as_new_client(&t, t.back_up("large", &random_bytes(1, 70 << 20))).ok();
    t.plugin(&format!("rollback photos --yes --to {last}")).ok();
    let more = random_bytes(2, 30 << 20);
    t.back_up("more", &more).exits(2);

    let discard = "rollback photos --discard";
    t.borg("list").ok().notes(&format!("rollback photos -n {} --discard", t.namespace)).never_shows(CODE);
    t.plugin("status photos").exits(3).prints(discard);
    t.plugin("doctor photos").exits(3).prints(discard);
    let message = t.until("Full", "OutOfSpace");
    t.plugin("list").ok().prints("Ready (full)");
    t.advised(&message.replace("--discard", "--discard --yes"), "--discard").ok();
    t.back_up("more", &more).ok();
}

#[test]
fn a_restore_that_cannot_finish_leaves_the_files_in_the_pvc_alone() {
    let t = Sandbox::with_repository("");
    t.start_app("head -c 3000000 /dev/urandom > large");
    t.schedule_data("");
    t.run_schedule();
    t.in_app("echo newer > large").ok();
    for own in ["photos", "db-borg-cache"] {
        t.plugin("restore db --yes --to-claim").arg(own).exits(1).notes("nothing is restored into it");
    }
    t.plugin("restore db --to-claim small --storage 4Mi").ok();
    let small = json!({"persistentVolumeClaim": {"claimName": "small"}});
    t.in_pod(1234, &small, "cd /mnt; echo newer > large; head -c 3000000 /dev/urandom > other");
    t.plugin("restore db --yes --merge --to-claim small").exits(1).notes("Make room in the PVC");
    assert_eq!(t.in_claim("small", "cat large"), "newer\n");
    let restore_fails = || {
        let output = t.plugin("restore db --yes --to-claim data --path large --backup-first=false").exits(1);
        assert_eq!(t.in_app("cat large").ok().stdout, "newer\n");
        output.notes("the PVC data is unchanged").never_shows("Traceback")
    };

    t.harm(&format!("printf damage | dd of={LARGEST_SEGMENT} bs=1 seek=1500000 conv=notrunc"));
    restore_fails().notes("kubectl borg verify photos");
    let message = t.plugin("check photos").exits(1).stderr;
    t.until_condition("borgschedule db", "BackedUp", "RepositoryDamaged");
    t.plugin("schedule status db").exits(3).prints("is damaged");
    restore_fails().notes(CODE).never_shows("-n NAMESPACE");

    let message = t.advised(&message, "--accept-loss").ok().stderr;
    t.advised(&message, "--repair").env("BORG_CHECK_I_KNOW_WHAT_I_AM_DOING", "YES").output();
    // Borg 1.2.4 writes the archives that it repairs without their authentication.
    t.plugin("schedule authenticate db --yes").ok();
    restore_fails().notes("--to-claim NEW_NAME");
    t.plugin("restore db").exits(1).notes("with zeros");
}
