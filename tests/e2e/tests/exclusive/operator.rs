//! The installed operator, which is put back as it was when a test ends.

use borg_e2e::{Sandbox, as_backed_up, eventually};
use serde_json::{Value, json};

pub const DEFINITION: &str = "crd borgbackuprepositories.kopf.dev";
const DEPLOYMENT: &str = "-n borg-system deployment borg-operator";

pub struct Operator<'a> {
    t: &'a Sandbox,
    installed: Vec<Value>,
}

impl<'a> Operator<'a> {
    /// Refuses a cluster with repositories that are not the tests' own.
    pub fn take(t: &'a Sandbox) -> Self {
        for row in t.plugin("list -A").json()["items"].as_array().unwrap() {
            assert!(row["namespace"].as_str().unwrap().starts_with("borg-e2e-"), "this cluster is in use: {row}");
        }
        let parts = [DEFINITION, "clusterrolebinding borg-operator-volumes", DEPLOYMENT];
        Self { t, installed: parts.map(|part| as_backed_up(t.get(part))).into() }
    }

    pub fn stop(&self) {
        self.t.kubectl("scale --replicas=0").words(DEPLOYMENT).ok();
        self.until_no_pod();
    }

    pub fn start(&self) {
        self.t.kubectl("scale --replicas=1").words(DEPLOYMENT).ok();
        self.until_running();
    }

    pub fn uninstall(&self) {
        self.t.kubectl("delete").words(DEPLOYMENT).ok();
        self.until_no_pod();
    }

    pub fn set(&self, variable: &str) {
        self.t.kubectl("set env").words(DEPLOYMENT).arg(variable).ok();
        self.until_running();
    }

    pub fn install(&self) {
        for object in &self.installed {
            let with = |command: &str| self.t.kubectl(command).input(object.to_string());
            if !with("create -f -").succeeds() && !object["spec"].is_null() {
                let patch = json!([{"op": "replace", "path": "/spec", "value": object["spec"]}]);
                with("patch --type=json -f - -p").arg(patch.to_string()).ok();
            }
        }
        self.t.kubectl("wait --for=condition=Established").words(DEFINITION).ok();
        self.until_running();
    }

    pub fn log(&self) -> String {
        self.t.kubectl("logs -n borg-system deployment/borg-operator").ok().stdout
    }

    pub fn fetch(&self, path: &str) -> String {
        let pod = self.t.kubectl("get -n borg-system pods -o name").ok().stdout;
        let pod = pod.trim().trim_start_matches("pod/");
        self.t.kubectl(&format!("get --raw /api/v1/namespaces/borg-system/pods/{pod}:8080/proxy{path}")).ok().stdout
    }

    fn until_running(&self) {
        self.t.kubectl("rollout status").words(DEPLOYMENT).ok();
    }

    fn until_no_pod(&self) {
        eventually("the operator has stopped", || {
            self.t.kubectl("get -n borg-system pods -o name").ok().stdout.is_empty()
        });
    }
}

impl Drop for Operator<'_> {
    fn drop(&mut self) {
        self.install();
    }
}
