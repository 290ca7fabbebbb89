//! Two volumes under one prefix, and repositories that do not belong there.

use borg_e2e::{S3, Sandbox};
use serde_json::json;

use super::*;

fn counter(text: &str) -> u64 {
    u64::from_str_radix(text, 16).unwrap()
}

#[test]
fn an_original_and_its_copy_lose_nothing_and_another_repository_is_refused() {
    let s3 = S3::minio();
    let original = copied(&s3.endpoint, &json!({"keep": "1s"}));
    let shared = original.sync();
    s3.offsite(&original, &format!("fetch {PLAIN} fetched")).ok();
    let copy = elsewhere();
    let objects = s3.versions("plain");
    create_from(&copy, PLAIN, &s3.endpoint).ok().prints(&shared).notes("No client may write to both");
    // Until a client writes to the copy, it is no second history.
    assert_eq!(copy.sync(), shared);
    assert!(s3.versions("plain").iter().all(|stored| objects.contains(stored)));
    original.back_up("of-the-original", b"one").ok();
    let of_original = original.sync();
    s3.offsite(&copy, &format!("fetch {PLAIN} unambiguous")).ok().prints(&of_original);
    copy.back_up("of-the-copy", b"two").ok();
    let of_copy = copy.sync();
    s3.offsite(&copy, &format!("fetch {PLAIN} ambiguous")).exits(1).notes("different histories");
    original.plugin("offsite sync photos").output();
    assert!(original.until("Offsite", "BucketChanged").contains("writes another history"));

    let on_server = |t: &Sandbox| counter(&t.on_server("cat /data/photos/nonce").ok().stdout);
    let mut counters =
        [on_server(&copy), counter(&original.read("fetched/nonce")), counter(&copy.read("unambiguous/nonce"))];
    counters.sort_unstable();
    // Each could encrypt a terabyte before it reached the next.
    assert!([on_server(&original)].iter().chain(&counters).is_sorted_by(|a, b| *a + (1 << 36) < **b), "{counters:x?}");

    let objects = s3.versions("plain");
    let other = Sandbox::with_repository("");
    other.store_credentials(borg_e2e::SECRET_KEY);
    other.borg("init --encryption=repokey").ok();
    other
        .plugin("offsite set photos --credentials-secret s3 --endpoint")
        .arg(&s3.endpoint)
        .arg(PLAIN)
        .exits(1)
        .notes("another borg repository");
    assert!(s3.versions("plain").iter().all(|stored| objects.contains(stored)));
    other.borg("delete").env("BORG_DELETE_I_KNOW_WHAT_I_AM_DOING", "YES").ok();
    other.borg("init --encryption=authenticated").ok();
    other.plugin("offsite set photos s3://plain/other").exits(1).notes("is not encrypted");
    other.borg("delete").env("BORG_DELETE_I_KNOW_WHAT_I_AM_DOING", "YES").ok();
    other.borg("init --encryption=keyfile").ok();
    other.plugin("offsite set photos s3://plain/other").ok().notes("key is in a file on a client");

    let fetched = fetch_whole(&s3, &original, &format!("{PLAIN} --checkpoint {of_original}"));
    assert_eq!(archives_in(&original, &fetched), ["first", "of-the-original"]);
    original.plugin("offsite release photos --yes").ok();
    let volume = original.plugin("offsite status photos").json()["volume"].as_str().unwrap().to_owned();
    original.plugin("offsite unset photos").ok();
    s3.offsite(&copy, &format!("forget {PLAIN} {volume}")).exits(1).notes("--yes");
    s3.offsite(&copy, &format!("forget {PLAIN} {volume} --yes")).ok();
    assert!(s3.versions("plain").iter().all(|stored| !stored.key.contains(&volume)));
    assert_eq!(s3.checkpoints(&copy, PLAIN).last().unwrap()["id"], of_copy);
    assert_eq!(archives_in(&copy, &fetch_whole(&s3, &copy, PLAIN)), ["first", "of-the-copy"]);
}
