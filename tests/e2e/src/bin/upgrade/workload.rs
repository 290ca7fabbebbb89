//! The schedule `db` that the cases share, and helpers that check that its data is unchanged.

use borg_e2e::{Run, Sandbox};
use serde_json::{Value, json};

const DUMP: &str = "seq 50000";
/// Prints the name and the hash of every file below `files`.
pub const DIGEST: &str = "find files -type f -exec sha256sum {} + | sort";

/// Uses a cron schedule that is unlikely to fire during a test.
pub fn create_schedule(t: &Sandbox, flags: &str) -> Run {
    t.plugin("schedule create db --cron").arg("0 3 29 2 *").words(flags)
}

pub fn create_dump(t: &Sandbox, flags: &str) {
    let create = create_schedule(t, flags).arg("--dump-image").arg(t.server_image());
    create.words("-- sh -ec").arg(format!("{DUMP} > /dump/numbers")).input("correct horse").ok();
}

#[track_caller]
pub fn expect_dump_in(t: &Sandbox, claim: &str) {
    let dumped = t.run("sh -ec").arg(format!("{DUMP} | sha256sum")).ok().stdout;
    assert_eq!(t.in_claim(claim, "sha256sum < numbers"), dumped);
}

#[track_caller]
pub fn archive_of(run: &Value) -> String {
    run["archive"].as_str().unwrap_or_else(|| panic!("this run has no archive: {run}")).to_owned()
}

/// Expects that `run` has completed and has removed just `old`. Returns its archive.
#[track_caller]
pub fn expect_replaced(run: &Value, old: &str) -> String {
    assert_eq!((&run["phase"], &run["removed"]), (&json!("Completed"), &json!([old])), "{run}");
    archive_of(run)
}

/// Borg on a machine that has the export, and has never seen the server.
pub fn local_borg(t: &Sandbox, arguments: &str) -> Run {
    t.run("borg").words(arguments).env("BORG_BASE_DIR", t.path("elsewhere"))
}

/// Expects that the export `copy` is intact and has these archives, each of which holds one stream.
#[track_caller]
pub fn expect_export(t: &Sandbox, archives: &[(&str, &[u8])]) {
    local_borg(t, "check --verify-data copy").ok();
    for (archive, bytes) in archives {
        local_borg(t, &format!("extract copy::{archive}")).ok();
        assert!(std::fs::read(t.path("stdin")).unwrap() == *bytes, "{archive} has other bytes in the export");
    }
}
