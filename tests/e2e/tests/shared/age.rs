//! A repository with so many segments and commits that the server looks at only the newest for each session.

use std::fs;

use borg_e2e::{Sandbox, eventually};
use serde_json::Value;

fn aged(flags: &str) -> Sandbox {
    let t = Sandbox::with_data(flags);
    t.add_commits(1100);
    t.back_up("second", b"second").ok();
    t.on_server("test -e /tmp/borg-server/segment-summary").ok();
    t
}

/// Without what each has done, which is known only for the latest ones.
fn transactions(t: &Sandbox, name: &str) -> Vec<Value> {
    let mut rows = t.plugin("rollback").arg(name).json()["items"].as_array().unwrap().clone();
    rows.iter_mut().for_each(|row| (row["addedBytes"], row["hasDeleted"]) = (Value::Null, Value::Null));
    rows
}

fn expect_right_size(t: &Sandbox) {
    let script = "cd /data/photos; find data index.* -type f -printf '%s\\n' | awk '{sum += $1} END {print sum}'";
    let server = t.server();
    let own = server["usedBytes"].as_u64().unwrap()
        - server["setAsideBytes"].as_u64().unwrap()
        - server["safeguards"]["undoBytes"].as_u64().unwrap();
    assert_eq!(own.to_string(), t.on_server(script).ok().stdout.trim());
}

#[test]
fn the_history_stays_small_and_every_commit_can_be_rolled_back_to() {
    let t = aged("--undo-window 7d");
    t.on_server("test $(wc -c < /data/.borg-server/history.json) -lt 30000").ok();
    let offered = transactions(&t, "photos");
    assert_eq!(offered.len(), 1103);
    expect_right_size(&t);
    t.plugin("export photos copy").ok();
    assert!(t.plugin("export photos copy").json()["sentBytes"].as_u64().unwrap() < 2000);
    fs::remove_file(t.path("copy/data/1/1500")).unwrap();
    t.plugin("export photos copy").ok();
    t.local_borg("copy", "check --repository-only").ok();

    t.plugin("create imported --storage 128Mi").ok();
    t.plugin("import imported copy").ok();
    assert_eq!(transactions(&t, "imported"), offered);

    t.plugin("compact photos --yes").ok();
    expect_right_size(&t);
    assert!(transactions(&t, "photos").starts_with(&offered));
    t.plugin(&format!("rollback photos --yes --to {}", offered[900]["transaction"])).ok();
    assert_eq!(transactions(&t, "photos"), offered[..=900]);
    t.forget_repository();
    t.back_up("third", b"third").ok();
    t.plugin(&format!("rollback photos --yes --to {}", offered[600]["transaction"])).ok();
    assert_eq!(transactions(&t, "photos"), offered[..=600]);
    t.forget_repository();
    assert_eq!(t.archives(), ["first"]);
    expect_right_size(&t);
    assert_eq!(t.server()["integrity"]["damage"].as_array().unwrap().len(), 0);
}

#[test]
fn an_old_segment_is_missed_at_once_if_it_is_deleted_and_at_the_recount_if_it_is_cut() {
    let t = aged("");
    t.plugin("export photos copy").ok();
    let finding = || t.server()["integrity"]["damage"][0]["finding"].as_str().unwrap_or_default().to_owned();
    t.harm("rm /data/photos/data/0/500");
    assert!(finding().contains("500 is missing"), "{}", finding());
    t.plugin("repair photos --from copy").ok();
    t.until_verified();
    assert_eq!(transactions(&t, "photos").len(), 1103);

    t.borg("list").ok();
    t.harm(
        "truncate -s 8 /data/photos/data/0/600; cd /tmp/borg-server; \
         sed 's/\"counted_at\":\"[0-9]*/\"counted_at\":\"2001/' segment-summary > aged; mv aged segment-summary",
    );
    eventually("the recount has found it", || finding().contains("600 is truncated"));
}
