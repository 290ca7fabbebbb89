//! Backing up a namespace at its limits: an archive of a million files, and a selector over 50 PVCs.

use std::{collections::BTreeMap, env, fs, thread, time::Duration};

use borg_e2e::{NEVER_SOON, Sandbox, claim_manifest, eventually};
use jiff::Timestamp;
use serde_json::{Value, json};

use crate::measure::{Samples, peak_memory};

/// Runs the plugin for as long as it takes, and prints the most memory that it and each process of a Job have had.
fn watch_memory(t: &Sandbox, what: &str, arguments: &str) {
    let script = format!("kubectl-borg {arguments} > output 2> errors; echo $? > status");
    let _ = fs::remove_file(t.path("status"));
    let (_running, mut peaks) = (t.run("sh -c").arg(script).spawn(), BTreeMap::<&str, f64>::new());
    while !fs::read_to_string(t.path("status")).is_ok_and(|status| status.ends_with('\n')) {
        for pid in fs::read_dir("/proc").unwrap().flatten().map(|entry| entry.file_name().into_string().unwrap()) {
            let line = fs::read_to_string(format!("/proc/{pid}/cmdline")).unwrap_or_default();
            let kinds = [("kubectl-borg\0", "the plugin"), ("borg-server\0job", "the Job"), ("--log-json", "its borg")];
            if let Some((_, name)) = kinds.iter().find(|(sign, _)| line.contains(sign)) {
                let peak = peaks.entry(name).or_default();
                *peak = peak.max(peak_memory(&pid).unwrap_or_default());
            }
        }
        thread::sleep(Duration::from_millis(500));
    }
    assert_eq!(t.read("status"), "0\n", "{}", t.read("errors"));
    println!(
        "{what}: {}",
        peaks.iter().map(|(name, peak)| format!("{name} {peak:.0} MiB")).collect::<Vec<_>>().join(", ")
    );
}

/// `BORG_BENCH_FILES` sets another number of files.
pub fn million_files() {
    let count: usize = env::var("BORG_BENCH_FILES").map_or(1_000_000, |text| text.parse().unwrap());
    let t = Sandbox::new();
    t.plugin("create photos --storage 2Gi").ok();
    // Only every hundredth file has content, because the lab's volumes are in memory and each such file takes a page.
    t.start_app(&format!(
        "python3 -c \"import os\nfor n in range({count}):\n d = f'directory-{{n // 1000}}'\n n % 1000 or os.mkdir(d)\n \
         open(f'{{d}}/file-{{n}}.txt', 'w').write('' if n % 100 else str(n))\""
    ));
    t.schedule_data("");
    watch_memory(&t, &format!("backing up {count} files"), "schedule run db");
    let limited = "--pod '{resources: {limits: {memory: 512Mi}}}'";
    watch_memory(&t, "ls", &format!("ls db {limited}"));
    assert!(t.read("output").lines().count() > count);
    watch_memory(&t, "cat", &format!("cat db directory-0/file-100.txt {limited}"));
    watch_memory(&t, "restore --to-dir", &format!("restore db --to-dir restored {limited}"));
    // The inodes of a volume in memory count against the limit of the pod that makes them, so this has no limit.
    watch_memory(&t, "restore --exact", "restore db --to-claim data --exact --yes");
}

pub fn selector() {
    const CLAIMS: usize = 50;
    const ARCHIVES: usize = 20;
    let t = Sandbox::new();
    t.plugin("create photos --storage 2Gi --ssh-key .ssh/id_ed25519.pub").ok();
    let names: Vec<String> = (0..CLAIMS).map(|number| format!("data-{number:02}")).collect();
    let claims: Vec<Value> = names.iter().map(|name| claim_manifest(name, "1Gi", None)).collect();
    t.apply(&json!({"apiVersion": "v1", "kind": "List", "items": claims}));
    let mut pod = t.pod_spec(
        1000,
        &json!({"emptyDir": {}}),
        "for d in /data/*; do for n in $(seq 200); do echo $d $n > $d/$n; done; done",
    );
    for name in &names {
        pod["volumes"]
            .as_array_mut()
            .unwrap()
            .push(json!({"name": name, "persistentVolumeClaim": {"claimName": name}}));
        let mounts = pod["containers"][0]["volumeMounts"].as_array_mut().unwrap();
        mounts.push(json!({"name": name, "mountPath": format!("/data/{name}")}));
    }
    t.run_pod(pod);
    t.plugin("schedule create all --to photos --passphrase-file - --selector= --cron")
        .arg(NEVER_SOON)
        .input("correct horse")
        .ok();
    let children = || t.list("borgschedule -l borg.kopf.dev/parent-schedule=all")["items"].as_array().unwrap().clone();
    eventually("each PVC has its schedule", || children().len() == CLAIMS);

    let round = |what: &str| {
        watch_memory(&t, what, "schedule run all -o json");
        let runs: Value = serde_json::from_str(&t.read("output")).unwrap();
        let time = |run: &Value, field: &str| run[field].as_str().unwrap().parse::<Timestamp>().unwrap();
        let took = |run: &Value| time(run, "finishTime").duration_since(time(run, "startTime")).as_secs_f64();
        Samples(runs["items"].as_array().unwrap().iter().map(took).collect())
    };
    let first = round(&format!("the first round over {CLAIMS} PVCs"));
    // Real runs would take hours, so plain borg makes the older archives, with as many files each.
    t.write_program(
        "older",
        &format!(
            "mkdir -p $1; cd $1; for n in $(seq 200); do echo $1 $n > $n; done
        for day in $(seq -w 1 {}); do echo $day > 1; borg create ::$1.2026-01-${{day}}T00-00-00Z .; done",
            ARCHIVES - 1
        ),
    );
    for child in children() {
        t.plugin("connect photos -- ./older")
            .arg(format!("{}.{}", t.namespace, child["metadata"]["name"].as_str().unwrap()))
            .ok();
    }
    assert_eq!(t.archives().len(), CLAIMS * ARCHIVES);
    let later = round(&format!("a round with {ARCHIVES} archives of each"));
    first.print("one run of the first round");
    later.print_beside(&format!("one run among {} archives", CLAIMS * ARCHIVES), &first, "in the first round");
}
