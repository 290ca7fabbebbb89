//! An application with one of everything.

use borg_e2e::{Run, Sandbox, eventually, never_soon, project_path};
use serde_json::{Value, json};

/// On an empty volume it makes up an identity, by which a test sees that a pod has met one.
const DATABASE: &str = r#"exec python3 -c "
import os, sqlite3, time
db = sqlite3.connect('/mnt/db', isolation_level=None)
db.execute('pragma journal_mode=wal')
db.execute('create table if not exists identity as select hex(randomblob(8))')
open('/tmp/identity', 'w').write(db.execute('select * from identity').fetchone()[0])
time.sleep(9999)""#;
const WEB: &str = "[ -e /mnt/upload ] || head -c 8 /dev/urandom | od -An -tx1 > /mnt/upload; cp /mnt/upload /tmp/identity; exec sleep 9999";

/// Its CRD and its ClusterRole are deleted when this is dropped.
pub struct Application<'a> {
    t: &'a Sandbox,
    /// The plural name of its custom resource.
    pub widgets: String,
}

impl<'a> Application<'a> {
    pub fn install(t: &'a Sandbox) -> Self {
        let group = format!("{}.example", t.namespace);
        let application = Self { t, widgets: format!("widgets.{group}") };
        let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
        t.apply(&json!({"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "metadata": {"name": application.widgets},
            "spec": {"group": group, "scope": "Namespaced", "names": {"plural": "widgets", "kind": "Widget"},
                "versions": [{"name": "v1", "served": true, "storage": true, "schema": schema}]}}));
        t.apply(&json!({"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole",
            "metadata": {"name": t.namespace, "labels": {"rbac.authorization.k8s.io/aggregate-to-edit": "true"}},
            "rules": [{"apiGroups": [group], "resources": ["widgets"], "verbs": ["list", "create"]}]}));

        let pod = t.pod_spec(1234, &json!({"persistentVolumeClaim": {"claimName": "uploads"}}), WEB);
        t.write("values.json", json!({"pod": pod, "history": 1}).to_string());
        application.helm("install").ok();
        let mut pod = t.pod_spec(999, &json!({"emptyDir": {}}), DATABASE);
        let job = json!({"template": {"spec": {"restartPolicy": "Never", "containers": pod["containers"], "volumes": pod["volumes"].take(), "securityContext": pod["securityContext"]}}});
        let template = json!({"metadata": {"name": "mnt"}, "spec": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "32Mi"}}}});
        let object = |version: &str, kind: &str, name: &str, spec: Value| json!({"apiVersion": version, "kind": kind, "metadata": {"name": name}, "spec": spec});
        let service = |name: &str, kind: &str| {
            object("v1", "Service", name, json!({"type": kind, "selector": {"app": "web"}, "ports": [{"port": 80}]}))
        };
        let items = [
            object(
                "apps/v1",
                "StatefulSet",
                "db",
                json!({"replicas": 2, "podManagementPolicy": "Parallel", "serviceName": "db", "selector": {"matchLabels": {"app": "db"}},
                "template": {"metadata": {"labels": {"app": "db"}}, "spec": pod}, "volumeClaimTemplates": [template]}),
            ),
            object("v1", "Service", "db", json!({"clusterIP": "None", "selector": {"app": "db"}})),
            object("v1", "Service", "mail", json!({"type": "ExternalName", "externalName": "mail.example"})),
            service("inner", "ClusterIP"),
            service("node", "NodePort"),
            service("outer", "LoadBalancer"),
            object("batch/v1", "CronJob", "report", json!({"schedule": never_soon(), "jobTemplate": {"spec": job}})),
            object("networking.k8s.io/v1", "Ingress", "web", json!({"rules": [{"host": "shop.example"}]})),
            json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "settings"}, "data": {"debug": "no", "motd": "one\n  two\n"}}),
        ];
        t.apply(&json!({"apiVersion": "v1", "kind": "List", "items": items}));
        let widget = object(&format!("{group}/v1"), "Widget", "one", json!({"size": 3}));
        eventually("the CRD is served", || t.kubectl("apply -f -").input(widget.to_string()).succeeds());
        let owner = json!({"apiVersion": widget["apiVersion"], "kind": "Widget", "name": "one", "controller": true, "uid": application.widget()["metadata"]["uid"]});
        t.apply(&json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "owned", "ownerReferences": [owner]}, "stringData": {"token": "hush-hush"}}));
        application
    }

    pub fn helm(&self, verb: &str) -> Run {
        self.t.run("helm").words(verb).words("web -f values.json").arg(project_path("tests/e2e/chart"))
    }

    pub fn widget(&self) -> Value {
        self.t.list(&format!("{} one", self.widgets))
    }

    /// All that must be the same after a recovery. It waits for the pods.
    pub fn state(&self) -> Value {
        let t = self.t;
        let owner = &t.get("secret owned")["metadata"]["ownerReferences"][0];
        assert_eq!(owner["uid"], self.widget()["metadata"]["uid"]);
        json!({
            "identities": identities(t),
            "secrets": [t.get("secret web")["data"], t.get("secret owned")["data"]],
            "settings": t.list("configmap settings")["data"],
            "services": (["db", "mail", "inner", "node", "outer"].map(|name| t.get(&format!("service {name}"))["spec"]["type"].take())),
            "others": [t.get("cronjob report")["spec"], t.list("ingress web")["spec"], self.widget()["spec"]],
            "labels": t.get(&format!("namespace {}", t.namespace))["metadata"]["labels"],
        })
    }
}

/// What each pod has found on its volume when it started.
pub fn identities(t: &Sandbox) -> [String; 3] {
    ["db-0", "db-1", "deployment/web"].map(|pod| {
        borg_e2e::once("the pod has started", || {
            Some(t.kubectl(&format!("exec {pod} -- cat /tmp/identity")).output().stdout)
                .filter(|found| !found.is_empty())
        })
    })
}

impl Drop for Application<'_> {
    fn drop(&mut self) {
        self.t
            .kubectl("delete --wait=false")
            .arg(format!("crd/{}", self.widgets))
            .arg(format!("clusterrole/{}", self.t.namespace))
            .output();
    }
}
