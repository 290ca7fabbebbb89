//! One of each fault during a copy. `tests/bench chaos` draws them at random.

use std::{thread, time::Duration};

use borg_e2e::{Front, S3, Trouble, eventually, random_bytes};
use serde_json::json;

use super::*;

#[test]
fn every_listed_checkpoint_is_whole_whatever_interrupts_the_copy() {
    let s3 = S3::minio();
    let front = Front::new(&s3, true);
    let t = copied(&front.endpoint, &json!({"maxLag": "5s"}));
    t.sync();
    let first = t.last_transaction();
    // Each backup succeeds although the copier hangs in the middle of an upload.
    let during_a_copy = |archive: &str| {
        front.set(Trouble::Stalled);
        front.take_requests();
        t.back_up(archive, &random_bytes(archive.len() as u64, 30 << 20)).ok();
        front.until_request("PUT", "/packs/");
    };

    during_a_copy("undone");
    t.plugin(&format!("rollback photos --yes --to {first}")).ok();
    t.forget_repository();
    during_a_copy("compacted");
    t.plugin("connect photos -- sh -ec").arg("borg delete ::compacted; borg compact").ok();
    front.set(Trouble::Flaky);
    t.sync();

    during_a_copy("kept");
    let identity = t.server_identity();
    t.kill_in("copier", "copier");
    front.until_request("PUT", "/packs/");
    assert_eq!(t.server_identity(), identity);
    t.until("Offsite", "Lagging");
    t.kill_in("server", "sshd");
    front.set(Trouble::LosesLastReply);
    front.until_request("PUT", "/checkpoints/");
    front.set(Trouble::Down);
    assert!(t.until("Offsite", "BucketUnavailable").contains("cannot be reached"));
    front.set(Trouble::Flaky);
    let last = t.sync();
    t.until("Offsite", "Copied");

    front.set(Trouble::None);
    let checkpoints = s3.checkpoints(&t, PLAIN);
    assert!(checkpoints.len() >= 3);
    for checkpoint in &checkpoints {
        fetch_whole(&s3, &t, &format!("{PLAIN} --checkpoint {}", checkpoint["id"].as_str().unwrap()));
    }
    front.set(Trouble::Flaky);
    s3.offsite(&t, &format!("fetch {PLAIN} newest --endpoint {}", front.endpoint)).ok().prints(&last);
    assert_eq!(archives_in(&t, "newest"), ["first", "kept"]);
    front.set(Trouble::None);
    assert_eq!(t.sync(), last);
    eventually("no upload is left behind", || s3.leftovers(&t, "plain", "photos").is_empty());

    front.take_requests();
    t.borg("list").ok();
    thread::sleep(Duration::from_secs(3));
    assert_eq!(front.take_requests(), []);
}
