//! Namespaces that `protect` backs up.

use serde_json::{Value, json};

use crate::{Run, Sandbox, claim_manifest, eventually, never_soon};

impl Sandbox {
    /// `protect` with the repositories in the namespace of `home`, which purges them when it ends.
    pub fn protect(&self, home: &Self, arguments: &str) -> Run {
        self.plugin("protect --in").arg(&home.namespace).arg("--cron").arg(never_soon()).words(arguments)
    }

    /// `recover` for this namespace.
    pub fn recover(&self, flags: &str) -> Run {
        self.plugin("recover").arg(&self.namespace).words(flags)
    }

    pub fn delete_namespace(&self) {
        self.kubectl("delete namespace --wait=false").arg(&self.namespace).ok();
        eventually("the namespace is gone", || !self.has(&format!("namespace {}", self.namespace)));
    }

    /// Creates PVCs of 32Mi, each with a file `name` that has its name.
    pub fn fill_claims(&self, names: &[String]) {
        let claims = Vec::from_iter(names.iter().map(|name| claim_manifest(name, "32Mi", None)));
        self.apply(&json!({"apiVersion": "v1", "kind": "List", "items": claims}));
        let mut pod =
            self.pod_spec(1000, &json!({"emptyDir": {}}), "cd /data; for name in *; do echo $name > $name/name; done");
        pod["volumes"] = Value::from_iter(
            names.iter().map(|name| json!({"name": name, "persistentVolumeClaim": {"claimName": name}})),
        );
        pod["containers"][0]["volumeMounts"] =
            Value::from_iter(names.iter().map(|name| json!({"name": name, "mountPath": format!("/data/{name}")})));
        self.run_pod(pod);
    }
}
