//! Finding damage without a lock, and putting segments back from a directory.

use borg_e2e::{Harm, Sandbox, eventually, random_bytes};
use serde_json::{Value, json};

/// A repository whose archives `first`, `2`, `3` and `4` each have a segment of their own.
fn with_four_archives(flags: &str) -> Sandbox {
    let t = Sandbox::with_data(flags);
    (2..=4)
        .for_each(|seed| drop(t.back_up(&seed.to_string(), &random_bytes(seed, 100_000 * (6 - seed as usize))).ok()));
    t
}

fn verify(t: &Sandbox, code: i32) -> Value {
    serde_json::from_str(&t.plugin("verify photos -o json").exits(code).stdout).unwrap()
}

#[test]
fn verify_names_each_damaged_segment_beside_a_backup_and_repair_takes_only_the_right_ones() {
    let t = with_four_archives("");
    t.plugin("export photos copy").ok();
    assert_eq!(verify(&t, 0)["segments"], t.segments().len());
    let [flipped, cut, deleted] = t.harm_three_segments();

    let backup = t.begin_backup(&[], "beside");
    let expected = json!([{"segment": flipped, "fault": "Corrupted"}, {"segment": cut, "fault": "Truncated"}, {"segment": deleted, "fault": "Missing"}]);
    assert_eq!(verify(&t, 3)["damagedSegments"], expected);
    let (output, beside) = backup.finish();
    output.exited(0).never_shows("Waiting");
    t.kubectl("delete pod -l borg.kopf.dev/repository=photos").ok();
    let finding = format!("{flipped} fails its checksum, {cut} is truncated, and {deleted} is missing");
    t.server();
    t.plugin("status photos").exits(3).prints(&finding);
    // The operator may have seen two of them before the verify.
    eventually("the condition names all three", || t.soon("Verified", "SegmentsDamaged").contains(&finding));
    assert_eq!(t.metric("borg_repository_verified", "photos").as_deref(), Some("0"));

    // None of these is a good copy: there is none, it has other segments under the same numbers, or it is damaged.
    let damaged = t.fingerprint();
    let message = t.plugin("repair photos").exits(1).notes("Nothing was changed").stderr;
    assert_eq!(t.advised(&message, "borg extract").ok().stdout, "first\n2\n3\n");
    let script = format!(
        "cp -a copy other; rm -r other/.kubectl-borg; cd other/data/0; cp {deleted} {flipped}; cp {deleted} {cut}; \
         printf damage | dd of={deleted} bs=1 seek=5000 conv=notrunc"
    );
    t.run("sh -ec").arg(script).ok();
    let refusal = t.plugin("repair photos --from other").exits(1).notes("Nothing was changed");
    refusal.notes(&format!("{cut} has the same number, but other content")).notes(&format!("{deleted} is damaged too"));
    assert_eq!(t.fingerprint(), damaged);

    t.harm("rm /data/photos/index.*");
    t.plugin("check photos").exits(1).notes("the index was lost too");
    t.harm("rm /data/photos/config");
    let repaired = t.plugin("repair photos --from copy").without_env("BORG_PASSPHRASE").json();
    assert_eq!(repaired["repairedSegments"], json!([flipped, cut, deleted]));
    t.borg("check --verify-data").ok().never_shows("damaged");
    t.expect_archive("beside", &beside);
    t.plugin("status photos").ok().prints("Set aside").prints("Checked");
    assert_eq!(t.transactions().len(), 6, "a repair ends no transaction that a rollback can return to");
    t.plugin("repair photos --from copy").ok().prints("Nothing was changed");

    // Segment 3 records one deletion, and is as valid without it.
    t.harm(&Harm::CutTo(8).script(3));
    t.plugin("repair photos --from copy").ok().prints("Put back the segment 3.");

    // After a compaction, the last commit is the only one.
    t.plugin("compact photos").ok();
    t.plugin("export photos copy").ok();
    let whole = t.fingerprint();
    t.harm("cd /data/photos; rm config index.*; cd data/0; rm $(ls | sort -n | tail -2) $(ls -S | head -1)");
    t.plugin("repair photos --from copy").ok().prints("Put back");
    assert_eq!(t.fingerprint(), whole);

    // What cannot be recorded or repaired on a full disk is not forgotten.
    let largest = t.segments().into_iter().max_by_key(|(_, bytes)| *bytes).unwrap().0;
    t.harm(&format!("{}; cat /dev/zero > /data/filler || true", Harm::Flip(50_000).script(largest)));
    t.plugin("repair photos --from copy").exits(1).notes("was not repaired");
    t.plugin("status photos").exits(3).prints(&format!("{largest} fails its checksum"));
    t.on_server("rm /data/filler").ok();
    eventually("the damage is recorded", || t.server()["integrity"]["damage"][0].is_object());
    t.plugin("repair photos --from copy").ok();

    t.harm("printf damage | dd of=$(ls /data/photos/index.*) bs=1 seek=5000 conv=notrunc");
    t.plugin("verify photos").exits(3).prints("index is damaged");
    t.until_verified();
    t.plugin("verify photos").ok();
}

#[test]
fn the_timer_finds_damage_goes_on_after_a_restart_and_takes_no_compaction_for_damage() {
    let t = with_four_archives("--verify-every 1s");
    t.until_verified();
    let verify_without_pause =
        "until [ -e /tmp/enough ]; do borg-server upkeep --repository /data/photos verify; sleep 0.05; done";
    let verifying = t.on_server(verify_without_pause).spawn();
    let churn = "for n in 1 2 3; do head -c 9000000 /dev/urandom | borg create ::churn -; borg delete ::churn; borg compact; done";
    t.plugin("connect photos -- sh -ec").arg(churn).ok().never_shows("damaged");
    t.on_server("touch /tmp/enough").ok();
    verifying.wait().exited(0).prints("\"trouble\":null").never_shows("\"trouble\":\"");

    // A verify that was interrupted after the first damaged segment does not read that one again.
    t.plugin("set photos --verify-every Never").ok();
    let mut large: Vec<u64> =
        t.segments().into_iter().filter(|(_, bytes)| *bytes > 100_000).map(|(number, _)| number).collect();
    t.back_up("5", &random_bytes(5, 200_000)).ok();
    large.push(t.segments().into_iter().rfind(|(_, bytes)| *bytes > 100_000).unwrap().0);
    let (first, last) = (large[0], large[large.len() - 1]);
    let progress = json!({"version": 1, "startedAt": jiff::Timestamp::now(), "nextSegment": first + 1, "doneBytes": 1, "totalBytes": 2});
    let flips = [first, last].map(|segment| Harm::Flip(50_000).script(segment)).join("; ");
    t.harm(&format!("{flips}; echo '{progress}' > /data/.borg-server/verify.json"));
    t.plugin("status photos").ok().prints("never");
    t.plugin("set photos --unset verify-every").ok();
    let finding = || t.server()["integrity"]["damage"][0]["finding"].as_str().unwrap_or_default().to_owned();
    eventually("the verify has ended", || {
        !finding().is_empty() && t.server()["safeguards"]["verifyProgress"].is_null()
    });
    assert_eq!(finding(), format!("The repository's segment (data file) {last} fails its checksum."));
    t.plugin("set photos --verify-every 1s").ok();
    eventually("the next verify has read everything", || {
        finding().contains(&format!("{first} fails its checksum, and {last}"))
    });
    t.plugin("status photos").exits(3);
}
