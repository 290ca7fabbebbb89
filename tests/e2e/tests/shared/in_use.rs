//! Sources that change while a run reads them.

use borg_e2e::{Sandbox, back_up_sqlite_under_load, setting};
use serde_json::json;

#[test]
fn sqlite_under_load_comes_out_consistent_and_no_write_fails() {
    back_up_sqlite_under_load(2);
}

#[test]
fn postgresql_under_load_is_not_backed_up_until_one_of_the_advised_commands_has_run() {
    let (t, image) = (Sandbox::with_repository(""), setting("BORG_E2E_DATABASE_IMAGE"));
    t.create_claim("data", "256Mi", None);
    let serve = "initdb -N -A trust -U shop -D db >/dev/null; echo 'host all all all trust' >> db/pg_hba.conf
        pg_ctl -s -w -t 300 -D db -l /tmp/log -o '-k /tmp -h 0.0.0.0' start; export PGHOST=/tmp PGUSER=shop PGDATABASE=postgres
        psql -c 'create table orders(n int)'; echo 'insert into orders values (1) \\watch 0.05' | psql -q >/dev/null & true";
    let mut pod = t.user_manifest("data", 1000, serve);
    pod["spec"]["containers"][0]["image"] = json!(image);
    pod["spec"]["securityContext"]["fsGroupChangePolicy"] = json!("OnRootMismatch");
    t.apply(&pod);
    t.kubectl("expose pod data --port 5432").ok();
    t.kubectl("create secret generic login --from-literal=PGHOST=data --from-literal=PGUSER=shop").ok();
    t.until_pod_is_ready("data");

    t.schedule_data("");
    t.plugin("schedule run db").exits(1).notes("The PostgreSQL database in /db changed");
    let message = t.until_condition("borgschedule db", "BackedUp", "LiveDatabase");
    t.plugin("coverage").exits(3);
    t.plugin("schedule drill db").exits(1).notes("changed while it was read");
    assert!(t.archives()[0].ends_with(".live"));

    let message = message.replace("IMAGE", &image).replace("SECRET", "login");
    for remedy in ["--method live", "--method clone", "--dump-image"] {
        t.advised(&message, remedy).ok();
        t.run_schedule();
        t.until_condition("borgschedule db", "BackedUp", "RunCompleted");
    }
    t.plugin("cat db all.sql").ok().prints("CREATE TABLE public.orders");
}

/// As soon as the large file of one directory is opened, this renames the other directory.
const RENAME_THE_OTHER: &str = r#"
import ctypes, os
libc = ctypes.CDLL(None)
events = libc.inotify_init()
other = {libc.inotify_add_watch(events, f"{one}/large".encode(), 0x20): two for one, two in ("ab", "ba")}
print("watching", flush=True)
os.rename(other[int.from_bytes(os.read(events, 16)[:4], "little")], "renamed")
"#;

#[test]
fn a_directory_that_is_renamed_during_a_run_is_in_its_archive() {
    let t = Sandbox::with_repository("");
    t.start_app(
        "for d in a b; do mkdir $d; head -c 20000001 /dev/urandom > $d/large; seq 300 | (cd $d; xargs touch); done",
    );
    t.schedule_data("");
    let renamer = t.kubectl("exec app -- sh -c").arg("cd /mnt; python3 -c \"$0\"").arg(RENAME_THE_OTHER).spawn();
    renamer.line_with("watching");
    t.plugin("schedule run db").ok().prints("Going over the source again").never_shows("disappeared.");
    let [archive] = t.archives().try_into().unwrap();
    assert_eq!(t.borg(&format!("list --short ::{archive}")).ok().stdout.matches("renamed/").count(), 301);
}
