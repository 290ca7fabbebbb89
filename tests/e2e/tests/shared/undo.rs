//! The undo window: what a client with full access can no longer destroy, and what that costs.

use borg_e2e::{Harm, Sandbox, eventually, never_soon, random_bytes};
use serde_json::{Value, json};

/// Two requests in MessagePack: `open` with `create`, which fails, and then `destroy`.
const DESTROY_AFTER_CREATE: &[u8] = b"\x83\xa1i\x01\xa1m\xa4open\xa1a\x82\xa4path\xac/data/photos\xa6create\xc3\
    \x83\xa1i\x02\xa1m\xa7destroy\xa1a\x80";

fn numbers(t: &Sandbox) -> Vec<Value> {
    t.transactions().iter().map(|row| row["transaction"].clone()).collect()
}

fn undo_bytes(t: &Sandbox) -> u64 {
    t.server()["safeguards"]["undoBytes"].as_u64().unwrap()
}

fn script(t: &Sandbox, script: &str) -> borg_e2e::Run {
    t.plugin("connect photos -- sh -ec").arg(script)
}

#[test]
fn by_default_a_mistake_is_undone_and_what_is_kept_gives_way_to_a_backup() {
    let t = Sandbox::with_data("");
    let undo = |mistake: &str| {
        let (good, whole) = (t.last_transaction(), t.fingerprint());
        script(&t, mistake).env("BORG_DELETE_I_KNOW_WHAT_I_AM_DOING", "YES").ok();
        t.plugin(&format!("rollback photos --yes --to {good}")).ok();
        assert_eq!(t.fingerprint(), whole);
        t.forget_repository();
        t.expect_data();
    };
    undo("borg delete ::first; borg compact --threshold 0");
    undo("borg delete");
    t.plugin("rollback photos --discard --yes").ok();

    t.back_up("old", &random_bytes(2, 60 << 20)).ok();
    script(&t, "borg delete ::old; borg compact").ok();
    assert!(undo_bytes(&t) > 60 << 20);
    t.plugin("status photos").ok().prints("against mistakes");
    t.back_up("new", &random_bytes(3, 80 << 20)).ok();
    assert!(undo_bytes(&t) < 1 << 20);
    t.borg("check").ok();
}

#[test]
fn whatever_a_client_with_full_access_does_is_undone_across_the_servers_compactions() {
    let t = Sandbox::with_data("--undo-window 7d");
    let first = (t.last_transaction(), t.fingerprint());
    t.back_up("second", &random_bytes(2, 10 << 20)).ok().never_shows("Remote");
    let second = (t.last_transaction(), t.fingerprint());

    t.borg("delete --glob-archives *").ok();
    t.borg("compact").ok().notes("Nothing is compacted, because the repository has an undo window");
    t.borg("key change-passphrase").env("BORG_NEW_PASSPHRASE", "ransom").ok();
    let as_attacker = |commands: &str| script(&t, commands).env("BORG_PASSPHRASE", "ransom");
    as_attacker("borg delete").env("BORG_DELETE_I_KNOW_WHAT_I_AM_DOING", "YES").exits(2).notes("append-only");
    // Borg itself would let this through.
    t.write("requests", DESTROY_AFTER_CREATE);
    script(&t, &format!("eval \"$BORG_RSH borg@photos.{}.svc borg serve\" < requests > replies", t.namespace))
        .ok()
        .notes("cannot be deleted");
    let listed = numbers(&t);
    t.let_a_window_pass();
    t.until_compacted();
    assert!(t.segments().iter().all(|(_, bytes)| *bytes < 100_000) && undo_bytes(&t) > 10 << 20);
    t.plugin("status photos").ok().prints("7d; takes 10");

    as_attacker("for n in 1 2 3 4 5; do borg with-lock :: true; done").ok();
    t.plugin("compact photos").ok().prints("The undo window keeps");
    as_attacker("head -c 200000000 /dev/urandom | borg create --checkpoint-interval 1 ::flood -").exits(2);
    t.plugin("status photos").exits(3).prints("--drop-undo");
    // A client that speaks borg's protocol itself can go on to the last byte, in a transaction that it never commits.
    t.harm("cat /dev/zero > /data/photos/data/0/999 || true");
    assert!(numbers(&t).starts_with(&listed));

    t.plugin("check photos").ok();
    let flip_kept =
        Harm::Flip(50_000).script(2).replace("/data/photos/data/0/2", "$(ls /data/.borg-server/undo/*/data/0/2)");
    t.harm(&flip_kept);
    t.plugin("verify photos").exits(3).prints("the undo window keeps");
    t.plugin("status photos").exits(3).prints("not every rollback is possible");
    t.plugin(&format!("rollback photos --yes --to {}", first.0)).exits(1).notes("Nothing was changed");
    t.harm(&flip_kept);

    for (transaction, fingerprint) in [second, first] {
        t.plugin(&format!("rollback photos --yes --to {transaction}")).ok();
        assert_eq!(t.fingerprint(), fingerprint);
    }
    // What was set aside can fill the volume, depending on when the flood's last checkpoint came.
    t.plugin("rollback photos --discard --yes").ok();
    t.forget_repository();
    t.back_up("third", b"third").ok();
    t.borg("check --verify-data").ok();
    t.expect_data();
}

#[test]
fn an_append_only_schedule_stays_bounded_notices_a_vanished_archive_and_goes_on_after_a_rollback() {
    let t = Sandbox::with_repository("--undo-window 2s");
    t.new_key("web", "web");
    t.plugin("add-key photos web.pub --append-only").ok();
    let dump =
        json!({"image": t.server_image(), "command": ["sh", "-c", "head -c 25000000 /dev/urandom > /dump/data"]});
    t.apply(&t.schedule_manifest(&json!({"schedule": never_soon(), "keep": 1, "source": {"dump": dump}})));
    // Without compaction, the fourth would not fit.
    for _ in 0..4 {
        t.plugin("schedule run db").ok().never_shows("not compacted");
        t.until_compacted();
        eventually("the window has passed", || undo_bytes(&t) == 0);
    }
    assert!(t.server()["usedBytes"].as_u64() < Some(30_000_000));

    t.plugin("set photos --undo-window 7d").ok();
    t.patch(
        "borgschedule db",
        &json!({"spec": {"keep": 5, "source": {"dump": {"command": ["sh", "-c", "date > /dump/date"]}}}}),
    );
    let (kept, good) = (t.archives().remove(0), t.last_transaction());
    t.borg_as("web", &format!("delete ::{kept}")).ok();
    t.run_schedule();
    let message = t.until_condition("borgschedule db", "ArchivesVanished", "DeletedByOthers");
    t.plugin("schedule status db").exits(3).prints(&kept);
    assert_eq!(t.metric("borg_schedule_vanished_archives", "db").as_deref(), Some("1"));

    t.plugin(&format!("rollback photos --yes --to {good}")).ok();
    t.plugin("schedule run db").ok().prints("was rolled back");
    t.until_condition("borgschedule db", "ArchivesVanished", "NoneVanished");

    // A prune has no cache, so it knows of the archive only through the operator.
    t.borg(&format!("delete ::{kept}")).ok();
    t.plugin("schedule prune db").ok().prints("compacts by itself");
    t.until_condition("borgschedule db", "ArchivesVanished", "DeletedByOthers");
    t.advised(&message, "--accept-loss").ok();
    t.plugin("schedule status db").ok().never_shows("Vanished");
}

#[test]
fn without_hard_links_or_room_nothing_is_compacted_and_a_condition_says_why() {
    let t = Sandbox::with_repository("");
    t.plugin("set photos --undo-window never").ok();
    (0..60).for_each(|number| t.write(&format!("files/{number}"), random_bytes(number, 1 << 20)));
    let half_deleted =
        "borg init -e repokey; borg create ::all files; rm files/*[05]; borg create ::most files; borg delete ::all";
    script(&t, half_deleted).ok();
    // A link cannot lead to another file system.
    t.harm("mkdir /tmp/undo; rm -rf /data/.borg-server/undo; ln -s /tmp/undo /data/.borg-server/undo");
    let before = t.fingerprint();
    t.plugin("set photos --undo-window 1s").ok().notes("leaves little time");
    t.soon("UndoWindow", "NoHardLinks");
    t.plugin("compact photos").exits(1).notes("needs hard links");

    t.on_server("rm /data/.borg-server/undo").ok();
    eventually("the server has tried again", || t.server()["safeguards"]["obstacle"]["reason"] == "TooLittleRoom");
    let message = t.soon("UndoWindow", "TooLittleRoom");
    t.plugin("status photos").exits(3).prints("there is room for only");
    t.plugin("doctor photos").exits(3).prints("there is room for only");
    assert_eq!(t.metric("borg_repository_undo_window", "photos").as_deref(), Some("0"));
    assert_eq!(t.fingerprint(), before);

    t.advised(&message, "--drop-undo").exits(1).notes("--yes");
    t.advised(&message.replace("--drop-undo", "--drop-undo --yes"), "--drop-undo").ok().never_shows("keeps");
    t.soon("UndoWindow", "Undoable");
    t.plugin("set photos --unset undo-window").ok();
    t.borg("compact").ok().never_shows("Nothing is compacted");
}

#[test]
fn the_next_server_finishes_a_compaction_a_rollback_or_a_repair_that_was_interrupted() {
    let t = Sandbox::with_data("--undo-window 7d");
    t.back_up("second", &random_bytes(2, 20 << 20)).ok();
    let (good, whole) = (t.last_transaction(), t.fingerprint());
    t.plugin("export photos copy").ok();
    t.borg("delete ::second").ok();

    let crash = t.arm_crash("[ ! -e /data/photos/data/0/1 ]", 0);
    t.let_a_window_pass();
    t.after_crash(crash);
    t.until_compacted();
    assert!(undo_bytes(&t) > 20 << 20);
    t.harm("rm /data/photos/hints.*");
    t.plugin("compact photos").ok();
    t.expect_data();

    let crash = t.arm_crash("[ -e /data/photos/data/0/1 ]", 0);
    let rollback = t.plugin(&format!("rollback photos --yes --to {good}")).spawn();
    t.after_crash(crash);
    drop(rollback);
    assert_eq!((t.last_transaction(), t.fingerprint()), (good, whole.clone()));

    let largest = t.segments().into_iter().max_by_key(|(_, bytes)| *bytes).unwrap().0;
    t.harm(&Harm::Flip(50_000).script(largest));
    let crash = t.arm_crash(&format!("[ -e /data/.borg-server/repair/incoming/data-0-{largest}_* ]"), 0);
    let repair = t.plugin("repair photos --from copy").spawn();
    t.after_crash(crash);
    drop(repair);
    t.on_server("test ! -e /data/.borg-server/repair").ok();
    t.plugin("repair photos --from copy").ok();
    assert_eq!(t.fingerprint(), whole);
    t.forget_repository();
    t.borg("check --verify-data --lock-wait 60").ok();
}
