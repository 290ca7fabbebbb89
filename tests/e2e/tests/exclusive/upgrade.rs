//! `install` on a cluster that is in use, `version` and `uninstall`.

use borg_e2e::{Sandbox, as_backed_up, eventually, setting};
use serde_json::json;

use crate::operator::{DEPLOYMENT, Operator};

const VERSION: &str = env!("CARGO_PKG_VERSION");

#[test]
fn an_upgrade_waits_for_a_running_backup_and_a_bad_one_harms_no_server() {
    let t = Sandbox::with_data("");
    let _operator = Operator::take(&t);
    let (mirror, server) = (setting("BORG_E2E_MIRROR"), t.server_identity());
    let image = || t.kubectl("get deployment photos -o jsonpath={..image}").ok().stdout;
    let old_image = image();

    let failing = t.plugin("install --server-image localhost:1/absent:1").spawn();
    failing.note_with("localhost:1/absent:1 cannot be pulled");
    drop(failing);
    assert_eq!(image(), old_image);

    let backup = t.begin_backup(&[], "during");
    t.plugin("install --registry").arg(format!("{mirror}/")).ok();
    t.kubectl("annotate deployment photos team=storage").ok();
    eventually("the restart waits", || t.until("Ready", "Serving").contains("once no client is connected"));
    assert_eq!((image(), t.server_identity()), (old_image, server));
    let (output, bytes) = backup.finish();
    output.exited(0);
    eventually("the server has the new image", || image() == format!("{mirror}/borg-server:{VERSION}"));
    t.until_ready();
    t.expect_archive("during", &bytes);

    let versions = || t.plugin("version").ok();
    eventually("the server reports", || versions().stdout.contains(&format!("Running servers: 1 of {VERSION}")));
    versions().prints(&format!("Operator: {VERSION}\nServer: {VERSION} ({mirror}/")).never_shows("warning");
    t.kubectl("patch").words(DEPLOYMENT).arg("-p").arg(json!({"spec": {"paused": true}}).to_string()).ok();
    t.kubectl("set image").words(DEPLOYMENT).arg(format!("operator={mirror}/borg-operator:99.0.0")).ok();
    t.kubectl("label --overwrite").words(DEPLOYMENT).arg("app.kubernetes.io/version=99.0.0").ok();
    versions().prints("Operator: 99.0.0").notes("Upgrade the plugin");
    t.plugin("install").exits(1).notes("--allow-downgrade");
    t.plugin("install --allow-downgrade -n default")
        .exits(1)
        .notes("the operator is already installed in the namespace borg-system");
    t.plugin("install --allow-downgrade").exits(2).notes("not tagged with their version");
    t.plugin("install --allow-downgrade --wait=false --registry")
        .arg(&mirror)
        .ok()
        .prints(&format!("from version 99.0.0 to {VERSION}"));
    t.kubectl("rollout resume").words(DEPLOYMENT).ok();
    versions().prints(&mirror).never_shows("warning");
}

#[test]
fn monitoring_comes_with_its_definitions_and_uninstalling_says_what_remains() {
    let t = Sandbox::with_data("");
    let _operator = Operator::take(&t);
    t.plugin("install --monitoring").exits(1).notes("lacks the Prometheus Operator's CRDs");
    t.plugin("install").ok().prints("without monitoring");
    let tenant = t.account("edit");
    t.plugin("install").env("KUBECONFIG", &tenant).exits(1).notes("cannot get resource \"clusterrolebindings\"");
    let mut namesake = as_backed_up(t.kubectl("get").words(DEPLOYMENT).json());
    (namesake["metadata"]["namespace"], namesake["spec"]["replicas"]) = (json!(t.namespace), json!(0));
    t.apply(&namesake);

    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    let names =
        [("ServiceMonitor", "servicemonitors"), ("PrometheusRule", "prometheusrules"), ("Prometheus", "prometheuses")]
            .map(|(kind, plural)| {
                let name = format!("{plural}.monitoring.coreos.com");
                t.apply(&json!({"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
            "metadata": {"name": name},
            "spec": {"group": "monitoring.coreos.com", "scope": "Namespaced", "names": {"kind": kind, "plural": plural},
                "versions": [{"name": "v1", "served": true, "storage": true, "schema": schema}]}}));
                name
            });
    let monitors =
        || t.kubectl("get -n borg-system -l release=stack -o name").arg(names.join(",")).ok().stdout.lines().count();
    eventually("they are served", || {
        t.plugin("install").ok().prints("without monitoring").stderr.contains("no alert will fire")
    });
    let release = json!({"matchLabels": {"release": "stack"}});
    t.apply(&json!({"apiVersion": "monitoring.coreos.com/v1", "kind": "Prometheus", "metadata": {"name": "stack"}, "spec": {
        "ruleSelector": release, "serviceMonitorSelector": release, "ruleNamespaceSelector": {}, "serviceMonitorNamespaceSelector": {}}}));
    t.plugin("install").ok().prints("with monitoring");
    assert_eq!(monitors(), 2);

    t.plugin("uninstall --dry-run").ok().prints("(dry run)");
    assert_eq!(monitors(), 2);
    let remains =
        t.plugin("uninstall").ok().prints("repositories, with all their data: 1").prints("namespace/borg-system");
    remains.prints("customresourcedefinition.apiextensions.k8s.io/borgbackuprepositories.kopf.dev");
    assert_eq!((monitors(), t.kubectl("get pods -n borg-system -o name").ok().stdout.as_str()), (0, ""));
    t.kubectl("delete crd").words(&names.join(" ")).ok();
    t.plugin("uninstall").ok().prints("No operator is installed");
    t.plugin("install --dry-run=server").exits(2).notes("--registry REGISTRY is missing");
    t.kubectl("delete deployment borg-operator").ok();
    t.plugin("connect photos -- create ::later .ssh").env("KUBECONFIG", &tenant).ok();
    t.expect_data();
}
