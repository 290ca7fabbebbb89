//! The installed operator, which is put back as it was when a test ends.

use std::thread;

use borg_e2e::{Sandbox, eventually};

pub const DEFINITION: &str = "crd borgbackuprepositories.kopf.dev";
pub const DEPLOYMENT: &str = "-n borg-system deployment borg-operator";

pub struct Operator<'a> {
    t: &'a Sandbox,
    images: String,
}

impl<'a> Operator<'a> {
    /// Refuses a cluster with repositories that are not the tests' own.
    pub fn take(t: &'a Sandbox) -> Self {
        for row in t.plugin("list -A").json()["items"].as_array().unwrap() {
            assert!(row["namespace"].as_str().unwrap().starts_with("borg-e2e-"), "this cluster is in use: {row}");
        }
        let image =
            t.kubectl("get -o jsonpath={.spec.template.spec.containers[0].image}").words(DEPLOYMENT).ok().stdout;
        Self { t, images: format!("--operator-image {image} --server-image {}", t.server_image()) }
    }

    pub fn stop(&self) {
        self.t.kubectl("scale --replicas=0").words(DEPLOYMENT).ok();
        self.until_no_pod();
    }

    pub fn start(&self) {
        self.t.kubectl("scale --replicas=1").words(DEPLOYMENT).ok();
        self.until_running();
    }

    /// Leaves the cluster as if the operator had never been installed.
    pub fn erase(&self) {
        self.t
            .kubectl("delete crd --ignore-not-found borgbackuprepositories.kopf.dev borgbackupschedules.kopf.dev")
            .ok();
        self.t.plugin("uninstall").ok();
        self.remove_objects("clusterroles,namespaces");
    }

    pub fn install(&self) {
        self.t.plugin("install --volume-protection --allow-downgrade").words(&self.images).ok();
    }

    /// Removes the installation's objects of these kinds, however it was installed.
    pub fn remove_objects(&self, kinds: &str) {
        self.t.kubectl("delete -A -l app.kubernetes.io/part-of=kubectl-borg").arg(kinds).ok();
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
        if thread::panicking() {
            self.remove_objects("deployments");
        }
        self.install();
    }
}
