//! Resizing, small volumes, and full ones.

use borg_e2e::{Sandbox, condition, random_bytes, setting};
use serde_json::json;

const MIB: usize = 1 << 20;

#[test]
fn shrinking_is_refused_and_in_a_manifest_holds_up_nothing() {
    let t = Sandbox::with_repository("");
    t.plugin("resize photos +128 mi").ok().prints("The size of photos is 256Mi");
    t.plugin("resize photos 256Mi").ok();
    t.plugin("resize photos 200Mi").exits(1).notes("cannot shrink");
    assert_eq!(t.resource()["spec"]["storage"], "256Mi");

    t.patch("borgrepo photos", &json!({"spec": {"storage": "200Mi"}}));
    assert!(t.until("Resizing", "ShrinkRefused").contains("kubectl borg resize photos 256Mi"));
    t.new_key("colleague", "colleague");
    t.plugin("add-key photos colleague.pub").ok();
    t.until_ready();
    t.patch("borgrepo photos", &json!({"spec": {"storage": "256Mi"}}));
    t.until("Resizing", "Idle");
}

#[test]
fn a_class_that_cannot_expand_is_refused_and_in_a_manifest_holds_up_nothing() {
    let t = Sandbox::with_repository(&format!("--storage-class {}", setting("BORG_E2E_FIXED_CLASS")));
    t.plugin("resize photos 1Ti").env("KUBECONFIG", t.account("edit")).exits(1).notes("cannot expand");
    assert_eq!(t.resource()["metadata"]["generation"], 1);

    t.patch("borgrepo photos", &json!({"spec": {"storage": "1Ti"}}));
    t.until("Resizing", "ExpansionRefused");
    t.new_key("colleague", "colleague");
    t.plugin("add-key photos colleague.pub").ok();
    t.until_ready();
    t.plugin("status photos").exits(3).prints("kubectl borg resize photos 128Mi");
    t.plugin("resize photos 128Mi").ok();
    t.until("Resizing", "Idle");
}

#[test]
fn the_smallest_volume_takes_backup_after_backup() {
    let t = Sandbox::with_data("");
    // Borg demands a whole segment of free space once ten segments could be compacted.
    let script = "for n in $(seq 12); do echo $n | borg create ::small-$n - || exit; done; borg compact && borg check";
    t.plugin("connect photos -- sh -c").arg(script).ok();
    t.expect_data();
}

#[test]
fn a_full_volume_is_readable_and_recovers_again_and_again() {
    let t = Sandbox::with_data("");
    for round in 0..2 {
        t.back_up("large", &random_bytes(10 + round, 60 * MIB)).ok();
        t.back_up("too-large", &random_bytes(20 + round, 60 * MIB)).exits(2).notes("quota");
        t.plugin("status photos").exits(3).prints("run out of space").prints("100%");
        t.borg("list").ok().prints("large").notes("run out of space");
        t.expect_data();
        t.borg("delete ::large").ok();
        t.borg("compact").ok();
        t.plugin("status photos").ok();
    }

    t.back_up("large", &random_bytes(30, 60 * MIB)).ok();
    let more = random_bytes(31, 60 * MIB);
    t.back_up("more", &more).exits(2);
    assert!(t.until("Full", "OutOfSpace").contains("borg prune"));
    assert_eq!(condition(&t.resource(), "Ready")["status"], "True");
    t.plugin("resize photos 256Mi").ok();
    t.back_up("more", &more).ok();
    t.expect_archive("more", &more);
}

#[test]
fn at_the_very_limit_prune_works_and_tiny_backups_do_not_creep() {
    let t = Sandbox::with_data("");
    let room = || {
        let server = t.server();
        (server["quotaBytes"].as_u64().unwrap() - server["usedBytes"].as_u64().unwrap()) as usize
    };
    t.back_up("old-1", &random_bytes(40, 70 * MIB)).ok();
    t.back_up("old-2", &random_bytes(41, room() - MIB / 2)).ok();

    let last_write = t.server()["lastWrite"].clone();
    t.back_up("tiny", b"tiny").exits(2).notes("run out of space");
    assert_eq!(t.server()["lastWrite"], last_write);
    t.expect_data();

    t.borg("prune --glob-archives old-* --keep-last 1").ok();
    t.borg("compact").ok();
    t.back_up("tiny", b"tiny").ok().never_shows("run out of space");
    t.borg("check").ok();
}

#[test]
fn on_a_class_that_enforces_no_size_the_quota_does() {
    let t = Sandbox::with_data(&format!("--storage-class {}", setting("BORG_E2E_UNSIZED_CLASS")));
    let large = random_bytes(50, 140 * MIB);
    t.back_up("large", &large).exits(2).notes("quota");

    t.plugin("resize photos 256Mi").ok().prints("only the quota was set");
    t.back_up("large", &large).ok();
    let server = t.server();
    assert_eq!(server["quotaBytes"], 256 * MIB);
    assert!(server["diskBytes"].as_u64() > server["quotaBytes"].as_u64());
    t.plugin("resize photos 200Mi").exits(1).notes("cannot shrink");
    t.plugin("resize photos 1Pi").exits(1).notes("cannot expand");
}

#[test]
fn a_class_that_allows_expansion_but_never_expands_ends_in_a_quota_and_a_mistyped_size_can_be_lowered() {
    let t = Sandbox::with_repository(&format!("--storage-class {}", setting("BORG_E2E_NO_RESIZER_CLASS")));
    t.plugin("resize photos 512Gi --wait=false").ok();
    t.until("Resizing", "Expanding");
    t.plugin("resize photos 128Mi").exits(1).notes("kubectl borg resize photos 129Mi");
    t.plugin("resize photos 512Mi").ok().prints("only the quota was set");
    assert_eq!(t.get("pvc photos")["spec"]["resources"]["requests"]["storage"], "512Mi");
    t.plugin("status photos").ok();
}
