//! An intruder with an append-only key, and how `rollback` undoes the damage.

use borg_e2e::{Sandbox, Terminal};

#[test]
fn deleted_archives_and_an_overwritten_repokey_are_rolled_back() {
    let t = Sandbox::with_data("");
    t.new_key("web", "web");
    t.plugin("add-key photos web.pub --append-only").ok();
    t.borg_as("web", "create ::second -").input("second").ok();
    let good = t.transactions().pop().unwrap();
    let good_write = t.server()["lastWrite"].take();

    t.borg_as("web", "delete --glob-archives *").ok();
    t.borg_as("web", "compact").ok();
    assert_eq!(t.borg("list").ok().stdout, "");
    t.borg("info").ok();
    t.borg_as("web", "key change-passphrase").env("BORG_NEW_PASSPHRASE", "ransom").ok();
    t.borg("list").exits(2).notes("is incorrect");
    t.kubectl("delete pod -l borg.kopf.dev/repository=photos").ok();

    t.plugin("compact photos").exits(1).notes("append-only").notes("--yes");
    let table = t.plugin("rollback photos").ok().notes("The repokey was replaced").notes("by web").stdout;
    let authors: Vec<&str> = table.lines().map(|line| line.split_whitespace().last().unwrap()).collect();
    assert_eq!(authors, ["KEY", "me@laptop", "me@laptop", "web", "web", "web"]);
    t.plugin("remove-key photos web").ok();
    t.plugin("compact photos").exits(1).notes("append-only");

    let rollback = format!("rollback photos --to {}", good["transaction"]);
    t.plugin(&rollback).exits(1).notes("--yes");
    let said = t.plugin(&rollback).arg("--yes").ok().stdout;
    t.plugin(&rollback).arg("--yes").ok().prints("already");
    assert_eq!((t.transactions().pop().unwrap(), t.server()["lastWrite"].take()), (good, good_write));

    // This client has seen the emptied repository, so it has to run the commands that `rollback` printed.
    t.borg("info").exits(2).notes("was rolled back").notes("borg delete --cache-only");
    let remedy: Vec<&str> = said.split('`').skip(1).step_by(2).collect();
    t.plugin("connect photos -- sh -ec").arg(remedy.join("\n")).ok();
    t.borg("info").ok();
    t.expect_data();
    t.expect_archive("second", b"second");
    t.back_up("third", b"third").ok();
    t.borg("check --verify-data").ok().never_shows("rolled back");

    t.plugin("status photos").ok().prints("Set aside");
    t.on_server("ls /data/.borg-server/set-aside/*/config /data/.borg-server/set-aside/*/data/0/*").ok();
    t.plugin("rollback photos --discard --yes").ok();
    assert_eq!(t.server()["setAsideBytes"], 0);
}

#[test]
fn without_an_undo_window_no_point_from_before_a_compaction_is_offered() {
    let t = Sandbox::with_data("--undo-window never");
    for compaction in ["connect photos -- compact", "compact photos"] {
        t.borg("create ::{now:%s.%f} -").input(compaction).ok();
        let before = t.transactions();
        t.plugin(compaction).ok();
        let after = t.transactions();
        assert!(before.len() >= 2 && after.len() == 1 && !before.contains(&after[0]), "{before:?} {after:?}");
        t.plugin(&format!("rollback photos --yes --to {}", before.last().unwrap()["transaction"]))
            .exits(1)
            .notes("no transaction");
    }

    let number = t.transactions()[0]["transaction"].to_string();
    t.new_key("other", "other");
    t.plugin("add-key photos other.pub").ok();
    t.borg_as("other", "delete ::first").ok();
    let terminal = Terminal::new(&t);
    let choose = || {
        terminal.enter("clear; kubectl borg rollback photos; echo code=$?");
        terminal.until_shown("Transaction to return to");
        terminal.enter(&number);
        terminal.until_shown("Type \"photos\"");
    };
    choose();
    t.borg_as("other", "create ::meanwhile -").input("meanwhile").ok();
    terminal.enter("photos");
    terminal.until_shown("since you were asked to confirm");
    terminal.until_shown("code=1");
    choose();
    terminal.enter("photos");
    terminal.until_shown("code=0");
    terminal.until_shown("other wrote after that time");
    t.expect_data();
}
