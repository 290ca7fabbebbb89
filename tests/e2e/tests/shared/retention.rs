//! Nothing automatic removes the archive that may be the last good copy.

use borg_e2e::{Sandbox, random_bytes};
use serde_json::json;

fn files_in(t: &Sandbox, archive: &str) -> String {
    t.borg("list --short --lock-wait 60").arg(format!("::{archive}")).ok().stdout
}

#[test]
fn an_unreadable_name_in_latin_1_fails_the_run_and_partial_archives_stay() {
    let t = Sandbox::with_repository("");
    t.start_app(r"d=$(printf 'B\374cher'); mkdir $d; echo novel > $d/one; echo a > a; echo b > b");
    t.schedule_data("--keep 1");
    let good = t.run_schedule();

    t.in_app("chmod 0 B*cher; echo only here > note").ok();
    t.plugin("schedule run db").exits(1).notes("1 file could not be read as user 1234").notes(r"B\xfccher");
    let partial = t.runs()[1]["archive"].as_str().unwrap().to_owned();
    assert_eq!(t.archives(), [good.clone(), partial.clone()]);
    t.until_condition("borgschedule db", "BackedUp", "RunFailed");

    t.in_app("chmod 700 B*cher; rm note").ok();
    let next = t.run_schedule();
    assert_eq!(t.archives(), [partial.clone(), next.clone()]);
    t.plugin("schedule status db").ok();
    t.plugin("restore db --to-claim newest").ok().prints(&next);
    assert_eq!(t.in_claim("newest", r#"cat "$(printf 'B\374cher')/one""#), "novel\n");
    t.plugin("restore db --archive").arg(&partial).ok().notes("is not a complete backup");
    assert_eq!(t.in_claim("db-restored", "cat note"), "only here\n");
}

#[test]
fn the_archive_before_a_source_shrank_is_held_even_without_the_cache() {
    let t = Sandbox::with_repository("");
    t.start_app("for n in $(seq 200); do echo $n > file-$n; done");
    t.schedule_data("--keep 1");
    let full = t.run_schedule();

    t.in_app("rm file-*; touch empty").ok();
    t.plugin("schedule run db").ok().prints("shrunk from 200").prints(&format!("{full} is held until"));
    let cache = t.get("pvc db-borg-cache")["metadata"]["uid"].take();
    t.kubectl("delete pvc db-borg-cache --wait=false").ok();
    borg_e2e::eventually("the cache is new", || t.awaited("pvc db-borg-cache")["metadata"]["uid"] != cache);
    let last = t.run_schedule();
    assert_eq!(files_in(&t, &full).lines().filter(|name| name.starts_with("file-")).count(), 200);

    let message = t.until_condition("borgschedule db", "ArchivesHeld", "SourceShrank");
    t.plugin("schedule status db").exits(3).prints(&format!("{full} is held (not pruned) until"));
    assert_eq!(t.metric("borg_schedule_held_archives", "db").as_deref(), Some("1"));
    t.advised(&message, "restore").ok();
    assert_eq!(t.in_claim("db-restored", "cat file-* | wc -l"), "200\n");

    t.plugin("schedule prune db").ok().prints("Retention keeps every archive").prints("is held until");
    assert_eq!(t.plugin("schedule prune db --held --dry-run").json()["removed"], json!([full]));
    assert!(t.archives().contains(&full));
    t.advised(&message, "--held").ok();
    assert_eq!(t.archives(), [last]);
    t.plugin("schedule status db").ok();
}

#[test]
fn a_hold_ends_only_once_the_archive_that_was_put_back_has_been_backed_up() {
    let t = Sandbox::with_repository("");
    t.start_app("for n in $(seq 20); do echo $n > file-$n; done");
    t.schedule_data("");
    t.run_schedule();
    t.in_app("rm file-*; touch empty").ok();
    t.run_schedule();
    let message = t.until_condition("borgschedule db", "ArchivesHeld", "SourceShrank");
    t.stop_app();
    t.advised(&message.replace("`. To put it back into the PVC, add `", " --yes "), "restore").ok();
    t.until_condition("borgschedule db", "BackedUp", "NoArchive");
    let refusal = t.advised(&message, "--end-holds").exits(1).stderr;
    t.advised(&refusal, "schedule run").ok();
    t.advised(&message, "--end-holds").ok();
    t.plugin("coverage").ok();
    t.plugin("restore db").ok();
    assert_eq!(t.in_claim("db-restored", "cat file-* | wc -l"), "20\n");
}

#[test]
fn prune_gets_a_schedule_out_of_a_full_repository() {
    let t = Sandbox::with_repository("");
    let replace = |seed| {
        t.kubectl("exec -i app -- sh -c").arg("cat > /mnt/large").input(random_bytes(seed, 36 << 20)).ok();
    };
    t.start_app("true");
    t.schedule_data("--keep 5");
    let kept = [1, 2].map(|seed| {
        replace(seed);
        t.run_schedule()
    });
    replace(3);
    let message = t.plugin("schedule run db").exits(1).notes("has run out of space").stderr;
    t.until("Full", "OutOfSpace");
    t.plugin("coverage").exits(3).notes("is full");

    assert!(message.split('`').nth(1).unwrap().contains("resize"));
    t.advised(&message.replace("COUNT", "1"), "--keep").ok();
    t.plugin("schedule prune db --held --dry-run").ok().notes(&format!("Would remove {}", kept[0]));
    assert!(t.archives().contains(&kept[0]));
    t.advised(&message.replace("--held", "--held --yes"), "--held").ok();
    assert!(!t.archives().contains(&kept[0]) && t.archives().contains(&kept[1]));
    t.plugin("schedule run db").ok();
}
