//! Clients, runs and maintenance get the repository in the order in which they came.

use borg_e2e::{Process, Sandbox, eventually, never_soon};
use serde_json::json;

/// A backup with borg's default wait of one second, once the server has told it to wait.
fn queued(t: &Sandbox, archive: &str, notice: &str) -> Process {
    let backup = t.borg(&format!("create ::{archive} -")).env("BORG_BASE_DIR", t.path(archive)).input(archive).spawn();
    backup.note_with(notice);
    backup
}

#[test]
fn clients_and_maintenance_get_their_turns_in_order() {
    let t = Sandbox::with_data("");
    let running = t.begin_backup(&[], "running");
    let check = t.plugin("check photos").spawn();
    check.note_with("waiting: A backup");
    let wait_for_maintenance = |archive| queued(&t, archive, "Waiting for maintenance");
    let [a, b, leaving] = ["a", "b", "leaving"].map(wait_for_maintenance);
    let export = t.plugin("export photos copy").spawn();
    export.note_with("waiting: A backup");
    let last = wait_for_maintenance("last");
    leaving.signal("TERM");
    eventually("the client has left the queue", || t.server()["sessions"] == 6);
    t.advised(&check.note_with("An idle session"), "keys").ok();

    running.finish().0.exited(0);
    for process in [check, a, b, export, last] {
        process.wait().exited(0);
    }
    assert_eq!(t.archives(), ["first", "running", "a", "b", "last"]);
    let exported = t.local_borg("copy", "list --short").env("BORG_BASE_DIR", t.path("reader")).ok().stdout;
    assert!(exported.starts_with("first\nrunning\na\nb\n"), "{exported}");
}

#[test]
fn maintenance_that_is_suspended_loses_its_turn_and_says_so() {
    let t = Sandbox::with_data("");
    let running = t.begin_backup(&[], "running");
    let compact = t.plugin("compact photos").spawn();
    compact.note_with("waiting: A backup");
    compact.signal("STOP");
    let next = queued(&t, "next", "Waiting for maintenance");
    running.finish().0.exited(0);
    next.wait().exited(0);
    compact.signal("CONT");
    compact.wait().exited(1).notes("did not answer").notes("nothing was changed");
}

#[test]
fn an_idle_reader_is_named_holds_up_no_other_reader_and_ends_a_wait_as_borg_would() {
    let t = Sandbox::with_data("");
    // Like a mount, this keeps a shared lock and asks for nothing more.
    let script = "borg extract --stdout ::first | { head -c 1 >/dev/null; echo reading; until [ -e over ]; do sleep 0.2; done; }";
    let reader = t.plugin("connect photos -- sh -c").arg(script).env("BORG_BASE_DIR", t.path("reader")).spawn();
    reader.line_with("reading");
    let key = t.run("ssh-keygen -lf .ssh/id_ed25519.pub").ok().stdout.split(' ').nth(1).unwrap().to_owned();
    for flags in ["", "--lock-wait 0"] {
        let impatient = t.borg(&format!("create {flags} ::impatient -")).input("x");
        impatient.exits(2).notes(&key).notes("borg mount").notes("Failed to create/acquire the lock");
    }

    let patient =
        t.borg("create --lock-wait 600 ::patient -").env("BORG_BASE_DIR", t.path("patient")).input("x").spawn();
    patient.note_with("An idle session");
    let compact = t.plugin("compact photos").spawn();
    compact.note_with(&key);
    t.expect_data();
    t.write("over", "");
    for process in [reader, patient, compact] {
        process.wait().exited(0);
    }
    assert_eq!(t.archives(), ["first", "patient"]);
}

#[test]
fn the_servers_own_compaction_takes_its_turn_but_holds_nobody_up_behind_an_idle_session() {
    let t = Sandbox::with_data("--undo-window 1h");
    let running = t.begin_backup(&[], "running");
    t.let_a_window_pass();
    eventually("the chore has stepped back", || {
        t.kubectl("logs deployment/photos").ok().stdout.contains("An idle session")
    });
    t.borg("list --bypass-lock").env("BORG_BASE_DIR", t.path("reader")).ok().prints("first");
    running.finish().0.exited(0);
    t.until_compacted();
}

#[test]
fn a_run_keeps_its_turn_from_its_first_command_to_its_last() {
    let t = Sandbox::with_data("");
    t.apply(&t.schedule_manifest(&json!({"schedule": never_soon()})));
    let running = t.begin_backup(&[], "running");
    let run = t.plugin("schedule run db").spawn();
    assert!(run.line_with("An idle session").contains(&format!("keys photos -n {}`", t.namespace)));
    let list = t.borg("list --short --lock-wait 600").env("BORG_BASE_DIR", t.path("reader")).spawn();
    list.note_with("Waiting for the clients that came earlier");
    running.finish().0.exited(0);
    run.wait().exited(0);
    list.wait().exited(0).prints(".db.").never_shows(".partial");
}
