//! What paths, excludes and owners do to an archive and to its restore.

use std::os::unix::process::ExitStatusExt;

use borg_e2e::{Sandbox, eventually};
use serde_json::json;

const OWNERS: &str = "stat -c '%n %u:%g %a' html html/uploads html/uploads/photo";

#[test]
fn a_path_keeps_its_parents_and_root_is_refused_where_it_cannot_run() {
    let t = Sandbox::with_repository("");
    t.start_app("true");
    t.stop_app();
    t.allow_root();
    let before = t.as_root_in(
        "data",
        &format!("mkdir -p html/uploads; echo p > html/uploads/photo; echo i > html/index; chown -R 33:33 html; chmod 00755 html; {OWNERS}"),
    );
    t.schedule_data("--path html/uploads --run-as 0");
    t.run_schedule();

    let enforce = "pod-security.kubernetes.io/enforce=restricted";
    t.kubectl("label --overwrite namespace").arg(&t.namespace).arg(enforce).ok();
    t.plugin("schedule delete db").ok();
    let restore = || t.plugin("restore db --from photos --passphrase-file -").input("correct horse");
    let message = restore().exits(1).notes("enforces Pod Security restricted").stderr;
    eventually("the restore has left nothing behind", || {
        !t.kubectl("get borgschedule,jobs,secrets,pvc -o name").ok().stdout.contains("restore")
    });
    t.advised(&message, "label").ok();
    restore().ok();
    assert_eq!(t.as_root_in("db-restored", &format!("{OWNERS}; ls html")), before + "uploads\n");
}

#[test]
fn the_advice_for_private_files_of_two_owners_works() {
    let t = Sandbox::with_repository("");
    t.start_app("echo mine > mine; chmod 600 mine");
    t.allow_root();
    t.as_root_in("data", "echo theirs > theirs; chown 4321:4321 theirs; chmod 600 mine theirs");
    t.schedule_data("");
    let message = t.plugin("schedule run db").exits(1).notes("theirs").notes("owner 4321:4321, mode 0600").stderr;
    t.advised(&message, "label").ok();
    t.advised(&message, "patch").ok();
    t.until_schedule("Scheduled");
    t.run_schedule();
    t.plugin("restore db").ok();
    assert_eq!(t.as_root_in("db-restored", "stat -c %u mine theirs"), "1234\n4321\n");
}

#[test]
fn paths_and_excludes_leave_nothing_out_and_let_nothing_in_silently() {
    let t = Sandbox::with_repository("");
    t.start_app(
        "mkdir -p node_modules app/node_modules real; touch node_modules/a app/node_modules/b app/main real/c; ln -s real link",
    );
    t.schedule_data("--exclude **/node_modules");
    let archive = t.run_schedule();
    t.borg("list --short").arg(format!("::{archive}")).ok().prints("app/main").never_shows("node_modules");

    let with = |source| {
        t.patch("borgschedule db", &json!({"spec": {"source": source}}));
        t.until_schedule("Scheduled");
        t.plugin("schedule run db")
    };
    with(json!({"paths": ["link"]})).exits(1).notes("is a symbolic link to real");
    with(json!({"paths": ["app", "real"], "excludes": ["real"]})).exits(1).notes("The path real is not in the archive");
    with(json!({"paths": ["app"], "excludes": ["main"]})).ok().prints("The exclude main matches nothing");
}

#[test]
fn an_interrupted_restore_says_whether_it_goes_on_and_a_used_pvc_is_named() {
    let t = Sandbox::with_repository("");
    t.start_app("echo precious > file");
    t.schedule_data("");
    t.run_schedule();
    t.plugin("restore db --to-claim data --path file --yes").ok().notes("The pod app is using it");

    let backup = t.begin_backup(&[], "in-the-way");
    let restore = t.plugin("restore db --from photos --passphrase-file -").input("correct horse").spawn();
    restore.note_with("Nothing is restored yet");
    restore.signal("INT");
    assert_eq!(restore.wait().notes("was stopped before it was complete").status.signal(), Some(2));
    eventually("the restore has left nothing behind", || {
        !t.kubectl("get borgschedule,jobs,secrets,pvc -o name").ok().stdout.contains("restore")
    });
    backup.finish().0.exited(0);
    t.plugin("restore db").ok();
    assert_eq!(t.in_claim("db-restored", "cat file"), "precious\n");
}
