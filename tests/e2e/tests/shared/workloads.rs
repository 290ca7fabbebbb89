//! Applications and namespaces as people have them: exporters, LimitRanges, fsGroups, sidecars and large dumps.

use borg_e2e::{Sandbox, eventually, never_soon};
use serde_json::{Value, json};

#[test]
fn a_small_database_with_an_exporter_is_backed_up_and_restored_under_a_limit_range() {
    let t = Sandbox::new();
    let limits = json!([{"type": "Container", "min": {"memory": "100Mi"}}, {"type": "PersistentVolumeClaim", "min": {"storage": "128Mi"}}]);
    t.apply(
        &json!({"apiVersion": "v1", "kind": "LimitRange", "metadata": {"name": "floor"}, "spec": {"limits": limits}}),
    );
    t.plugin("create photos --storage 128Mi --ssh-key .ssh/id_ed25519.pub").ok();
    let dump = |flags: &str| t.plugin("schedule create sql --to photos --dump-image a").words(flags).words("-- true");
    dump("--dump-storage 16Mi").exits(1).notes("Choose 128Mi or more");
    dump("--dump-storage 1Gi --dump-storage-class absent").exits(1).notes("no StorageClass absent");
    t.create_claim("data", "128Mi", None);
    let mut spec = t.pod_spec(999, &json!({"persistentVolumeClaim": {"claimName": "data"}}), "exec sleep 9999");
    let mut exporter = spec["containers"][0].clone();
    (exporter["name"], exporter["volumeMounts"][0]["readOnly"]) = (json!("exporter"), json!(true));
    exporter["securityContext"]["runAsUser"] = json!(65534);
    spec["containers"].as_array_mut().unwrap().insert(0, exporter);
    t.apply(&json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "app"}, "spec": spec}));
    t.kubectl("wait --for=condition=Ready --timeout=4m pod/app").ok();
    t.kubectl("exec app -c main -- sh -c").arg("umask 077; echo private > /mnt/table").ok();

    let jobs = t.kubectl("get jobs --watch -o").arg("jsonpath={.metadata.name} {.spec.template.spec}{'\\n'}").spawn();
    let create = t.plugin("schedule create db --claim data --to photos --passphrase-file - --cron");
    create.arg(never_soon().replace('*', "sat-sun")).input("correct horse").ok().notes("as the user 999");
    t.patch("borgschedule db", &json!({"spec": {"suspend": true}}));
    t.plugin("schedule run db").ok().never_shows("cache");
    assert!(!t.has("pvc db-borg-cache"));
    t.plugin("restore db --to-claim data --path table").exits(1).notes("--yes");
    for job in ["backup", "inspect"] {
        let pod: Value = serde_json::from_str(jobs.line_with(job).split_once(' ').unwrap().1).unwrap();
        let named = |list: &Value| list.as_array().unwrap().iter().find(|one| one["name"] == "borg-source").cloned();
        assert_eq!(named(&pod["volumes"]).unwrap()["persistentVolumeClaim"], json!({"claimName": "data"}));
        assert_eq!(named(&pod["containers"][0]["volumeMounts"]).unwrap()["readOnly"], true);
        assert_eq!(pod["securityContext"]["seLinuxOptions"]["level"], "s0");
        assert_eq!(pod["securityContext"]["seLinuxChangePolicy"], "Recursive");
    }

    t.plugin("restore db").ok().notes("db-restored with 128Mi");
    let from = || t.plugin("restore db --from photos --passphrase-file - --to-claim copy").input("correct horse");
    from().arg("--pod={nodeSelecter: {}}").exits(2).notes("no field nodeSelecter");
    from().arg("--pod={nodeSelector: {kubernetes.io/os: linux}}").ok();
    jobs.line_with(r#""nodeSelector":{"kubernetes.io/os":"linux"}"#);
    let copy = json!({"persistentVolumeClaim": {"claimName": "copy"}});
    assert_eq!(t.in_pod(999, &copy, "cat /mnt/table"), "private\n");
}

#[test]
fn every_cron_schedule_that_is_accepted_is_one_that_a_cron_job_takes() {
    let t = Sandbox::with_repository("");
    t.apply(&t.schedule_manifest(&json!({"schedule": never_soon(), "suspend": true})));
    let lines = ["0 3 * * mon-sun", "0 3 * * 1-7/2", "0 22-2 * nov-feb fri-mon", "5/20 * ? * 7", "0 0 */2 * SUN-SUN"];
    for line in lines {
        t.patch("borgschedule db", &json!({"spec": {"schedule": line}}));
        t.until_schedule("Suspended");
    }

    // The CronJob that the missing Secret has suspended is already as the suspended schedule wants it.
    t.patch("borgschedule db", &json!({"spec": {"schedule": never_soon(), "suspend": false}}));
    t.until_schedule("Scheduled");
    t.kubectl("delete secret db-borg").ok();
    t.kubectl("annotate borgschedule db look=again").ok();
    t.until_schedule("SecretMissing");
    t.patch("borgschedule db", &json!({"spec": {"suspend": true}}));
    t.until_schedule("SecretMissing");
    t.schedule_manifest(&json!({}));
    t.until_schedule("Suspended");
}

#[test]
fn an_fs_group_that_changes_every_ctime_is_named_and_its_remedy_saves_the_reading() {
    let t = Sandbox::with_repository("");
    t.start_app("echo first > file; touch -d 2020-01-01 file; echo newest > other");
    let created = t.create_schedule("--to photos --passphrase-file -").input("correct horse").ok();
    created.notes("fsGroupChangePolicy to OnRootMismatch");
    // Only a run that reads the file again can see a change that keeps its size and its modification time.
    let change_and_back_up = |word: &str| {
        t.in_app(&format!("echo {word} > file; touch -d 2020-01-01 file; touch other")).ok();
        t.borg(&format!("extract --stdout ::{} file", t.run_schedule())).ok().stdout
    };
    t.run_schedule();
    assert_eq!(change_and_back_up("again"), "again\n");

    let warning = t.plugin("doctor photos").ok().prints("warning").stdout;
    t.advised(&warning, "--change-detection").ok();
    t.run_schedule();
    assert_eq!(change_and_back_up("later"), "again\n");
    t.plugin("doctor photos").ok().never_shows("warning");
}

#[test]
fn a_sidecar_that_never_ends_holds_up_neither_runs_nor_restores() {
    let t = Sandbox::with_repository("");
    let _mesh = t.admit_with("sidecar", &[]);
    let trial = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "trial"},
        "spec": t.pod_spec(1000, &json!({"emptyDir": {}}), "true")});
    let admitted = || t.kubectl("create --dry-run=server -o json -f -").input(trial.to_string()).ok().stdout;
    eventually("pods get the sidecar", || admitted().contains("proxy"));

    t.apply(&t.schedule_manifest(&json!({"schedule": never_soon()})));
    t.plugin("schedule run db").ok().prints("Completed").never_shows("could not be used");
    t.plugin("restore db").ok().prints("Restored");
    t.patch("borgschedule db", &json!({"spec": {"source": {"paths": ["absent"]}}}));
    t.plugin("schedule run db").exits(1).notes("absent");
    eventually("no Job is left", || t.kubectl("get jobs -o name").ok().stdout.is_empty());
    assert_eq!(t.runs().iter().map(|run| run["phase"].clone()).collect::<Vec<_>>(), ["Completed", "Failed"]);
}

#[test]
fn a_dump_can_have_a_volume_that_lasts_only_as_long_as_the_run() {
    let t = Sandbox::with_repository("");
    let create = t.plugin("schedule create db --to photos --passphrase-file - --dump-storage 16Mi --cron");
    let dump = create.arg(never_soon()).arg("--dump-image").arg(t.server_image()).words("-- sh -c");
    dump.arg("df -m --output=size /dump > /dump/size").input("correct horse").ok();
    t.borg(&format!("extract --stdout ::{} size", t.run_schedule())).ok().prints(" 16\n");
    t.patch("borgschedule db", &json!({"spec": {"source": {"dump": {"command": ["true"]}}}}));
    t.plugin("schedule run db").exits(1).notes("wrote nothing");
    eventually("the volumes are deleted", || !t.kubectl("get pvc -o name").ok().stdout.contains("borg-dump"));
}

#[test]
fn large_files_are_restored_side_by_side_with_their_links_and_directories() {
    let t = Sandbox::with_repository("");
    t.start_app(
        "mkdir -p 'a b/locked'; for name in 'a b/locked/one ' \"$(printf 'tw\\374\\no')\" linked; do \
         truncate -s 130M \"$name\"; echo \"$name\" >> \"$name\"; done; ln linked other; echo small > 'a b/small'; \
         chmod 500 'a b/locked'; touch -d 2020-01-01 'a b' 'a b/locked'",
    );
    t.schedule_data("");
    t.run_schedule();
    t.plugin("restore db --to-claim restored").ok().notes("two at a time");
    t.in_app("head -c 20M /dev/urandom > dense").ok();
    t.run_schedule();
    t.plugin("restore db --to-claim tiny --storage 16Mi").exits(1).notes("is incomplete").never_shows("unchanged");
    t.in_app("rm dense").ok();
    let describe = "find . -mindepth 1 -name lost+found -prune -o -printf '%p %m %n %T@\\n' -type f -exec tail -c 20 {} ';' | sort | sha256sum";
    assert_eq!(t.in_claim("restored", describe), t.in_app(describe).ok().stdout);
}

#[test]
fn many_small_files_are_extracted_while_they_are_still_being_listed() {
    let t = Sandbox::with_repository("");
    t.start_app("seq 10500 | xargs touch");
    t.schedule_data("");
    t.run_schedule();
    t.plugin("restore db --to-claim restored").ok().notes("Extracting: 90%");
    assert_eq!(t.in_claim("restored", "ls | grep -c '^[0-9]'"), "10500\n");
}
