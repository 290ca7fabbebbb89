//! `find`, `diff` and the sizes of archives, beside what Borg itself says.

use std::collections::BTreeSet;

use borg_e2e::{Sandbox, setting};
use serde_json::{Value, json};

#[test]
fn a_deleted_file_is_found_and_the_figures_are_borgs_own() {
    let t = Sandbox::with_repository("");
    t.start_app("mkdir docs; echo paid > \"docs/it's an invoice.pdf\"; echo one > docs/notes; head -c 2000000 /dev/urandom > large");
    t.schedule_data("");
    let first = t.run_schedule();
    // The content changes, but neither the size nor the time.
    t.in_app("rm docs/it*; touch -r docs/notes /tmp/time; echo two > docs/notes; touch -r /tmp/time docs/notes; touch new large").ok();
    let second = t.run_schedule();

    let found = t.plugin("find data /docs -o json").ok().notes(&format!("has docs/it's an invoice.pdf is {first}"));
    let versions = serde_json::from_str::<Value>(&found.stdout).unwrap()["items"].take();
    let versions =
        Value::from_iter(versions.as_array().unwrap().iter().map(|one| json!([one["state"], one["archives"]])));
    assert_eq!(versions, json!([["Deleted", [first]], ["Replaced", [first]], ["Current", [second]]]));
    t.advised(&found.stderr, "restore").ok();
    t.run("sh -c").arg("cat restored-*/docs/*").ok().prints("paid");

    let own = t.borg(&format!("diff --json-lines --content-only ::{first} {second}")).ok().stdout;
    let own =
        BTreeSet::from_iter(own.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()["path"].to_string()));
    let differences = t.plugin("diff db").json()["items"].take();
    assert_eq!(BTreeSet::from_iter(differences.as_array().unwrap().iter().map(|one| one["path"].to_string())), own);
    assert_eq!(own.len(), 3);

    // Borg before 1.4.2 counts an archive's metadata too.
    let info =
        t.plugin(&format!("connect photos -- {}/borg info --json ::{second}", setting("BORG_E2E_NEWER_CLIENTS")));
    let own: Value = serde_json::from_str(&info.env("BORG_BASE_DIR", t.path("newer")).ok().stdout).unwrap();
    let (own, row) = (&own["archives"][0]["stats"], t.plugin("archives db --sizes").json()["items"][1].take());
    assert_eq!([&row["originalBytes"], &row["deduplicatedBytes"]], [&own["original_size"], &own["deduplicated_size"]]);
    assert_eq!((&row["files"], &row["addedBytes"]), (&json!(3), &t.runs()[1]["deduplicatedBytes"]));

    t.borg(&format!("delete :: {first} {second}")).ok();
    let transactions = t.transactions();
    let deletions = Vec::from_iter(transactions.iter().filter(|one| one["hasDeleted"] == true));
    assert_eq!(deletions, [transactions.last().unwrap()]);
    assert!(transactions.iter().any(|one| one["addedBytes"].as_u64() > Some(2_000_000)));
    let status = t.plugin("status photos").ok().prints("Deleted data:").stdout;
    t.advised(&status, "compact").ok();
    t.plugin("status photos").ok().never_shows("Deleted data:");
}
