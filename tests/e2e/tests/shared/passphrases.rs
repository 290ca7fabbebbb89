//! A generated passphrase outlives its namespace, and every passphrase is read by one rule.

use std::{fs, os::unix::fs::PermissionsExt};

use borg_e2e::{Sandbox, eventually, never_soon};
use serde_json::json;

/// Backs up with a generated passphrase. Returns the arguments with which kubectl finds the operator's copy.
fn back_up(t: &Sandbox, flags: &str) -> String {
    t.start_app("echo precious > file");
    t.create_schedule(flags).ok();
    t.run_schedule();
    let copy = || t.get("borgschedule db")["status"]["passphraseCopy"].as_str().map(str::to_owned);
    eventually("the operator has a copy", || copy().is_some());
    format!("secret -n {}", copy().unwrap().replace('/', " "))
}

fn purge(t: &Sandbox) {
    let volume = t.volume();
    t.plugin("delete photos --yes").ok();
    t.plugin("purge photos --yes").ok();
    t.until_gone(&format!("pv {volume}"));
}

#[test]
fn a_generated_passphrase_comes_back_with_its_namespace_and_goes_with_the_purge() {
    let t = Sandbox::with_repository("");
    let copy = back_up(&t, "--to photos --save-passphrase saved");
    assert_eq!(fs::metadata(t.path("saved")).unwrap().permissions().mode() & 0o777, 0o600);
    t.borg("list").env("BORG_PASSPHRASE", t.read("saved").trim_end()).ok();
    assert_eq!(t.list(&copy)["immutable"], true);

    t.kubectl("delete namespace").arg(&t.namespace).ok();
    t.plugin("undelete photos").ok();
    let as_next_owner = t.plugin("restore db --from photos --kit none").env("KUBECONFIG", t.account("admin"));
    as_next_owner.exits(2).notes("you may not read the copies").never_shows(t.read("saved").trim_end());
    t.plugin("restore db --from photos").ok().notes("the operator's copy").never_shows(t.read("saved").trim_end());
    assert_eq!(t.in_claim("db-restored", "cat file"), "precious\n");

    let again = t.plugin("schedule create db --claim db-restored --run-as 1234 --to photos --cron").arg(never_soon());
    again.ok().notes("the operator's copy");
    t.run_schedule();
    purge(&t);
    t.kubectl("get").words(&copy).exits(1).notes("NotFound");
}

#[test]
fn it_outlives_the_schedules_namespace_alone_and_after_an_export_the_purge_too() {
    let (owner, shop) = (Sandbox::with_repository(""), Sandbox::new());
    owner.patch("borgrepo photos", &json!({"spec": {"allowedNamespaces": [shop.namespace]}}));
    let repository = format!("{}/photos", owner.namespace);
    let copy = back_up(&shop, &format!("--to {repository}"));

    shop.kubectl("delete namespace").arg(&shop.namespace).ok();
    shop.create_namespace();
    shop.plugin("restore db --from").arg(&repository).ok();
    assert_eq!(shop.in_claim("db-restored", "cat file"), "precious\n");

    owner.plugin("export photos copy").ok();
    purge(&owner);
    let show = owner.kubectl("get -o").arg("go-template={{.data.passphrase | base64decode}}").words(&copy);
    owner.run("borg list copy").env("BORG_PASSPHRASE", show.ok().stdout).ok().prints(".db.");
    owner.kubectl("delete").words(&copy).ok();
}

#[test]
fn a_passphrase_of_several_lines_works_from_a_secret_and_from_a_file() {
    let t = Sandbox::with_repository("");
    let passphrase = "first line\nzwëite Zeile ";
    t.start_app("echo precious > file");
    t.kubectl("create secret generic own").arg(format!("--from-literal=passphrase={passphrase}\n")).ok();
    t.create_schedule("--to photos --passphrase-secret own").ok();
    t.run_schedule();
    t.borg("list").env("BORG_PASSPHRASE", passphrase).ok();
    assert!(t.get("borgschedule db")["status"]["passphraseCopy"].is_null(), "only a generated one is copied");

    let utf16: Vec<u8> = format!("\u{feff}{passphrase}\r\n").encode_utf16().flat_map(u16::to_le_bytes).collect();
    t.write("passphrase", utf16);
    t.plugin("restore db --from photos").exits(2).notes("--passphrase-file");
    t.plugin("restore db --from photos --passphrase-file passphrase").ok();
    assert_eq!(t.in_claim("db-restored", "cat file"), "precious\n");
}
