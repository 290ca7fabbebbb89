//! What a run does with its repository, its source and its own failures.

use borg_e2e::{Sandbox, eventually, never_soon};
use serde_json::json;

#[test]
fn retention_keeps_to_its_own_archives_and_an_unreadable_file_fails_the_run() {
    let t = Sandbox::with_data("");
    let namespace = &t.namespace;
    let strangers = [
        format!("{namespace}.db-2.2020-01-01T00-00-00Z"),
        "other.db.2020-01-01T00-00-00Z".into(),
        format!("{namespace}.db.by-hand"),
    ];
    t.plugin("connect photos -- sh -ec")
        .arg(format!("for name in {}; do borg create ::$name kubeconfig; done", strangers.join(" ")))
        .ok();
    t.start_app("head -c 5000000 /dev/urandom > old");
    let create =
        || t.plugin("schedule create db --claim data --to photos --keep 1 --exclude .* --cron").arg(never_soon());
    create().exits(1).notes("has a passphrase already");
    create().words("--passphrase-file -").input("correct horse\n").ok();
    let good = t.plugin("schedule run db").json()["archive"].as_str().unwrap().to_owned();

    t.in_app("rm old; echo new > new; touch secret; chmod 0 secret").ok();
    t.plugin("schedule run db").exits(1).notes("could not be read as user 1234").notes("secret").notes("runAsUser");
    t.plugin("schedule status db").exits(3).prints(".partial").prints("The last run has failed");
    assert!(t.archives().contains(&good), "retention follows only a good backup");

    // Reading it must take long enough for the writer to get a turn on a loaded machine.
    t.in_app("rm secret; truncate -s 300M busy; timeout 200 sh -c 'until [ -e stop ]; do echo >> busy; sleep 0.02; done' >/dev/null 2>&1 &").ok();
    let run = t.plugin("schedule run db").json();
    t.in_app("touch stop").ok();
    assert!(run["message"].as_str().unwrap().contains("1 file changed while being read, for example busy"), "{run}");
    assert_eq!(run["removed"], json!([good]));
    let own = [1, 2].map(|position| t.runs()[position]["archive"].as_str().unwrap().to_owned());
    assert_eq!(t.archives(), [&["first".to_owned()], strangers.as_slice(), &own].concat());
    assert!(t.server()["usedBytes"].as_u64().unwrap() < 2_000_000, "it is not compacted");

    t.in_app("rm busy new stop; echo hidden > .dotfile").ok();
    t.plugin("schedule run db").exits(1).notes("The source has no files");
    t.plugin("restore db --run-as 4321")
        .ok()
        .notes("did not get their owner or group back")
        .notes("--run-as 0")
        .prints(run["archive"].as_str().unwrap());
    t.plugin("schedule delete db").ok();
    assert_eq!(t.archives().len(), 7);
}

#[test]
fn a_repository_that_was_initialised_a_moment_ago_gets_no_new_passphrase() {
    let t = Sandbox::with_repository("");
    let create = || t.plugin("schedule create db --to photos --dump-image unused --cron").arg(never_soon());
    t.kubectl("create role schedules --verb=get,list,create --resource=borgrepo,borgschedule,secrets").ok();
    t.kubectl("create rolebinding schedules --role=schedules --user=scheduler").ok();
    t.borg("init --encryption=repokey").ok();

    // The second user may not ask the server.
    for flags in ["-- true", "--as scheduler -- true"] {
        create().words(flags).exits(1).notes("has a passphrase already");
        assert!(!t.has("secret db-borg"));
    }
}

#[test]
fn runs_wait_for_each_other_and_for_the_lock_and_a_killed_one_blocks_none() {
    let t = Sandbox::with_data("");
    t.apply(&t.schedule_manifest(&json!({"schedule": never_soon(), "retries": 1, "keep": 3})));
    let backup = t.begin_backup(&[], "in-the-way");
    let logs = || t.kubectl("logs -l borg.kopf.dev/schedule=db -c borg --ignore-errors").output().stdout;
    t.plugin("schedule run db --wait=false").ok();
    eventually("the first run waits for the repository", || t.server()["sessions"] == 2);
    let first = t.runs()[0]["job"].as_str().unwrap().to_owned();
    t.kubectl("create job by-the-clock --from cronjob/db").ok();
    eventually("the second waits for the first", || logs().contains("Waiting for the previous run"));
    t.plugin("schedule run db --timeout 2s").exits(1).notes("of an earlier run is still running");
    assert_eq!(t.runs().len(), 2);

    t.kubectl("delete pod -l").arg(format!("job-name={first}")).ok();
    backup.finish().0.exited(0);
    assert_eq!([0, 1, 2].map(|position| t.until_run_ends(position)["phase"].take()), ["Completed"; 3]);

    // While an append-only key exists, not even a schedule in the same namespace compacts.
    t.new_key("web", "web");
    t.plugin("add-key photos web.pub --append-only").ok();
    let points = || t.plugin("rollback photos -o name").ok().stdout;
    let before = points();
    t.plugin("schedule run db").ok().prints("Removed").prints("until its owner runs `kubectl borg compact photos");
    assert!(points().starts_with(&before));

    let dump = json!({"command": ["sh", "-c", "echo half > /dump/file; echo no luck >&2; exit 7"]});
    t.patch("borgschedule db", &json!({"spec": {"retries": 0, "source": {"dump": dump}}}));
    t.plugin("schedule run db").exits(1).prints("no luck").notes("dump exited with code 7");
    t.patch("borgschedule db", &json!({"spec": {"deadline": "3s", "source": {"dump": {"command": ["sleep", "999"]}}}}));
    t.plugin("schedule run db").exits(1).notes("within spec.deadline");
    assert_eq!(t.archives().len(), 5);
}

#[test]
fn a_wrong_passphrase_and_an_unencrypted_or_different_repository_are_refused() {
    let t = Sandbox::with_repository("");
    let start_over = |passphrase: &str, mode: &str| {
        t.on_server("rm -rf /data/photos").ok();
        t.borg("init --encryption").arg(mode).env("BORG_PASSPHRASE", passphrase).ok();
    };
    t.apply(&t.schedule_manifest(&json!({"schedule": never_soon()})));
    start_over("", "none");
    t.plugin("schedule run db").exits(1).notes("not encrypted");
    start_over("another", "repokey");
    t.plugin("schedule run db").exits(1).notes("The passphrase is wrong");
    assert_eq!(
        t.list("pods -l borg.kopf.dev/schedule")["items"].as_array().unwrap().len(),
        2,
        "neither is tried again"
    );
    start_over("correct horse", "repokey");
    t.plugin("schedule run db").ok();

    t.on_server("rm -rf /data/photos").ok();
    let message = t.until("Verified", "RepositoryMissing");
    t.until_condition("borgschedule db", "BackedUp", "RepositoryDamaged");
    t.advised(&message, "--accept-loss").ok();
    t.plugin("schedule run db").exits(1).notes("not the one that earlier runs wrote to");
    assert_eq!(t.server()["initialized"], false);
    start_over("correct horse", "repokey");
    t.until_schedule("DifferentRepository");
}
