//! Damage on the volume is not copied, and ends no checkpoint that is whole.

use borg_e2e::{S3, eventually, random_bytes};
use serde_json::json;

use super::*;

#[test]
fn damage_is_not_copied_and_holds_the_last_complete_checkpoint() {
    let s3 = S3::minio();
    let t = copied(&s3.endpoint, &json!({"keep": "1s"}));
    let ids = || s3.checkpoints(&t, PLAIN).iter().map(|row| row["id"].as_str().unwrap().to_owned()).collect::<Vec<_>>();
    let largest = t.on_server("ls -S /data/photos/data/0/* | head -1").ok().stdout.trim().to_owned();
    t.on_server(&format!("cp {largest} /tmp/good")).ok();
    let flip = format!("printf '\\377\\0' | dd of={largest} bs=1 seek=100000 conv=notrunc");

    for (round, damage) in [flip, format!("rm {largest}")].iter().enumerate() {
        let good = t.sync();
        t.on_server(damage).ok();
        let later = format!("later-{round}");
        t.back_up(&later, &random_bytes(round as u64 + 2, 200_000)).ok();
        t.plugin("offsite sync photos").exits(1).notes("New backups are still copied").notes(&good);
        assert!(t.until("Offsite", "RepositoryDamaged").contains(&format!("{good}, does not expire")));
        eventually("all others have expired", || ids().len() == 2);
        assert_eq!(ids()[0], good);
        t.plugin("offsite release photos --yes").exits(1).notes("still damaged");
        t.plugin("status photos").exits(3).prints("incomplete");
        assert_eq!(t.metric("borg_repository_offsite", "photos").unwrap(), "0");

        // A restore takes the complete checkpoint. The later one has the new backup, and the segment as it was.
        s3.offsite(&t, &format!("fetch {PLAIN} complete-{round}")).ok().prints(&good).notes("There are later backups");
        s3.offsite(&t, &format!("fetch {PLAIN} {later} --checkpoint {}", ids()[1])).exits(3);
        t.local_borg(&later, &format!("check --verify-data ::{later}")).ok();

        t.on_server(&format!("cp /tmp/good {largest}")).ok();
        t.plugin("check photos").ok();
        let mended = t.sync();
        eventually("the incomplete one has expired", || ids() == [good.clone(), mended.clone()]);
        let message = t.until("Offsite", "Copied");
        t.advised(&message.replace("release", "release --yes"), "release").ok().prints(&good);
        eventually("the released one has expired", || ids() == [mended.clone()]);
    }
    eventually("nothing else is left", || s3.leftovers(&t, "plain", "photos").is_empty());
    assert_eq!(archives_in(&t, &fetch_whole(&s3, &t, PLAIN)), ["first", "later-0", "later-1"]);
}
