//! The volume and the bucket each repair the other.

use borg_e2e::{Harm, S3, eventually, random_bytes};
use serde_json::json;

use super::*;

#[test]
fn the_volume_is_repaired_from_the_bucket_and_the_bucket_from_the_volume_with_no_step_by_hand() {
    let s3 = S3::minio();
    let t = copied(&s3.endpoint, &json!({}));
    t.back_up("2", &random_bytes(2, 2 << 20)).ok();
    t.back_up("3", &random_bytes(3, 200_000)).ok();
    let (good, whole) = (t.sync(), t.fingerprint());
    t.harm_three_segments();
    t.harm("rm -f /data/photos/config /data/photos/index.*");
    t.plugin("set photos --verify-every 5s").ok();
    let is_whole = || t.on_server("ls /data/photos/config /data/photos/index.*").succeeds() && t.fingerprint() == whole;
    eventually("everything is back", is_whole);
    t.until_verified();
    // Segment 3 records one deletion, and is as valid without it.
    t.harm(&Harm::CutTo(8).script(3));
    eventually("the deletion is back", is_whole);
    t.until_verified();
    t.harm("cd /data/photos/data/0; rm $(ls | sort -n | tail -3)");
    eventually("the last transaction is back", is_whole);
    t.until_verified();
    // No verify reads the segments of a lost commit, and the index does not show a cut in a segment's last object.
    t.harm("cd /data/photos/data/0; truncate -s -3 $(ls | sort -n | tail -3)");
    eventually("the ends of the last transaction are back", is_whole);
    t.until_verified();
    t.borg("check --verify-data --lock-wait 60").ok().never_shows("damaged");
    t.plugin("set photos --verify-every Never").ok();

    // MinIO's listing still shows the object as it was, and another is gone.
    let newest = t.sync();
    let mut packs: Vec<_> = s3.versions("plain").into_iter().filter(|stored| stored.key.contains("/packs/")).collect();
    packs.sort_by_key(|pack| std::cmp::Reverse(pack.bytes));
    s3.rot("plain", &packs[0].key);
    s3.request("DELETE", &format!("plain/{}", packs[1].key)).ok();
    assert!(!s3.offsite(&t, &format!("fetch {PLAIN} broken")).succeeds());
    t.plugin("set photos --verify-every 5s").ok();
    let is_stored_again = |bytes| s3.versions("plain").iter().filter(|stored| stored.bytes == bytes).count() > 1;
    eventually("the damaged object is uploaded again", || is_stored_again(packs[0].bytes));
    assert!(![good, newest].contains(&t.sync()));
    assert_eq!(archives_in(&t, &fetch_whole(&s3, &t, PLAIN)), ["first", "2", "3"]);
    t.plugin("offsite status photos").ok().prints("Read back");
}
