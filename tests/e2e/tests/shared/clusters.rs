//! What other clusters do: assign users, set quotas, deny traffic, and ask Argo CD for health.

use borg_e2e::{Admission, Sandbox, documents, eventually, project_file, project_path, setting};
use serde_json::{Value, json};

const ASSIGNED: u32 = 1_000_680_000;

/// Admission as OpenShift does it: a pod that names no user gets the namespace's, and one that names another is refused.
fn assign_users(t: &Sandbox) -> Admission<'_> {
    let name = &t.namespace;
    t.kubectl("annotate namespace").arg(name).arg(format!("openshift.io/sa.scc.uid-range={ASSIGNED}/10000")).ok();
    let admission = t.admit_with("assigned-users", &[("UID", &ASSIGNED.to_string())]);
    let mut pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "trial"}});
    pod["spec"] = t.pod_spec(1000, &json!({"emptyDir": {}}), "true");
    let try_out = |pod: &Value| t.kubectl("create --dry-run=server -o json -f -").input(pod.to_string()).output();
    eventually("another user is refused", || try_out(&pod).stderr.contains("not in the namespace's range"));
    pod["spec"]["securityContext"] = json!({"runAsNonRoot": true, "seccompProfile": {"type": "RuntimeDefault"}});
    eventually("a user is assigned", || try_out(&pod).stdout.contains(&ASSIGNED.to_string()));
    admission
}

#[test]
fn a_tenant_backs_up_and_restores_with_an_assigned_user_a_quota_and_late_binding() {
    let t = Sandbox::new();
    let _admission = assign_users(&t);
    t.kubectl("create quota compute --hard=limits.memory=4Gi,requests.storage=8Gi").ok();
    let (tenant, class) = (t.account("edit"), setting("BORG_E2E_UNSIZED_CLASS"));
    let plugin = |line: &str| t.plugin(line).env("KUBECONFIG", &tenant);
    let create = format!("create photos --storage 128Mi --ssh-key .ssh/id_ed25519.pub --storage-class {class}");
    plugin(&create).words("--wait=false").ok();
    assert!(t.until("Ready", "PodRefused").contains("must specify limits.memory"));

    let pod = json!({"resources": {"limits": {"memory": "512Mi"}, "requests": {"memory": "64Mi"}}});
    t.patch("borgrepo photos", &json!({"spec": {"pod": pod}}));
    t.until_ready();
    t.on_server("id -u").ok().prints(&ASSIGNED.to_string());
    t.store_data();

    t.apply(&t.schedule_manifest(&json!({"pod": pod, "cache": {"storageClassName": class}})));
    assert_eq!(t.until_run_ends(0)["phase"], "Completed");
    expect_policies_to_admit(&t);
    plugin("restore db --storage-class").arg(&class).ok().prints("Restored");
    t.expect_data();
}

/// The test cluster enforces no NetworkPolicy, so this compares the example's selectors and ports with the real pods.
fn expect_policies_to_admit(t: &Sandbox) {
    let policies = project_file("deploy/examples/network-policy.yaml");
    t.kubectl("apply --dry-run=server -f -").input(&policies).ok();
    let [servers, runs] = <[Value; 2]>::try_from(documents(&policies)).unwrap().map(|mut policy| policy["spec"].take());
    let selected = |namespace: &str, rule: &Value| {
        let selector = &rule["podSelector"];
        let labels = selector["matchLabels"].as_object().into_iter().flatten();
        let mut terms = labels.map(|(name, value)| format!("{name}={}", value.as_str().unwrap()));
        let term = terms.next().unwrap_or_else(|| selector["matchExpressions"][0]["key"].as_str().unwrap().to_owned());
        let mut pods = t.kubectl("get pods -n").arg(namespace).arg("-l").arg(term).json();
        pods["items"][0]["spec"]["containers"][0].take()
    };
    let (own, from_operator, from_runs) = (&t.namespace, &servers["ingress"][0], &servers["ingress"][1]);
    let server = selected(own, &servers);
    let port = |name: &str| server["ports"].as_array().unwrap().iter().find(|port| port["name"] == name).unwrap();
    let home = from_operator["from"][0]["namespaceSelector"]["matchLabels"]["kubernetes.io/metadata.name"].as_str();
    assert_eq!(selected(home.unwrap(), &from_operator["from"][0])["name"], "operator");
    assert_eq!(from_operator["ports"][0]["port"], port("http")["containerPort"]);
    assert_eq!([&runs, &from_runs["from"][0]].map(|rule| selected(own, rule)["command"][1].take()), ["job", "job"]);
    assert_eq!(selected(own, &runs["egress"][0]["to"][0]), server);
    for rule in [from_runs, &runs["egress"][0]] {
        assert_eq!(rule["ports"][0]["port"], port("ssh")["containerPort"]);
    }
}

fn as_lua(value: &Value) -> String {
    match value {
        Value::Null => "nil".to_owned(),
        Value::Array(items) => format!("{{{}}}", items.iter().map(as_lua).collect::<Vec<_>>().join(",")),
        Value::Object(fields) => {
            let fields = fields.iter().map(|(name, value)| format!("[{}]={}", json!(name), as_lua(value)));
            format!("{{{}}}", fields.collect::<Vec<_>>().join(","))
        }
        other => other.to_string(),
    }
}

#[test]
fn argo_cds_check_reads_each_state() {
    let t = Sandbox::new();
    let checks = documents(&project_file("deploy/examples/argocd-health.yaml")).remove(0)["data"].take();
    let health = |object: &Value| {
        let check =
            checks[format!("resource.customizations.health.kopf.dev_{}", object["kind"].as_str().unwrap())].as_str();
        // Argo CD runs it in Lua 5.1, without the libraries.
        let sandboxed = format!(
            "local check = setfenv(function()\n{}\nend, {{obj = {}, ipairs = ipairs}})",
            check.unwrap(),
            as_lua(object)
        );
        t.run("lua5.1 -").input(format!("{sandboxed}\nio.write(check().status)")).ok().stdout
    };
    let manifest = t.manifest(&json!({"image": "localhost:1/absent:1"}));
    assert_eq!(health(&t.kubectl("create -f -").input(manifest.to_string()).json()), "Progressing");
    t.until("Ready", "ImagePullFailed");
    assert_eq!(health(&t.resource()), "Progressing");
    t.patch("borgrepo photos", &json!({"spec": {"image": null}}));
    t.until_ready();
    assert_eq!(health(&t.resource()), "Healthy");
    let change = json!({"spec": {"staleAfter": "1d"}}).to_string();
    assert_eq!(health(&t.kubectl("patch borgrepo photos --type=merge -p").arg(change).json()), "Progressing");

    t.apply(&t.schedule_manifest(&json!({"destination": {"name": "absent"}})));
    t.until_schedule("DestinationNotFound");
    assert_eq!(health(&t.get("borgschedule db")), "Degraded");
    t.kubectl("annotate borgschedule db borg.kopf.dev/paused=true").ok();
    t.until_schedule("Paused");
    assert_eq!(health(&t.get("borgschedule db")), "Suspended");
}

#[test]
fn the_operator_answers_on_ipv6_and_installs_where_a_binding_to_everyone_is_refused() {
    let t = Sandbox::new();
    let probe = r"exec 3<>/dev/tcp/::1/8080; printf 'GET /healthz HTTP/1.0\r\n\r\n' >&3; head -1 <&3";
    t.kubectl("exec -n borg-system deployment/borg-operator -- bash -ec").arg(probe).ok().prints("200 OK");

    let _gke = t.admit_with("no-public-bindings", &[]);
    let apply = |manifests: &str| {
        t.kubectl("apply -n borg-system --server-side --force-conflicts --dry-run=server -f -")
            .input(manifests)
            .output()
    };
    let plain = project_file("deploy/operator-deployment.yaml");
    eventually("the binding is refused", || apply(&plain).stderr.contains("system:authenticated is forbidden"));
    t.plugin("install --dry-run=server").ok();
    let chart = t.run("helm template borg -n borg-system --set registry=registry.example --kube-version v1.33.5-gke.1");
    apply(&chart.arg(project_path("deploy/chart")).ok().stdout).exited(0);
}

#[test]
fn a_volume_that_cannot_be_mounted_is_named_in_the_status_and_by_doctor() {
    let t = Sandbox::new();
    let anywhere =
        json!({"nodeSelectorTerms": [{"matchExpressions": [{"key": "kubernetes.io/os", "operator": "Exists"}]}]});
    let spec = json!({"storageClassName": t.namespace, "capacity": {"storage": "128Mi"}, "accessModes": ["ReadWriteOnce"],
        "local": {"path": "/no-such-disk"}, "nodeAffinity": {"required": anywhere}});
    t.apply(&json!({"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": t.namespace}, "spec": spec}));
    t.apply(&t.manifest(&json!({"storageClassName": t.namespace})));
    assert!(t.until("Ready", "MountFailed").contains("/no-such-disk"));
    t.plugin("doctor photos").exits(3).prints("/no-such-disk");
    t.kubectl("delete pv --wait=false").arg(&t.namespace).ok();
}
