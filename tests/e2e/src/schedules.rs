//! A workload with a claim, and the schedule `db` that backs it up.

use serde_json::{Value, json};

use crate::{Run, Sandbox, eventually};

impl Sandbox {
    /// Starts the pod `app` as user 1234, with the claim `data` at /mnt, and runs `script` there.
    pub fn start_app(&self, script: &str) {
        let spec = json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "2Gi"}}});
        self.apply(
            &json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": "data"}, "spec": spec}),
        );
        let mut spec = self.pod_spec(1234, &json!({"persistentVolumeClaim": {"claimName": "data"}}), "exec sleep 9999");
        spec["securityContext"]["runAsGroup"] = json!(2345);
        self.apply(&json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "app", "labels": {"app": "db"}}, "spec": spec}));
        self.kubectl("wait --for=condition=Ready --timeout=4m pod/app").ok();
        self.in_app(script).ok();
    }

    pub fn in_app(&self, script: &str) -> Run {
        self.kubectl("exec app -- sh -ec").arg(format!("cd /mnt; {script}"))
    }

    /// Runs `script` in a pod of its own, in the root of `claim`.
    pub fn in_claim(&self, claim: &str, script: &str) -> String {
        let mut spec =
            self.pod_spec(1234, &json!({"persistentVolumeClaim": {"claimName": claim}}), &format!("cd /mnt; {script}"));
        // It would change what is to be looked at.
        spec["securityContext"]["fsGroup"].take();
        self.run_pod(spec)
    }

    /// The manifest of a schedule `db` with a tiny dump, and the fields of `spec` on top. It also makes the Secret.
    pub fn schedule_manifest(&self, spec: &Value) -> Value {
        let secret = json!({"passphrase": "correct horse\r\n"});
        self.apply(
            &json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "db-borg"}, "stringData": secret}),
        );
        let dump = json!({"image": self.server_image(), "command": ["sh", "-c", "date > /dump/date"]});
        let mut whole = json!({"destination": {"name": "photos"}, "passphraseSecretRef": {"name": "db-borg"}, "source": {"dump": dump}});
        whole.as_object_mut().unwrap().extend(spec.as_object().unwrap().clone());
        json!({"apiVersion": "kopf.dev/v1", "kind": "BorgBackupSchedule", "metadata": {"name": "db"}, "spec": whole})
    }

    /// Waits until `SchedulingActive` has that reason for the current generation, and returns its message.
    #[track_caller]
    pub fn until_schedule(&self, reason: &str) -> String {
        self.until_condition("borgschedule db", "SchedulingActive", reason)
    }

    pub fn runs(&self) -> Vec<Value> {
        self.get("borgschedule db")["status"]["currentBackups"].as_array().cloned().unwrap_or_default()
    }

    /// Waits until the run at `position` has ended, and returns it.
    #[track_caller]
    pub fn until_run_ends(&self, position: usize) -> Value {
        eventually("the run has ended", || self.runs().get(position).is_some_and(|run| run["phase"] != "Running"));
        self.runs().swap_remove(position)
    }

    pub fn archives(&self) -> Vec<String> {
        self.borg("list --short --lock-wait 60").ok().stdout.lines().map(str::to_owned).collect()
    }
}
