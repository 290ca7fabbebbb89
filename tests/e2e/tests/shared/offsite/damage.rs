//! Damage on the volume is not copied, and ends no checkpoint that is whole.

use borg_e2e::{Front, Harm, S3, Trouble, eventually, random_bytes};
use serde_json::json;

use super::*;

#[test]
fn damage_is_not_copied_and_holds_the_last_complete_checkpoint() {
    let s3 = S3::for_stories();
    let front = Front::new(&s3, false);
    let t = copied(&front.endpoint, &json!({"keep": "1s"}));
    let ids = || s3.checkpoints(&t, PLAIN).iter().map(|row| row["id"].as_str().unwrap().to_owned()).collect::<Vec<_>>();

    for (round, harm) in [Harm::Flip(100_000), Harm::Delete].into_iter().enumerate() {
        // The bucket never gets this segment, so the server cannot repair it.
        let good = t.sync();
        front.set(Trouble::Down);
        t.back_up(&format!("lost-{round}"), &random_bytes(round as u64 + 2, 200_000)).ok();
        t.plugin("export photos copy").ok();
        t.harm(&harm.script(t.segments().into_iter().rfind(|(_, bytes)| *bytes > 100_000).unwrap().0));
        let later = format!("later-{round}");
        t.back_up(&later, &random_bytes(round as u64 + 4, 200_000)).ok();
        front.set(Trouble::None);
        t.plugin("offsite sync photos").exits(1).notes("New backups are still copied").notes(&good);
        eventually("the condition names the checkpoint that is held", || {
            t.soon("Offsite", "RepositoryDamaged").contains(&format!("{good}, does not expire"))
        });
        eventually("all others have expired", || ids().len() == 2);
        assert_eq!(ids()[0], good);
        t.plugin("offsite release photos --yes").exits(1).notes("still damaged");
        t.plugin("status photos").exits(3).prints("incomplete");
        assert_eq!(t.metric("borg_repository_offsite", "photos").unwrap(), "0");

        // A restore takes the complete checkpoint. The later one has the new backup.
        s3.offsite(&t, &format!("fetch {PLAIN} complete-{round}")).ok().prints(&good).notes("There are later backups");
        s3.offsite(&t, &format!("fetch {PLAIN} {later} --checkpoint {}", ids()[1])).exits(3);
        t.local_borg(&later, &format!("extract --dry-run ::{later}")).ok();

        t.plugin("repair photos").exits(1).notes("Nothing was changed");
        t.plugin("repair photos --from copy").ok();
        let repaired = t.sync();
        eventually("the incomplete one has expired", || ids() == [good.clone(), repaired.clone()]);
        let message = t.soon("Offsite", "Copied");
        t.advised(&message.replace("release", "release --yes"), "release").ok().prints(&good);
        eventually("the released one has expired", || ids() == [repaired.clone()]);
    }
    assert_eq!(archives_in(&t, &fetch_whole(&s3, &t, PLAIN)), ["first", "lost-0", "later-0", "lost-1", "later-1"]);
}
