//! Odd names, links, owners, modes, holes and attributes come back from each kind of restore, or the run fails.

use borg_e2e::{Sandbox, claim_manifest, eventually};
use serde_json::{Value, json};

const TREE: &str = include_str!("tree.py");

fn filling(name: &str, annotations: &Value) -> Value {
    let mut claim = claim_manifest(name, "64Mi", None);
    claim["metadata"]["annotations"] = annotations.clone();
    claim["spec"]["dataSourceRef"] = json!({"apiGroup": "kopf.dev", "kind": "BorgBackupSchedule", "name": "db"});
    claim
}

#[test]
fn a_tree_of_odd_files_is_the_same_after_each_kind_of_restore() {
    let seed = std::env::var("BORG_E2E_SEED").unwrap_or("1".to_owned());
    let t = Sandbox::with_repository("");
    t.allow_root();
    t.create_claim("data", "64Mi", None);
    let tree = |words: &str| format!("python3 - {words} <<'END'\n{TREE}END\n");
    let original = t.as_root_in("data", &(tree(&format!("make {seed}")) + &tree("describe")));
    let expect_same = |kind: &str, restored: &str| {
        let difference = original.lines().zip(restored.lines()).find(|(one, other)| one != other);
        assert_eq!((difference, restored.lines().count()), (None, original.lines().count()), "{kind}, seed {seed}");
    };
    let describe_and_spoil = |claim| t.as_root_in(claim, &(tree("describe") + &tree(&format!("spoil {seed}"))));
    t.schedule_data("--run-as 0");
    t.run_schedule();

    t.apply(&filling("filled", &json!({})));
    expect_same("a PVC that fills itself", &describe_and_spoil("filled"));
    t.plugin("restore db").ok();
    expect_same("a new PVC", &describe_and_spoil("db-restored"));
    t.plugin("restore db --exact --yes").ok();
    expect_same("--exact", &describe_and_spoil("db-restored"));
    t.plugin("restore db --merge --yes").ok();
    let merged = describe_and_spoil("db-restored");
    expect_same("--merge", &Vec::from_iter(merged.lines().filter(|line| !line.contains(".moved-aside-"))).join("\n"));

    // A local restore gives the files to its user, with nothing that would grant rights, and makes no FIFO and no hole.
    t.plugin("restore db --to-dir files").ok();
    let is_a_fifo = |line: &str| line.split_once(", '0o1").is_some_and(|(_, mode)| mode.find('\'') == Some(4));
    let portable = |tree: &str| {
        let keep = |line: &str| {
            let (path, rest) = line.split_once(", '0o").unwrap();
            let links = rest.splitn(5, ", ").last().unwrap();
            let content = links
                .split_once(", {")
                .map_or(links.to_owned(), |(name, rest)| format!("{name}{}", rest.rsplit_once('}').unwrap().1));
            format!("{path} {}", content.replace(", True]", "").replace(", False]", ""))
        };
        Vec::from_iter(tree.lines().filter(|line| !is_a_fifo(line)).map(keep))
    };
    let local = portable(&t.run("sh -ec").arg(format!("cd files; {}", tree("describe"))).ok().stdout);
    assert_eq!(portable(&original).into_iter().zip(&local).find(|(one, other)| one != *other), None);
    assert_eq!(local.len(), portable(&original).len());
}

#[test]
fn a_pvc_is_not_filled_with_other_owners_or_another_namespaces_archive_and_a_path_that_is_too_long_fails() {
    let t = Sandbox::with_data("");
    t.allow_root();
    t.create_claim("data", "64Mi", None);
    t.as_root_in("data", "echo page > index; chown 33:33 index");
    t.schedule_data("--run-as 999");
    t.run_schedule();
    t.borg("create ::other.db.2026-01-01T00-00-00Z -").input("theirs").ok();

    t.apply(&filling("filled", &json!({"borg.kopf.dev/archive": "other.db.2026-01-01T00-00-00Z"})));
    assert!(!t.until_event("filled", "LookupFailed").contains("first"));
    t.kubectl("annotate pvc filled borg.kopf.dev/archive-").ok();
    eventually("the event names the owner", || t.until_event("filled", "LookupFailed").contains("has files of 33:33"));
    t.plugin("restore db").exits(1).notes("--run-as 0");
    assert!(!t.has("pvc db-restored") && t.get("pvc filled")["status"]["phase"] == "Pending");
    t.kubectl("annotate pvc filled borg.kopf.dev/run-as=0").ok();
    assert_eq!(t.as_root_in("filled", "stat -c %u:%g index"), "33:33\n");

    t.as_root_in("data", "python3 -c \"import os\nfor _ in range(17): os.mkdir('d' * 250); os.chdir('d' * 250)\"");
    t.plugin("schedule run db").exits(1).notes("could not be restored");
}
