//! Two nodes: volumes that are tied to one, a drain, and a node that dies.

use std::sync::{Mutex, MutexGuard, PoisonError};

use borg_e2e::{NEVER_SOON, Sandbox, eventually, setting};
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
        let pods = self.t.list(&format!("pods -l {label}"))["items"].as_array().cloned().unwrap_or_default();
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
    let spec = json!({"source": {"claimName": "there"}, "schedule": NEVER_SOON, "pod": node.preferring("NotIn")});
    t.apply(&t.schedule_manifest(&spec));
    eventually("the cache is prepared", || {
        t.get("pvc db-borg-cache")["metadata"]["annotations"]["borg.kopf.dev/prepared"].is_string()
    });
    let cache = t.get("pvc db-borg-cache")["spec"].take();
    assert_eq!([&cache["storageClassName"], &cache["resources"]["requests"]["storage"]], [&class, "256Mi"]);
    assert!(node.holds("db-borg-cache"));
    t.plugin("schedule run db").ok().never_shows("cache");
    assert_eq!(node.has(RUNS), [true]);
    t.plugin("restore db --to-claim there --yes").ok();
    drop(node);

    // No node can reach both the cache and this source.
    t.patch("borgschedule db", &json!({"spec": {"source": {"claimName": "here"}}}));
    t.plugin("schedule run db").ok().notes("a run without the cache follows").prints("Completed");
    t.until_condition("borgschedule db", "BackedUp", "RunCompleted");
    t.plugin("restore db --to-claim copy").ok();
    assert_eq!(t.in_claim("copy", "cat file"), "here\n");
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
