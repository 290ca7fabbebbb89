//! Two nodes: volumes that are tied to one, a drain, and a node that dies.

use std::sync::{Mutex, MutexGuard, PoisonError};

use borg_e2e::{Sandbox, claim_manifest, eventually, never_soon, setting};
use serde_json::{Value, json};

/// The use of the second node, which one test at a time has. No other test's pods tolerate its taint.
struct SecondNode<'a> {
    t: &'a Sandbox,
    name: String,
    _turn: MutexGuard<'static, ()>,
}

impl<'a> SecondNode<'a> {
    fn take(t: &'a Sandbox) -> Self {
        static TURN: Mutex<()> = Mutex::new(());
        let node = Self {
            t,
            name: setting("BORG_E2E_SECOND_NODE"),
            _turn: TURN.lock().unwrap_or_else(PoisonError::into_inner),
        };
        let taints = || t.kubectl("get node -o jsonpath={.spec.taints[*].key}").arg(&node.name).ok().stdout;
        eventually("the second node is ready", || !taints().contains("node.kubernetes.io"));
        node
    }

    fn switch(&self, position: &str) {
        self.t.run(&setting("BORG_E2E_NODE_SWITCH")).arg(position).ok();
    }

    /// Pod settings that allow both nodes, and prefer the second (`In`) or the first (`NotIn`).
    fn preferring(&self, operator: &str) -> Value {
        let term = json!({"matchExpressions": [{"key": "kubernetes.io/hostname", "operator": operator, "values": [self.name]}]});
        json!({
            "tolerations": [{"operator": "Exists", "key": "lab.test/second"}],
            "affinity": {"nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 100, "preference": term}]}},
        })
    }

    /// The nodes of the pods with that label that are not being deleted.
    fn has(&self, label: &str) -> Vec<bool> {
        let pods = self.t.list(&format!("pods -l {label}"))["items"].as_array().cloned().unwrap();
        let living = pods.iter().filter(|pod| pod["metadata"]["deletionTimestamp"].is_null());
        living.map(|pod| pod["spec"]["nodeName"] == self.name).collect()
    }

    fn holds(&self, claim: &str) -> bool {
        self.t.get(&format!("pvc {claim}"))["metadata"]["annotations"]["volume.kubernetes.io/selected-node"]
            == self.name
    }

    fn serve(&self, pod: &Value) {
        self.t.apply(&self.t.manifest(&json!({"pod": pod})));
        self.t.until_ready();
        assert_eq!(self.has(SERVER), [true]);
        self.t.store_data();
    }
}

impl Drop for SecondNode<'_> {
    fn drop(&mut self) {
        self.switch("on");
        self.t.kubectl("uncordon").arg(&self.name).output();
    }
}

const SERVER: &str = "borg.kopf.dev/repository=photos";
const RUNS: &str = "borg.kopf.dev/schedule=db";

#[test]
fn runs_restores_and_caches_go_where_the_volume_is() {
    let t = Sandbox::with_repository("");
    let (node, class) = (SecondNode::take(&t), setting("BORG_E2E_LOCAL_CLASS"));
    for (name, preference) in [("there", "In"), ("here", "NotIn")] {
        t.create_claim(name, "1Gi", Some(&class));
        let volume = json!({"persistentVolumeClaim": {"claimName": name}});
        let mut pod = t.pod_spec(1000, &volume, &format!("echo {name} > /mnt/file"));
        pod.as_object_mut().unwrap().extend(node.preferring(preference).as_object().unwrap().clone());
        t.run_pod(pod);
    }
    assert_eq!([node.holds("there"), node.holds("here")], [true, false]);

    // No pod uses the source, and the schedule's own pods would rather be on the other node.
    let spec = json!({"source": {"claimName": "there"}, "schedule": never_soon(), "pod": node.preferring("NotIn")});
    t.apply(&t.schedule_manifest(&spec));
    eventually("the cache is prepared", || {
        t.awaited("pvc db-borg-cache")["metadata"]["annotations"]["borg.kopf.dev/prepared"].is_string()
    });
    let cache = t.get("pvc db-borg-cache")["spec"].take();
    assert_eq!([&cache["storageClassName"], &cache["resources"]["requests"]["storage"]], [&class, "256Mi"]);
    assert!(node.holds("db-borg-cache"));
    t.plugin("schedule run db").ok().never_shows("cache");
    assert_eq!(node.has(RUNS), [true]);
    t.kubectl("delete pvc there").ok();
    t.create_claim("there", "1Gi", Some(&class));
    t.until_schedule("ClaimUnbound");
    assert_eq!(t.get("cronjob db")["spec"]["suspend"], true);
    t.plugin("restore db --to-claim there").ok().notes("where the original had it");
    assert!(node.holds("there"));
    drop(node);

    // No node can reach both the cache and this source.
    t.patch("borgschedule db", &json!({"spec": {"source": {"claimName": "here"}}}));
    t.plugin("schedule run db").ok().notes("a run without the cache follows").prints("Completed");
    t.until_condition("borgschedule db", "BackedUp", "RunCompleted");
    t.plugin("schedule prune db --end-holds").ok();
    t.plugin("restore db --to-claim copy").ok();
    assert_eq!(t.in_claim("copy", "cat file"), "here\n");
}

#[test]
fn a_selector_covers_each_pvc_with_its_owner_and_on_its_node_and_one_that_fails_stops_no_other() {
    let t = Sandbox::new();
    t.plugin("create main --storage 128Mi").ok();
    let create = || t.plugin("schedule create all --selector backup=yes --to main --cron").arg(never_soon());
    create().exits(1).notes("matches no PVC");
    let (node, class) = (SecondNode::take(&t), setting("BORG_E2E_LOCAL_CLASS"));
    let start = |name: &str, uid: u32, preference: &str| {
        let mut claim = claim_manifest(name, "64Mi", Some(&class));
        claim["metadata"]["labels"] = json!({"backup": "yes"});
        t.apply(&claim);
        let mut pod = t.user_manifest(name, uid, &format!("umask 077; echo {name} > private"));
        pod["spec"].as_object_mut().unwrap().extend(node.preferring(preference).as_object().unwrap().clone());
        t.apply(&pod);
    };
    for (name, uid, preference) in [("db", 999, "In"), ("locked", 33, "NotIn"), ("web", 101, "NotIn")] {
        start(name, uid, preference);
    }
    t.create_claim("unlabelled", "64Mi", None);
    ["db", "locked", "web"].iter().for_each(|name| t.until_pod_is_ready(name));
    assert_eq!([node.holds("db"), node.holds("web")], [true, false]);
    create().ok();
    start("later", 1001, "NotIn");
    t.until_pod_is_ready("later");
    t.in_pod_named("locked", "chmod 0 private").ok();

    let run = t.plugin("schedule run all -o json").exits(1).notes("1 of the 4 PVCs were not backed up: locked");
    let runs = serde_json::from_str::<Value>(&run.stdout).unwrap()["items"].as_array().unwrap().clone();
    let phases: Vec<String> =
        runs.iter().map(|run| format!("{} {}", run["claim"], run["phase"]).replace('"', "")).collect();
    assert_eq!(phases, ["db Completed", "later Completed", "locked Failed", "web Completed"]);
    assert!(runs.windows(2).all(|pair| pair[0]["finishTime"].as_str() <= pair[1]["startTime"].as_str()), "{runs:?}");
    let children = t.list("borgschedule -l borg.kopf.dev/parent-schedule=all")["items"].as_array().unwrap().clone();
    let mut minutes: Vec<&str> = children.iter().map(|child| child["spec"]["schedule"].as_str().unwrap()).collect();
    minutes.sort_unstable();
    assert_eq!(minutes, ["0", "1", "2", "3"].map(|minute| never_soon().replacen('0', minute, 1)));
    t.plugin("schedule status all").exits(3).prints("The PVC locked: The last run has failed").prints("claim/later");
    assert!(t.until_condition("borgschedule all", "BackedUp", "ClaimNotBackedUp").contains("1 of 4. One is locked"));
    t.plugin("schedule set all --claim web --dry-run").ok().notes("no longer backed up: db, later, locked");
    let states = || {
        let listing: Value = serde_json::from_str(&t.plugin("coverage -o json").output().stdout).unwrap();
        listing["items"]
            .as_array()
            .unwrap()
            .iter()
            .map(|row| format!("{} {}", row["name"], row["state"]).replace('"', ""))
            .collect::<Vec<_>>()
    };
    assert_eq!(states(), ["db Covered", "later Covered", "locked Failing", "unlabelled Uncovered", "web Covered"]);

    // A setting of one child outlasts a change of the parent, and a PVC that is no longer selected keeps its archives.
    t.plugin("schedule set all/locked --exclude private").ok();
    t.plugin("schedule set all --keep 3").ok();
    let locked = format!("borgschedule {}", runs[2]["schedule"].as_str().unwrap());
    eventually("the child has the parent's setting", || t.awaited(&locked)["spec"]["keep"] == 3);
    assert_eq!(t.get(&locked)["spec"]["source"]["excludes"], json!(["private"]));
    t.kubectl("delete pod/db pod/locked pvc/db pvc/locked").ok();
    drop(node);
    t.until_gone(&locked);
    t.plugin("cat all private").exits(2).notes("all/web");
    assert_eq!(t.plugin("cat all/db private").ok().stdout, "db\n");
    let uncovered = t.plugin("coverage").exits(3).stderr;
    t.advised(&uncovered, "annotate").ok();
    t.plugin("coverage").ok().prints("Ignored");
}

#[test]
fn a_drain_lets_a_backup_finish_and_costs_a_run_no_retry() {
    let t = Sandbox::new();
    let node = SecondNode::take(&t);
    node.serve(&node.preferring("In"));
    let dump = json!({
        "image": t.server_image(),
        "env": [{"name": "NODE", "valueFrom": {"fieldRef": {"fieldPath": "spec.nodeName"}}}],
        "command": ["sh", "-c", format!("echo begun; [ $NODE != {} ] || sleep 9999; date > /dump/date", node.name)],
    });
    t.apply(&t.schedule_manifest(&json!({"source": {"dump": dump}, "retries": 0, "pod": node.preferring("In")})));
    let logs = || t.kubectl("logs -c dump --ignore-errors -l").arg(RUNS).output().stdout;
    eventually("the dump runs", || logs().contains("begun"));
    let backup = t.begin_backup(&[], "during");

    let drain = t.kubectl("drain --force --delete-emptydir-data").arg(&node.name).spawn();
    eventually("the server is evicted", || !node.has(SERVER).contains(&true));
    let (output, bytes) = backup.finish();
    output.exited(0);
    drain.wait().exited(0);
    assert_eq!(t.until_run_ends(0)["phase"], "Completed");
    assert_eq!([node.has(SERVER), node.has(RUNS)], [[false], [false]]);
    t.expect_archive("during", &bytes);
}

#[test]
fn a_server_whose_node_dies_says_so_and_comes_back_on_another() {
    let t = Sandbox::new();
    let node = SecondNode::take(&t);
    let mut pod = node.preferring("In");
    let impatient = json!({"key": "node.kubernetes.io/unreachable", "effect": "NoExecute", "operator": "Exists", "tolerationSeconds": 10});
    pod["tolerations"].as_array_mut().unwrap().push(impatient);
    node.serve(&pod);
    let mut backup = t.begin_backup(&[], "interrupted");
    backup.feed(20 << 20);

    node.switch("off");
    assert!(t.until("Ready", "NodeUnreachable").contains(&format!("kubectl describe node {}", node.name)));
    drop(backup);
    t.until_ready();
    assert_eq!(node.has(SERVER), [false]);
    drop(node);
    // The client that was cut off may still hold this machine's cache.
    let borg = |arguments: &str| t.borg_as(".ssh/id_ed25519", arguments);
    borg("create ::next -").input("next").ok();
    borg("check --verify-data").ok();
    borg("extract ::first").ok();
    assert!(std::fs::read(t.path("stdin")).unwrap() == Sandbox::data());
}
