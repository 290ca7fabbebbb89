//! Backing up a namespace at its limits: an archive of a million files, and a selector over 50 PVCs.

use std::{collections::BTreeMap, fs, thread, time::Duration};

use borg_contract::names::ScheduleId;
use borg_e2e::{Sandbox, claim_manifest, never_soon};
use jiff::Timestamp;
use serde_json::{Value, json};

use crate::measure::{Samples, peak_memory, seconds};

/// Runs the plugin for as long as it takes, and prints the most memory that it and each process of a Job have had.
pub fn watch_memory(t: &Sandbox, what: &str, arguments: &str) {
    let script = format!("kubectl-borg {arguments} > output 2> errors; echo $? > status");
    let home = t.path("kubeconfig").display().to_string();
    let _ = fs::remove_file(t.path("status"));
    let (_running, mut peaks) = (t.run("sh -c").arg(script).spawn(), BTreeMap::<&str, f64>::new());
    while !fs::read_to_string(t.path("status")).is_ok_and(|status| status.ends_with('\n')) {
        for pid in fs::read_dir("/proc").unwrap().flatten().map(|entry| entry.file_name().into_string().unwrap()) {
            let line = fs::read_to_string(format!("/proc/{pid}/cmdline")).unwrap_or_default();
            let kinds = [("--log-json", "its borg"), ("borg-server\0job", "the Job"), ("kubectl-borg\0", "the plugin")];
            let is_ours = || {
                fs::read_to_string(format!("/proc/{pid}/environ"))
                    .is_ok_and(|all| all.contains(&t.namespace) || all.contains(&home) || line.contains(&t.namespace))
            };
            if let Some((_, name)) = kinds.iter().find(|(sign, _)| line.contains(sign) && is_ours()) {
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

pub fn million_files() {
    let count = 1_000_000;
    let t = Sandbox::new();
    t.plugin("create photos --storage 2Gi").ok();
    t.start_app("true");
    // Only every hundredth file has content, because the lab's volumes are in memory and each such file takes a page.
    for start in (0..count).step_by(100_000) {
        t.in_app(&format!(
            "python3 -c \"import os\nfor n in range({start}, {start} + 100000):\n d = f'directory-{{n // 1000}}'\n \
             n % 1000 or os.mkdir(d)\n f = f'{{d}}/file-{{n}}.txt'\n os.mknod(f) if n % 100 else open(f, 'w').write(f)\""
        )).ok();
    }
    t.schedule_data("");
    watch_memory(&t, &format!("backing up {count} files"), "schedule run db");
    let limited = "--pod '{resources: {limits: {memory: 512Mi}}}'";
    watch_memory(&t, "ls", &format!("ls db {limited}"));
    assert!(t.read("output").lines().count() > count);
    watch_memory(&t, "cat", &format!("cat db directory-0/file-100.txt {limited}"));
    t.stop_app();
    // The inodes of a volume in memory count against the limit of the pod that makes them, so this has no limit.
    watch_memory(&t, "restore --exact", "restore db --to-claim data --exact --yes");
    watch_memory(&t, "restore --to-dir", &format!("restore db --to-dir restored {limited}"));
}

const CLAIMS: usize = 50;
const ARCHIVES: usize = 20;

/// Real runs would take hours, so plain borg makes the older archives, in processes that share one start-up.
const MAKE_ARCHIVES: &str = r#"
import os, sys
from borg.archiver import main
for series in sys.argv[2:]:
    os.mkdir(series)
    for number in range(200):
        open(f"{series}/{number}", "w").write(f"{series} {number}")
    for day in range(1, int(sys.argv[1])):
        open(f"{series}/0", "w").write(f"{series} day {day}")
        if os.fork() == 0:
            sys.argv = ["borg", "create", f"older::{series}.2026-01-{day:02}T00-00-00Z", series]
            main()
        assert os.wait()[1] == 0
"#;

pub fn selector() {
    let t = Sandbox::new();
    let names: Vec<String> = (0..CLAIMS).map(|number| format!("data-{number:02}")).collect();
    let claims: Vec<Value> = names.iter().map(|name| claim_manifest(name, "64Mi", None)).collect();
    t.apply(&json!({"apiVersion": "v1", "kind": "List", "items": claims}));
    let fill = "for d in /data/*; do for n in $(seq 200); do echo $d $n > $d/$n; done; done";
    let mut pod = t.pod_spec(1000, &json!({"emptyDir": {}}), fill);
    for name in &names {
        pod["volumes"]
            .as_array_mut()
            .unwrap()
            .push(json!({"name": name, "persistentVolumeClaim": {"claimName": name}}));
        let mounts = pod["containers"][0]["volumeMounts"].as_array_mut().unwrap();
        mounts.push(json!({"name": name, "mountPath": format!("/data/{name}")}));
    }
    t.run_pod(pod);

    t.run("borg init --encryption=repokey older").ok();
    t.write("make.py", MAKE_ARCHIVES);
    for some in names.chunks(5) {
        let series: Vec<String> =
            some.iter().map(|name| ScheduleId::new(&t.namespace, "all").child(name).series()).collect();
        t.run(&format!("/usr/bin/python3 make.py {ARCHIVES} {}", series.join(" ")))
            .env("BORG_SELFTEST", "disabled")
            .ok();
    }
    for (repository, schedule, source) in [("photos", "all", "--selector="), ("small", "alone", "--claim=data-00")] {
        t.plugin(&format!("create {repository} --storage 1Gi --ssh-key .ssh/id_ed25519.pub")).ok();
        let create = format!("schedule create {schedule} --to {repository} {source} --passphrase-file - --cron");
        t.plugin(&create).arg(never_soon()).input("correct horse").ok();
    }
    t.plugin("import photos older").ok();

    let time = |run: &Value, field: &str| run[field].as_str().unwrap().parse::<Timestamp>().unwrap();
    let took = |run: &Value| time(run, "finishTime").duration_since(time(run, "startTime")).as_secs_f64();
    let runs_alone = || (0..3).map(|_| took(&t.plugin("schedule run alone").json())).collect::<Vec<_>>();
    let before = runs_alone();
    let round = seconds(|| watch_memory(&t, &format!("one run of each of {CLAIMS} PVCs"), "schedule run all -o json"));
    let runs: Value = serde_json::from_str(&t.read("output")).unwrap();
    let (among, alone) = (
        Samples(runs["items"].as_array().unwrap().iter().map(took).collect()),
        Samples([before, runs_alone()].concat()),
    );
    assert_eq!(t.plugin("archives all").json()["items"].as_array().unwrap().len(), CLAIMS * ARCHIVES);
    println!("all of them: {round:.0} s");
    alone.print("a run with a repository of its own");
    among.print_beside(&format!("a run among {} archives", CLAIMS * ARCHIVES), &alone, "that");
}
