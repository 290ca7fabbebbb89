//! What paths, excludes and owners do to an archive and to its restore.

use std::os::unix::process::ExitStatusExt;

use borg_e2e::{Sandbox, eventually, never_soon};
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
        "mkdir -p node_modules app/node_modules real; touch node_modules/a app/node_modules/b app/main real/c; ln -s real link; mkdir -m 0 private secret; mkdir cache; touch cache/a",
    );
    t.schedule_data("--exclude **/node_modules --exclude private/ --exclude secret/* --exclude cache/");
    let archive = t.run_schedule();
    t.borg("list --short")
        .arg(format!("::{archive}"))
        .ok()
        .prints("app/main")
        .prints("cache\n")
        .never_shows("cache/")
        .never_shows("node_modules")
        .never_shows("private");

    let with = |source| {
        t.patch("borgschedule db", &json!({"spec": {"source": source}}));
        t.until_schedule("Scheduled");
        t.plugin("schedule run db")
    };
    with(json!({"paths": ["link"]})).exits(1).notes("is a symbolic link to real");
    with(json!({"paths": ["app", "real"], "excludes": ["real"]})).exits(1).notes("The path real is not in the archive");
    with(json!({"paths": ["app"], "excludes": ["main", "/v/cache/*", "re:^/app", "**/node_modules"]}))
        .ok()
        .prints("The exclude main matches nothing")
        .prints("The exclude /v/cache/* matches")
        .prints("The exclude re:^/app matches")
        .never_shows("node_modules matches");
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

#[test]
fn a_restore_follows_the_volumes_own_link_but_no_link_of_a_forged_archive() {
    let t = Sandbox::with_repository("");
    t.start_app("mkdir -p releases/5/uploads; ln -s releases/5 current; echo old > current/uploads/photo");
    t.schedule_data("--path current/uploads");
    t.run_schedule();
    t.in_app("echo new > current/uploads/photo").ok();
    t.plugin("restore db --to-claim data --path current/uploads/photo --merge --yes --backup-first=false").ok();
    assert_eq!(t.in_app("readlink current; cat releases/5/uploads/photo").ok().stdout, "releases/5\nold\n");

    let forge =
        "mkdir forged outside; touch outside/evil; cd forged; ln -s ../outside out; borg create ::forged out out/evil";
    t.plugin("connect photos -- sh -ec").arg(forge).ok();
    t.plugin("restore db --archive forged").exits(1).notes("has out/evil below the symbolic link out");
    assert!(!t.has("pvc db-restored"));

    // Here the link `a` leads inside the volume at first, and outside later.
    let chain = "import io, sys, tarfile
tar = tarfile.open(fileobj=sys.stdout.buffer, mode='w|')
for name, kind, target in [('d', b'5', ''), ('a', b'2', 'b'), ('b', b'2', 'd'), ('a/good', b'0', ''), ('b', b'2', '/tmp'), ('a/evil', b'0', '')]:
    item = tarfile.TarInfo(name)
    item.type, item.linkname, item.mode, item.uid, item.gid = kind, target, 0o755, 1234, 1234
    tar.addfile(item, io.BytesIO())
tar.close()";
    t.plugin("connect photos -- sh -ec").arg("python3 -c \"$0\" | borg import-tar ::chain -").arg(chain).ok();
    t.plugin("restore db --archive chain --run-as 1234").exits(1).notes("a/evil").notes("malicious");
}

#[test]
fn a_pvc_with_the_longest_name_is_restored_and_a_full_repository_does_not_cost_the_cache() {
    let (t, claim) = (Sandbox::with_repository(""), "a.".repeat(126) + "z");
    t.create_claim(&claim, "1Gi", None);
    t.fill_claim(&claim, "echo precious > file");
    let create = t.plugin("schedule create all --to photos --run-as 1234 --cron").arg(never_soon());
    create.arg("--selector").arg("").ok();
    t.plugin("schedule run all").ok();
    let restored = t.plugin("restore").arg(format!("all/{claim}")).json()["claim"].take();
    assert_eq!(t.in_claim(restored.as_str().unwrap(), "cat file"), "precious\n");

    t.fill_claim(&claim, "head -c 100000000 /dev/urandom > large");
    t.plugin("schedule run all").exits(1).notes("run out of space").never_shows("cache could not");
}
