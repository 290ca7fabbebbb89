//! Restoring in place: `--exact`, `--dry-run`, and what is in the way.

use borg_e2e::{Sandbox, setting};

fn sql(script: &str) -> String {
    format!("python3 -c \"import os, sqlite3; db = sqlite3.connect('db.sqlite', isolation_level=None); {script}\"")
}

#[test]
fn an_exact_restore_removes_a_newer_wal_and_nothing_that_the_backup_left_out() {
    let t = Sandbox::with_repository("");
    let fill = sql(
        "db.executescript('pragma journal_mode=wal; create table t(n); insert into t values (1), (2), (3)'); db.close()",
    );
    t.start_app(&format!(
        "{fill}; mkdir cache tagged sealed dir; echo 'Signature: 8a477f597d28d172789f06886806bc55' > tagged/CACHEDIR.TAG
        for name in cache/a tagged/a sealed/a dir/a file old.tmp; do echo old > $name; done; chmod 555 sealed"
    ));
    t.schedule_data("--exclude cache --exclude *.tmp --exclude-caches --compression zstd,3");
    let archive = t.run_schedule();
    t.borg("info").arg(format!("::{archive}")).ok().prints("--compression=zstd,3");
    t.in_app(&format!("{} || true", sql("db.execute('delete from t'); os.kill(os.getpid(), 9)"))).ok();
    t.in_app(
        r#"test -s db.sqlite-wal; rm -r file dir tagged/CACHEDIR.TAG; mkdir -p file new/deep mixed; ln -s cache dir; chmod 755 sealed
        for name in cache/a cache/b tagged/b sealed/a sealed/b file/x.tmp new/deep/a mixed/a mixed/b.tmp "$(printf 'B\374')" "$(printf '\374.tmp')"
        do echo new > "$name"; done; chmod 555 sealed new/deep"#,
    )
    .ok();
    let tree =
        r"find . -path ./lost+found -prune -o -type f -print | grep -av sqlite | cat -v | LC_ALL=C sort | tr '\n' ' '";
    let before = t.in_app(tree).ok().stdout;

    let restore = || t.plugin("restore db --to-claim data --exact");
    let preview = restore().arg("--dry-run").ok().stdout;
    let mut changes: Vec<String> =
        preview.lines().map(|line| line.split_whitespace().collect::<Vec<_>>().join(" ")).collect();
    changes.sort();
    assert_eq!(
        changes.join(", "),
        "add dir/a, add tagged/CACHEDIR.TAG, move aside file, remove B\\xfc, remove db.sqlite-shm, remove db.sqlite-wal, \
         remove mixed/a, remove new, remove new/deep, remove new/deep/a, remove sealed/b, replace dir, replace file, replace sealed/a"
    );
    let in_use = restore().words("--yes --path .").exits(1).notes("the pod app uses the PVC data").stderr;
    restore().words("--yes --path db.sqlite").exits(1).notes("--path db.sqlite-wal");
    t.advised(&in_use, "delete").ok();
    t.plugin("schedule set db --exclude new").ok();
    restore().exits(1).notes("will be removed").notes("--yes");
    t.plugin("restore db --to-claim data --yes").exits(1).notes("--exact").notes("--merge");

    let rename =
        || t.plugin("connect photos --").arg(format!("{}/borg", setting("BORG_E2E_NEWER_CLIENTS"))).arg("rename");
    rename().arg(format!("::{archive}")).arg(format!("{archive}.partial")).ok();
    restore().words("--yes --archive").arg(format!("{archive}.partial")).exits(1).notes("not known to be complete");
    rename().arg(format!("::{archive}.partial")).arg(&archive).ok();

    let as_app = |script: &str| {
        let mut spec = t.pod_spec(
            1234,
            &serde_json::json!({"persistentVolumeClaim": {"claimName": "data"}}),
            &format!("cd /mnt; {script}"),
        );
        spec["securityContext"]["fsGroupChangePolicy"] = "OnRootMismatch".into();
        t.run_pod(spec)
    };
    let done = restore().arg("--yes").ok().notes("moved-aside").prints("Paths that were removed: 8");
    let count = sql("print(db.execute('select count(*) from t').fetchone()[0])");
    assert_eq!(
        as_app(&format!(
            "{count}; mv file.moved-aside-* aside; {tree}; cat cache/a dir/a sealed/a; stat -c %a sealed | tail -c 4; rm -r aside"
        )),
        "3\n./M-|.tmp ./aside/x.tmp ./cache/a ./cache/b ./dir/a ./file ./mixed/b.tmp ./old.tmp ./sealed/a ./tagged/CACHEDIR.TAG \
         ./tagged/a ./tagged/b new\nold\nold\n555\n"
    );

    // What was overwritten is in an archive, which is no backup of the schedule.
    t.advised(&done.stderr.replace("--exact", "--exact --yes --backup-first=false"), ".before-restore").ok();
    let undone = as_app(&format!("test -s db.sqlite-wal; touch file/x.tmp; rm tagged/CACHEDIR.TAG; {tree}"));
    assert_eq!(undone, before);
    t.plugin("restore db --to-dir files").ok().prints(&archive).never_shows("before-restore");
}

#[test]
fn a_path_inside_a_cache_or_behind_a_link_is_never_passed_over_in_silence() {
    let t = Sandbox::with_repository("");
    t.start_app("mkdir -p v1/db; ln -s v1 current; touch v1/db/a kept; echo 'Signature: 8a477f597d28d172789f06886806bc55' > v1/CACHEDIR.TAG");
    t.schedule_data("--path v1/db --path kept --exclude-caches");
    t.plugin("schedule run db").exits(1).notes("v1/db is not in the archive");
    t.plugin("schedule set db --path current/db --exclude-caches=false --exclude re:(").ok();
    t.plugin("schedule run db").exits(1).notes("re:( is not a valid regular expression").never_shows("Traceback");
    t.plugin("schedule set db --exclude re:x$").ok();
    t.run_schedule();
    t.stop_app();
    t.plugin("restore db --to-claim data --exact --yes")
        .exits(1)
        .notes("current is a symbolic link")
        .notes("is unchanged");
}

#[test]
fn nothing_is_removed_before_the_archive_is_known_to_be_readable() {
    let t = Sandbox::with_repository("");
    t.start_app("mkdir one two; head -c 2000000 /dev/urandom > one/large; echo old > two/small");
    t.schedule_data("");
    t.run_schedule();
    t.in_app("touch one/newer two/newer").ok();
    t.on_server("printf damage | dd of=$(ls -S /data/photos/data/0/* | head -1) bs=1 seek=1000000 conv=notrunc").ok();
    t.plugin("restore db --to-claim data --exact --yes --path one --backup-first=false").exits(1).notes("is unchanged");
    t.plugin("cat db one/large").exits(1).notes("damaged");
    t.plugin("schedule drill db").exits(1).notes("damaged");

    t.plugin("restore db --to-claim data --exact --yes --path two").exits(1).notes("--backup-first=false");
    t.plugin("restore db --to-claim data --exact --yes --path two --backup-first=false").ok();
    assert_eq!(t.in_app("echo */*").ok().stdout, "one/large one/newer two/small\n");
}
