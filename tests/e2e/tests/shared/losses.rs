//! Data that is lost for good, and the way from there to a backup that is whole.

use borg_e2e::{Harm, Run, Sandbox, condition, eventually, setting};
use serde_json::json;

const SUMS: &str = "find . -maxdepth 1 -type f -exec sha256sum {} + | sort";

/// Debian's borg rewrites an archive without its authentication.
fn newer_borg(t: &Sandbox, arguments: &str) -> Run {
    t.plugin("connect photos --").arg(format!("{}/borg", setting("BORG_E2E_NEWER_CLIENTS"))).words(arguments)
}

fn largest_segment(t: &Sandbox) -> u64 {
    t.segments().into_iter().max_by_key(|(_, bytes)| *bytes).unwrap().0
}

#[test]
fn after_an_accepted_loss_no_run_succeeds_until_the_schedule_has_repaired_the_archives() {
    // The key of a schedule in another namespace is append-only.
    let t = Sandbox::new();
    let owner = Sandbox::with_repository("--undo-window 7d");
    owner.plugin("set photos --allow-namespace").arg(&t.namespace).ok();
    t.start_app("head -c 3000000 /dev/urandom > large; ln large link; echo precious > 'a [b]: *'");
    t.create_schedule(&format!("--to {}/photos --passphrase-file -", owner.namespace)).input("correct horse").ok();
    let first = t.run_schedule();
    let lost = largest_segment(&owner);
    t.in_app("echo later > later").ok();
    let second = t.run_schedule();
    owner.harm(&format!("{}; rm /data/photos/index.*", Harm::Delete.script(lost)));
    let message = owner.plugin("check photos").exits(1).stderr;
    owner.advised(&message, "--accept-loss").ok().notes("schedule repair photos");
    t.plugin("schedule run db").exits(1).notes("is damaged");
    let message = owner.soon("Verified", "ArchivesUnproven");

    let before = owner.fingerprint();
    t.plugin("schedule repair db --dry-run").ok().notes(&format!("Lost from {second}: a [b]: *"));
    owner.advised(&message, "schedule repair").exits(1).notes("--yes");
    assert_eq!(owner.fingerprint(), before);
    let repaired =
        owner.plugin("schedule repair photos --yes").ok().notes(&format!("Lost from {first}: a part of its list"));
    let repaired = repaired.notes(": large").notes(": link");
    repaired.prints("Archives that lack files: 3.").never_shows(": later").never_shows("Traceback");
    owner.soon("Verified", "CheckPassed");
    t.plugin("archives db").ok().prints(&format!("{second}.damaged"));
    t.plugin("restore db --to-claim rest --archive").arg(format!("{second}.damaged")).ok();
    assert_eq!(t.in_claim("rest", "ls | grep -v lost+found"), "later\n");

    // A damaged archive is still protected from an emptied source.
    t.in_app("mkdir .away; mv l[ai]* a* .away").ok();
    t.plugin("schedule set db --exclude .away").ok();
    t.plugin("schedule run db").exits(1).notes("The source has no files");
    t.in_app("mv .away/* .; rmdir .away").ok();

    t.run_schedule();
    t.plugin("restore db").ok();
    assert_eq!(t.in_claim("db-restored", SUMS), t.in_app(SUMS).ok().stdout);
    t.plugin("schedule status db").ok();
}

#[test]
fn a_run_removes_nothing_once_a_drill_has_met_damage() {
    let t = Sandbox::with_repository("--verify-every Never");
    t.start_app("head -c 1000000 /dev/urandom > file");
    t.schedule_data("--keep 2");
    let (version_a, sum) = (t.run_schedule(), t.in_app(SUMS).ok().stdout);
    t.in_app("head -c 2000000 /dev/urandom > file").ok();
    let version_b = t.run_schedule();
    assert_eq!(t.archives(), [version_a.clone(), version_b.clone()]);

    t.harm(&Harm::Flip(500_000).script(largest_segment(&t)));
    t.plugin("schedule drill db").exits(1);
    t.plugin("schedule run db").exits(1).notes("damaged");
    t.plugin("schedule prune db").exits(1);
    assert_eq!(t.archives()[..2], [version_a.clone(), version_b.clone()]);
    assert!(t.soon("Verified", "SegmentsDamaged").contains("fails its checksum"));
    t.plugin("restore db --archive").arg(&version_a).ok();
    assert_eq!(t.in_claim("db-restored", SUMS), sum);

    t.plugin("schedule repair db --yes").ok().notes(&format!("Lost from {version_b}: file"));
    t.run_schedule();
    t.plugin("schedule drill db").ok();
    assert!(t.archives().contains(&version_a), "it is one of the two latest that are whole");
}

#[test]
fn a_run_does_not_trust_an_imported_repository_that_has_lost_data_unseen() {
    let t = Sandbox::with_repository("");
    t.start_app("head -c 2000000 /dev/urandom > file");
    // The archive `second` has its list of files in another segment than the file's content.
    let script = "kubectl exec app -- cat /mnt/file > file; borg init -e repokey old; borg create old::first file
        borg create old::second file .ssh; borg delete old::first
        rm old/data/0/$(ls -S old/data/0 | head -1) old/index.* old/hints.*; borg list old";
    t.run("sh -ec").arg(script).ok();
    t.plugin("import photos old").ok().notes("schedule repair");
    t.plugin("verify photos").ok();
    t.soon("Verified", "ArchivesUnchecked");
    assert_eq!(condition(&t.resource(), "Verified")["status"], "Unknown");

    t.schedule_data("");
    t.patch("borgschedule db", &json!({"spec": {"retries": 0}}));
    t.plugin("schedule run db").exits(1).notes("is damaged");
    eventually("the server knows", || t.server()["integrity"]["damage"][0]["kind"] == "ArchivesUnproven");
    // This is what a repair leaves if it is killed in `borg recreate`.
    for command in ["rename ::second second.damaged", "create ::second.damaged.recreate .ssh"] {
        newer_borg(&t, command).env("BORG_RELOCATED_REPO_ACCESS_IS_OK", "yes").ok();
    }
    t.plugin("schedule repair db --yes").ok().notes("Lost from second.damaged: file");
    t.run_schedule();
    t.plugin("schedule drill db").ok();
    t.soon("Verified", "CheckPassed");
}

#[test]
fn a_file_that_an_unfinished_repair_has_left_with_zeros_is_whole_again_once_a_run_has_stored_it() {
    let t = Sandbox::with_repository("");
    t.start_app("head -c 2000000 /dev/urandom > file");
    t.schedule_data("");
    let first = t.run_schedule();
    t.harm(&Harm::Flip(100_000).script(largest_segment(&t)));
    t.plugin("verify photos").exits(3);
    t.plugin("check photos --accept-loss").ok();
    newer_borg(&t, "check --archives-only --repair").env("BORG_CHECK_I_KNOW_WHAT_I_AM_DOING", "YES").output();
    t.plugin("schedule run db").exits(1);

    t.plugin("schedule repair db --dry-run").ok().prints("would be repaired");
    t.plugin("schedule repair db --yes").ok().prints("Archives that lack files: 0.");
    t.plugin("restore db").ok().prints(&first);
    assert_eq!(t.in_claim("db-restored", SUMS), t.in_app(SUMS).ok().stdout);
}
