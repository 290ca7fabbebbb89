//! Backs up two SQLite databases while an application writes to them.

use serde_json::json;

use crate::Sandbox;

const MODES: [&str; 2] = ["wal", "delete"];

/// Each transaction takes the next number, and rewrites some rows of a table of 25 MiB so that their sum is that number.
const WRITER: &str = r#"
import os, random, sqlite3, sys, time
mode = sys.argv[1]
db = sqlite3.connect(f"{mode}.db", timeout=5, isolation_level=None)
db.executescript(f"""pragma journal_mode={mode}; create table log(n integer primary key); create table rows(id integer primary key, n, filler);
with recursive ids(id) as (select 1 union all select id + 1 from ids where id < 6400) insert into rows select id, 0, zeroblob(3900) from ids""")
open(f"/tmp/{mode}.ready", "w")
while True:
    db.execute("begin immediate")
    for change in (5, -7, 3):
        db.execute("update rows set n = n + ?, filler = ? where id = ?", (change, os.urandom(8) + bytes(3892), random.randint(1, 6400)))
    db.execute("insert into log values (null)")
    db.execute("commit")
    time.sleep(0.01)
"#;

const CHECK: &str = r#"
import sqlite3, sys
db = sqlite3.connect(sys.argv[1])
assert db.execute("pragma integrity_check").fetchall() == [("ok",)]
count, last = db.execute("select count(*), max(n) from log").fetchone()
assert count == last == db.execute("select sum(n) from rows").fetchone()[0]
print(count)
"#;

/// Expects every run to succeed, every archive to have more whole transactions than the last, and no write to fail.
pub fn back_up_sqlite_under_load(rounds: usize) {
    let t = Sandbox::with_repository("");
    t.create_claim("data", "256Mi", None);
    let start =
        MODES.map(|mode| format!("{{ python3 -c \"$WRITER\" {mode} 2>&1; echo ended; }} >> /tmp/errors &")).join(" ");
    let mut pod = t.user_manifest(
        "data",
        1234,
        &format!("{start} until [ -e /tmp/wal.ready -a -e /tmp/delete.ready ]; do sleep 1; done"),
    );
    pod["spec"]["containers"][0]["env"] = json!([{"name": "WRITER", "value": WRITER}]);
    t.apply(&pod);
    t.until_pod_is_ready("data");
    t.schedule_data("--keep 2");

    let mut before = [0; 2];
    for _ in 0..rounds {
        let archive = t.run_schedule();
        t.run("sh -ec").arg("rm -f *.db *.db-*").ok();
        t.borg(&format!("extract --lock-wait 60 ::{archive}")).ok();
        let count =
            |mode| t.run("python3 -c").arg(CHECK).arg(format!("{mode}.db")).ok().stdout.trim().parse::<u64>().unwrap();
        let counts = MODES.map(count);
        assert!(counts.iter().zip(before).all(|(now, earlier)| *now > earlier), "{counts:?} after {before:?}");
        before = counts;
    }
    assert_eq!(t.in_pod_named("data", "cat /tmp/errors").ok().stdout, "");
}
