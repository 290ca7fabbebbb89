//! `compact`, `check` and `unlock`.

use borg_e2e::{Sandbox, eventually, random_bytes};

#[test]
fn upkeep_waits_behind_a_backup_frees_space_and_is_no_write() {
    let t = Sandbox::with_repository("");
    t.plugin("check photos").exits(1).notes("`borg init` has not run");
    t.borg("init --encryption=repokey --append-only").ok();
    t.back_up("old", &random_bytes(1, 5 << 20)).ok();
    t.borg("delete ::old").ok();

    let backup = t.begin_backup(&[], "running");
    t.plugin("unlock photos").exits(1).notes("a running session holds the lock");
    t.plugin("check photos --timeout 1s").exits(1).notes("timed out after");
    // A command that is interrupted while it waits must never take effect.
    let abandoned = t.plugin("rollback photos --to 1 --yes").spawn();
    abandoned.note_with("waiting: A backup");
    drop(abandoned);
    let check = t.plugin("check photos").spawn();
    check.note_with("waiting: A backup");
    let (output, bytes) = backup.finish();
    output.exited(0);
    check.wait().exited(0).prints("No errors found in photos").notes("Checking segments: ");

    let before = t.server();
    t.plugin("compact photos").exits(1).notes("append-only");
    let freed = t.plugin("compact photos --yes").json()["freedBytes"].as_u64().unwrap();
    let after = t.server();
    assert!(freed > 5 << 20 && before["usedBytes"].as_u64().unwrap() - freed == after["usedBytes"], "{freed}");
    assert!(after["lastWrite"].is_string() && after["lastWrite"] == before["lastWrite"]);
    t.on_server("grep -x 'append_only = 1' /data/photos/config").ok();
    t.expect_archive("running", &bytes);
}

#[test]
fn a_backup_waits_for_upkeep_and_damage_is_found() {
    let t = Sandbox::with_data("");
    // Real maintenance holds the lock too briefly to test against, so this takes the lock by hand.
    let turn = t
        .on_server("flock /tmp/borg-server/gate sh -c 'echo taken; until [ -e /tmp/over ]; do sleep 0.2; done'")
        .spawn();
    turn.line_with("taken");
    let backup = t.borg("create ::patient -").input("patient").spawn();
    backup.note_with("Waiting for maintenance");
    t.plugin("doctor photos").ok();
    t.on_server("touch /tmp/over").ok();
    backup.wait().exited(0);
    eventually("the session has ended", || t.server()["sessions"] == 0);

    t.on_server("cd /data/photos/data/0; printf damage | dd of=$(ls -S | head -1) bs=1 seek=5000 conv=notrunc").ok();
    t.plugin("check photos").exits(1).notes("checksum mismatch").notes("borg has found damage");

    // Borg blocks forever on a segment that is a named pipe, so the check ends only when the user disconnects.
    t.on_server("cd /data/photos/data/0; rm 0; mkfifo 0").ok();
    let endless = t.plugin("check photos").spawn();
    endless.note_with("Checking segments");
    drop(endless);
    eventually("the check has stopped", || t.server()["sessions"] == 0);
}
