//! An attacker has the cluster and the bucket's credentials.

use std::time::Duration;

use borg_e2e::{S3, Sandbox, eventually, sleep_until};
use jiff::Timestamp;
use serde_json::{Value, json};

use super::*;

/// Stores a well-formed checkpoint that continues `last`, as the next one of the real volume would.
fn forge(s3: &S3, t: &Sandbox, last: &Value) {
    let folder = format!("photos/{}/checkpoints", last["volume"].as_str().unwrap());
    let real = s3.get("locked", &format!("{folder}/{}.json", last["id"].as_str().unwrap()));
    let mut forged: Value = serde_json::from_slice(&real).unwrap();
    forged["sequence"] = json!(999);
    let hash = t.run("sha256sum").input(forged.to_string()).ok().stdout;
    s3.put("locked", &format!("{folder}/{}.json", &hash[..16]), forged.to_string().as_bytes());
    s3.put("locked", &format!("{folder}/0000000000000000.json"), b"\x1b[2J not JSON");
}

#[test]
fn a_locked_checkpoint_survives_an_attack_after_a_long_quiet_time() {
    let s3 = S3::minio();
    let t = copied(&s3.endpoint, &json!({"url": LOCKED, "lock": "Compliance", "keep": "45s"}));
    let good = t.sync();
    let made = Timestamp::now();
    let object = s3.versions("locked").into_iter().find(|stored| stored.key.contains(&good)).unwrap();
    let expect_whole_period_left_after = |seconds| {
        sleep_until(made + Duration::from_secs(seconds));
        eventually("the lock has been renewed", || {
            let retention = s3.request("GET", &format!("locked/{}?retention=", object.key)).ok().stdout;
            let until = retention.split(['<', '>']).find_map(|text| text.parse::<Timestamp>().ok()).unwrap();
            until >= Timestamp::now() + Duration::from_secs(45)
        });
    };
    // Locks are renewed also while the bucket has the only usable copy. The server would put back a config that it has kept.
    t.harm("flock /tmp/borg-server/history.lock mv /data/.borg-server/configs /data/photos/config /tmp");
    t.plugin("offsite sync photos").exits(1).notes("config file is missing");
    expect_whole_period_left_after(30);
    t.on_server("mv /tmp/config /data/photos").ok();
    // By now the first lock would have ended, and every earlier checkpoint has expired.
    expect_whole_period_left_after(45 + 15 + 2);
    eventually("only the newest checkpoint is left", || s3.checkpoints(&t, LOCKED).len() == 1);
    let before = Timestamp::now();
    sleep_until(before + Duration::from_secs(1));

    t.plugin("connect photos -- sh -ec").arg("borg delete ::first; borg compact --threshold 0").ok();
    t.plugin("offsite set photos s3://locked/photos --keep 1s").ok();
    assert_ne!(t.sync(), good);
    t.plugin("offsite unset photos").ok().prints("Nothing in the bucket was deleted");
    forge(&s3, &t, s3.checkpoints(&t, LOCKED).last().unwrap());
    for stored in s3.versions("locked") {
        let object = format!("locked/{}", stored.key);
        s3.request("DELETE", &format!("{object}?versionId={}", stored.version))
            .arg("-H")
            .arg("x-amz-bypass-governance-retention: true")
            .output();
        s3.put("locked", &stored.key, b"overwritten");
        s3.request("DELETE", &object).ok();
    }
    assert!(!s3.request("GET", "locked?list-type=2").ok().stdout.contains("<Key>"));

    s3.offsite(&t, "list").arg(LOCKED).ok().prints(&good).notes("changed by someone else").never_shows("\x1b");
    let listed = s3.checkpoints(&t, LOCKED).swap_remove(0);
    assert!(listed["id"] == good && listed["time"].as_str().unwrap().parse::<Timestamp>().unwrap() <= made, "{listed}");
    s3.offsite(&t, "fetch").arg(LOCKED).arg("guessed").exits(1).notes("--at or --checkpoint");
    assert_eq!(archives_in(&t, &fetch_whole(&s3, &t, &format!("{LOCKED} --at {before}"))), ["first"]);

    let rebuilt = elsewhere();
    let create = || create_from(&rebuilt, LOCKED, &s3.endpoint).words("--storage 256Mi");
    create().exits(1).notes("changed by someone else").notes("borg.kopf.dev/restore-from=ID");
    create().arg("--at").arg(before.to_string()).ok().prints(&good);
    rebuilt.expect_data();
    eventually("the choice is forgotten", || {
        !rebuilt.resource().to_string().contains("\"borg.kopf.dev/restore-from\"")
    });
}
