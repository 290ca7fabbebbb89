//! The cluster is lost, or there is none.

use std::{fs, path::Path};

use borg_e2e::{Front, S3, Sandbox, Trouble, eventually, random_bytes, shell_blocks};
use serde_json::json;

use super::*;
use crate::filling::deploy;

#[test]
fn a_lost_cluster_comes_back_from_its_manifests_and_the_bucket() {
    let s3 = S3::for_stories();
    let (front, t) = (Front::new(&s3, false), elsewhere());
    let deploy_all = || {
        t.apply(&t.offsite_manifest("256Mi", &json!({"url": PLAIN, "endpoint": front.endpoint, "restore": "IfEmpty"})));
        deploy(&t, &t, "correct horse");
    };
    deploy_all();
    assert!(t.until("Offsite", "StartedEmpty").contains("nothing to restore"));
    ["db", "web"].iter().for_each(|name| t.until_pod_is_ready(name));
    let fill = "head -c 2000000 /dev/urandom > data; sha256sum data";
    let sums = ["db", "web"].map(|name| t.in_pod_named(name, fill).ok().stdout);
    t.plugin("schedule run all").ok();
    t.write("Pictures/cat.jpg", Sandbox::data());
    t.borg("create ::laptop Pictures").ok();
    let checkpoint = t.sync();
    t.until("Offsite", "Copied");
    t.plugin("coverage").ok().prints("OFFSITE").prints("copied");

    let (volume, objects) = (t.volume(), s3.versions("plain"));
    t.plugin("delete photos --yes").ok().prints("s3://plain/photos is left as it is");
    t.plugin("purge photos --yes").ok().prints("s3://plain/photos is left as it is");
    t.kubectl("delete namespace").arg(&t.namespace).ok();
    t.until_gone(&format!("pv {volume}"));
    assert_eq!(s3.versions("plain"), objects);

    // While the bucket cannot be read, nothing is taken for empty and nothing can be written.
    front.set(Trouble::Down);
    t.create_namespace();
    t.store_credentials(borg_e2e::SECRET_KEY);
    deploy_all();
    t.until("Ready", "Restoring");
    t.borg("init --encryption=repokey").exits(2).notes("has not been restored from its off-site copy yet");
    t.local_borg("other", "init --encryption=none").ok();
    t.plugin("import photos other").exits(1).notes("has not been restored");
    eventually("the PVC waits", || t.until_event("web", "RepositoryNotReady").contains("restored"));
    assert_eq!(t.get("pvc web")["status"]["phase"], "Pending");

    front.set(Trouble::None);
    for (name, sum) in ["db", "web"].iter().zip(sums) {
        t.until_pod_is_ready(name);
        assert_eq!(t.in_pod_named(name, "sha256sum data; cat starts").ok().stdout, format!("{sum}empty\nagain\n"));
    }
    assert_eq!(t.resource()["status"]["offsite"]["restoredFrom"], checkpoint);
    fs::remove_dir_all(t.path("Pictures")).unwrap();
    t.borg("extract ::laptop").ok();
    assert!(fs::read(t.path("Pictures/cat.jpg")).unwrap() == Sandbox::data());
}

#[test]
fn without_a_cluster_the_plugin_or_a_shell_rebuilds_the_repository_and_notices_damage() {
    let s3 = S3::for_stories();
    let t = copied(&s3.endpoint, &json!({}));
    t.back_up("large", &random_bytes(2, 20 << 20)).ok();
    let checkpoint = t.sync();
    let fetched = fetch_whole(&s3, &t, PLAIN);
    assert_eq!(archives_in(&t, &fetched), ["first", "large"]);
    s3.offsite(&t, "fetch").arg(PLAIN).arg(&fetched).exits(1).notes("is not empty");

    let recipe = shell_blocks("docs/reference/offsite-format.md", "## Rebuild a repository without the plugin");
    let by_hand =
        s3.reach(t.as_printed(&format!("mkdir by-hand; cd by-hand\n{recipe}"))).env("REMOTE", "s3:plain/photos");
    by_hand.env("BORG_BASE_DIR", t.path("by-hand.client")).ok();
    t.run("diff -r by-hand/repository/data").arg(format!("{fetched}/data")).ok();

    let pack = s3.versions("plain").into_iter().max_by_key(|stored| stored.bytes).unwrap().key;
    let good = s3.get("plain", &pack);
    let mut bad = good.clone();
    bad[1_000_000] ^= 1;
    s3.put("plain", &pack, &bad);
    let fetch = |directory: &str| s3.offsite(&t, &format!("fetch {PLAIN} {directory}"));
    fetch("damaged").exits(1).notes("does not match its checksum").notes(&pack["photos/".len()..]);
    assert!(!t.path("damaged/config").exists());
    fetch("salvaged --salvage").exits(3).notes("borg check");
    t.local_borg("salvaged", "check").exits(1);
    expect_whole_backups_after_importing(&t.path("salvaged"));
    s3.put("plain", &pack, &good);
    fetch("damaged").ok().prints(&checkpoint);
    t.run("diff -r damaged/data").arg(format!("{fetched}/data")).ok();

    // The copier notices an object that was overwritten or has vanished, and stores it again.
    let other = s3.versions("plain").into_iter().find(|stored| (300_000..400_000).contains(&stored.bytes)).unwrap();
    s3.request("DELETE", &format!("plain/{}", other.key)).ok();
    fetch("lacking").exits(1).notes("damaged or missing");
    s3.put("plain", &pack, &bad);
    assert_ne!(t.sync(), checkpoint);
    fetch("lacking").ok();
    t.plugin("offsite status photos").ok().prints("Objects have vanished").prints(&checkpoint);
}

/// Follows the advice for a client with its own borg.
fn expect_whole_backups_after_importing(salvaged: &Path) {
    let t = Sandbox::with_repository("");
    let message = t.plugin("import photos").arg(salvaged).output().stderr;
    let message = t.advised(&message, "--accept-loss").ok().stderr;
    t.plugin("verify photos").exits(3);
    t.advised(&message, "--repair").env("BORG_CHECK_I_KNOW_WHAT_I_AM_DOING", "YES").output();
    assert_eq!(t.advised(&message, "borg extract").ok().stdout, "large\n");
    t.borg("delete ::large").ok();
    t.advised(&message, "--archives-checked").ok();
    t.soon("Verified", "CheckPassed");
    let same = random_bytes(2, 20 << 20);
    t.back_up("again", &same).ok();
    t.expect_archive("again", &same).never_shows("damaged");
}

#[test]
fn the_guides_work_as_printed_against_seaweedfs() {
    let (s3, t) = (S3::seaweed(), Sandbox::with_data(""));
    let as_printed = |t: &Sandbox, heading: &str| {
        let commands = shell_blocks("docs/guides/off-site.md", heading);
        let commands = commands.replace("https://s3.example", &s3.endpoint).replace("s3://backups/", "s3://locked/");
        t.write(
            "s3.env",
            format!("AWS_ACCESS_KEY_ID={}\nAWS_SECRET_ACCESS_KEY={}\n", borg_e2e::ACCESS_KEY, borg_e2e::SECRET_KEY),
        );
        t.as_printed(&commands).env("BORG_RELOCATED_REPO_ACCESS_IS_OK", "yes").ok()
    };
    as_printed(&t, "## Copy a repository").prints("enforces locks").notes("recovery kit").prints("Copied");
    t.plugin("doctor photos").ok().prints("The last commit is in s3://locked/photos");

    let other = Sandbox::new();
    as_printed(&other, "## Bring a repository back").prints("restored from the checkpoint");
    other.expect_data();
    assert_eq!(other.resource()["spec"]["storage"], "128Mi");
    as_printed(&other, "## Read a copy without a cluster").prints("first");
}
