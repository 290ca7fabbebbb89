//! The steps of an ordinary recovery remove no archive that its own rules keep.

use borg_e2e::{Sandbox, claim_manifest, eventually, never_soon, setting};
use serde_json::json;

#[test]
fn archives_keep_their_rules_when_the_schedule_is_made_again_or_is_gone() {
    let t = Sandbox::with_data("");
    t.start_app("echo one > file");
    let without_rules = format!("{}.db.2020-01-01T03-00-00Z", t.namespace);
    t.back_up(&without_rules, b"old").ok();
    t.schedule_data("--keep 4 --keep-hourly 2 --time-zone Europe/London");
    let [first, second] = [(); 2].map(|()| t.run_schedule());
    let rules = json!({"keep": 4, "retention": {"hourly": 2}, "recentDays": 0, "timeZone": "Europe/London"});
    assert_eq!(t.plugin("archives db").json()["items"][1]["description"]["rules"], rules);

    t.plugin("schedule delete db").ok();
    t.schedule_data("--keep 1");
    let third = t.run_schedule();
    assert_eq!(t.archives(), ["first", &without_rules, &first, &second, &third]);
    t.plugin("schedule status db").ok();
    let message = t.plugin("schedule prune db").ok().prints("earlier rules or a failed drill: 3").stdout;
    t.advised(&message, "--held").exits(1).notes(&format!("Would remove {first}")).notes("--yes");
    t.advised(&message.replace("--held", "--held --yes"), "--held").ok();
    assert_eq!(t.archives(), ["first", &third]);

    t.plugin("schedule delete db").ok();
    let prune =
        |flags| t.plugin("schedule prune db --from photos --passphrase-file -").words(flags).input("correct horse");
    prune("").ok().prints("Retention keeps every archive").prints("--from");
    prune("--held").exits(1).notes("removes all of its archives");
    prune("--held --yes").ok();
    assert_eq!(t.archives(), ["first"]);
    eventually("the temporary schedule is gone", || t.list("borgschedule")["items"] == json!([]));
}

#[test]
fn after_a_change_of_source_nothing_is_vouched_for_and_nothing_is_guessed() {
    let t = Sandbox::with_repository("");
    t.start_app("echo real > file");
    t.create_claim("other", "64Mi", None);
    t.fill_claim("other", "echo other > file");
    t.schedule_data("--keep 1");
    let real = t.run_schedule();
    t.plugin("schedule drill db").ok();
    let row = |name: &str| {
        let rows = serde_json::from_str::<serde_json::Value>(&t.plugin("coverage -o json").exits(3).stdout).unwrap();
        let row = rows["items"].as_array().unwrap().iter().find(|row| row["name"] == name).unwrap().clone();
        json!([row["state"], row["restorable"], row["lastSuccess"].is_string()])
    };
    assert_eq!(row("data"), json!(["Covered", true, true]));

    t.plugin("schedule set db --claim other --run-as 1234").ok();
    assert_eq!(row("other"), json!(["NoBackupYet", null, false]));
    t.plugin("restore db").exits(1).notes("is of the PVC data, and not of the PVC other");
    let other = t.run_schedule();
    t.until_condition("borgschedule db", "ArchivesHeld", "SourceChanged");
    assert!(t.archives().contains(&real));
    t.stop_app();
    for command in ["restore db", "restore db --to-claim data --exact --yes", "restore db --to-dir files"] {
        t.plugin(command).exits(1).notes(&format!("--archive {real}")).notes(&format!("--archive {other}"));
    }
    assert_eq!(t.in_claim("data", "cat file"), "real\n");
    assert!(!t.has("pvc db-restored"));
    t.plugin("schedule prune db --end-holds").ok();
    assert_eq!(row("other"), json!(["Covered", null, true]));

    t.plugin("restore db --to-claim data --exact --yes").exits(1).notes("is of the PVC other, and not of");
}

#[test]
fn a_child_gets_its_settings_back_with_its_pvc_and_a_trial_restore_is_not_selected() {
    let t = Sandbox::with_repository("");
    t.plugin("create second --storage 128Mi").ok();
    let mut claim = claim_manifest("data", "90Mi", Some(&setting("BORG_E2E_FIXED_CLASS")));
    claim["metadata"]["labels"] = json!({"app": "db"});
    t.apply(&claim);
    t.fill_claim("data", "echo older > file");
    let create = "schedule create all --to photos --keep 1 --run-as 1234 --passphrase-file - --selector";
    t.plugin(create).arg("").arg("--cron").arg(never_soon()).input("correct horse").ok();
    t.plugin("schedule run all").ok();
    t.plugin("schedule set all/data --keep 10 --to second").ok();
    t.in_claim("data", "echo newer > file");
    t.plugin("schedule run all").ok();
    t.plugin("restore all/data").ok().notes("scratch copy");
    assert_eq!(t.plugin("schedule prune all").json()["items"].as_array().unwrap().len(), 1);

    t.kubectl("delete pvc data").ok();
    eventually("only the parent is left", || t.list("borgschedule")["items"].as_array().unwrap().len() == 1);
    let all = t.plugin("restore --all --from photos --passphrase-file -").input("correct horse");
    t.advised(&all.exits(1).notes("was last backed up to").stderr, "--to-claim").ok();
    assert_eq!(t.in_claim("data", "cat file"), "newer\n");
    let restored = t.get("pvc data");
    assert_eq!(restored["metadata"]["labels"], claim["metadata"]["labels"]);
    assert_eq!(restored["spec"]["storageClassName"], setting("BORG_E2E_FIXED_CLASS"));
    assert_eq!(restored["spec"]["resources"]["requests"]["storage"], "90Mi");
    t.plugin("schedule run all").ok();
    t.plugin("schedule status all/data").ok().prints("the last 10").prints("/second");
    assert_eq!(t.plugin("archives all/data").json()["items"].as_array().unwrap().len(), 2);

    t.kubectl("delete pvc data").ok();
    eventually("only the parent is left", || t.list("borgschedule")["items"].as_array().unwrap().len() == 1);
    t.plugin("schedule prune all/data --held --yes").ok().prints("were removed: 2");
    t.plugin("schedule prune all/data").exits(1).notes("has no archive of it");
    assert_eq!(t.archives().len(), 1);
}
