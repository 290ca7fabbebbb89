//! A workload with a PVC, and the schedule `db` that backs it up.

use serde_json::{Value, json};

use crate::{Run, Sandbox, condition, eventually};

/// A cron schedule that starts no run during a test, whatever today is. Neither month has summer time in Europe.
pub fn never_soon() -> String {
    let is_early_in_the_year = jiff::Timestamp::now().to_zoned(jiff::tz::TimeZone::UTC).month() <= 6;
    format!("0 3 1 {} *", if is_early_in_the_year { 12 } else { 2 })
}

pub fn claim_manifest(name: &str, size: &str, class: Option<&str>) -> Value {
    let spec = json!({"accessModes": ["ReadWriteOnce"], "storageClassName": class, "resources": {"requests": {"storage": size}}});
    json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": name}, "spec": spec})
}

impl Sandbox {
    /// `schedule create db` for the PVC `data`, with `flags`. It runs only when it is asked to.
    pub fn create_schedule(&self, flags: &str) -> Run {
        self.plugin("schedule create db --claim data").words(flags).arg("--cron").arg(never_soon())
    }

    /// Creates the schedule `db` for the repository `photos`, with the passphrase that [`Self::borg`] uses.
    #[track_caller]
    pub fn schedule_data(&self, flags: &str) {
        self.create_schedule(&format!("--to photos --passphrase-file - {flags}")).input("correct horse").ok();
    }

    /// Runs the schedule, and returns the name of its archive.
    #[track_caller]
    pub fn run_schedule(&self) -> String {
        self.plugin("schedule run db").json()["archive"].as_str().unwrap().to_owned()
    }

    /// Lets pods run as root.
    pub fn allow_root(&self) {
        self.kubectl("label --overwrite namespace")
            .arg(&self.namespace)
            .arg("pod-security.kubernetes.io/enforce=baseline")
            .ok();
    }

    /// As [`Self::in_claim`], but as root.
    pub fn as_root_in(&self, claim: &str, script: &str) -> String {
        let volume = json!({"persistentVolumeClaim": {"claimName": claim}});
        let mut spec = self.pod_spec(0, &volume, &format!("cd /mnt; {script}"));
        (spec["securityContext"], spec["containers"][0]["securityContext"]) = (json!({"runAsUser": 0}), json!({}));
        self.run_pod(spec)
    }

    /// The operator's metric `name` for this namespace's `object`.
    pub fn metric(&self, name: &str, object: &str) -> Option<String> {
        let metrics =
            self.kubectl("get --raw /api/v1/namespaces/borg-system/services/borg-operator:8080/proxy/metrics");
        let series = format!("{name}{{namespace=\"{}\",name=\"{object}\"}} ", self.namespace);
        metrics.ok().stdout.lines().find_map(|line| Some(line.strip_prefix(&series)?.to_owned()))
    }

    /// Starts the pod `app` as user 1234, with the PVC `data` at /mnt, and runs `script` there.
    pub fn start_app(&self, script: &str) {
        self.create_claim("data", "2Gi", None);
        let mut spec = self.pod_spec(1234, &json!({"persistentVolumeClaim": {"claimName": "data"}}), "exec sleep 9999");
        spec["securityContext"]["runAsGroup"] = json!(2345);
        self.apply(&json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "app", "labels": {"app": "db"}}, "spec": spec}));
        self.kubectl("wait --for=condition=Ready --timeout=4m pod/app").ok();
        self.in_app(script).ok();
    }

    /// A whole PVC is restored only while no pod uses it.
    pub fn stop_app(&self) {
        self.kubectl("delete pod app").ok();
    }

    pub fn create_claim(&self, name: &str, size: &str, class: Option<&str>) {
        self.apply(&claim_manifest(name, size, class));
    }

    /// The manifest of a pod that runs `script` as `uid` in the root of the PVC of its own name, and then stays.
    pub fn user_manifest(&self, name: &str, uid: u32, script: &str) -> Value {
        let script = format!("cd /mnt; {script}; touch /tmp/ready; exec sleep 9999");
        let mut spec = self.pod_spec(uid, &json!({"persistentVolumeClaim": {"claimName": name}}), &script);
        spec["containers"][0]["startupProbe"] = json!({"exec": {"command": ["test", "-e", "/tmp/ready"]}, "periodSeconds": 1, "failureThreshold": 900, "timeoutSeconds": 20});
        json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name, "labels": {"app": name}}, "spec": spec})
    }

    #[track_caller]
    pub fn until_pod_is_ready(&self, name: &str) {
        eventually("the pod is ready", || {
            condition(&self.awaited(&format!("pod {name}")), "Ready")["status"] == "True"
        });
    }

    pub fn in_pod_named(&self, name: &str, script: &str) -> Run {
        self.kubectl(&format!("exec {name} -- sh -ec")).arg(format!("cd /mnt; {script}"))
    }

    /// Waits for an event of that reason about the object, and returns the messages of all such events.
    #[track_caller]
    pub fn until_event(&self, object: &str, reason: &str) -> String {
        let query = format!(
            "get events --field-selector involvedObject.name={object},reason={reason} -o jsonpath={{..message}}"
        );
        let mut messages = String::new();
        eventually(&format!("{object} has the event {reason}"), || {
            messages = self.kubectl(&query).ok().stdout;
            !messages.is_empty()
        });
        messages
    }

    pub fn in_app(&self, script: &str) -> Run {
        self.in_pod_named("app", script)
    }

    /// Runs `script` in a pod of its own, in the root of `claim`.
    pub fn in_claim(&self, claim: &str, script: &str) -> String {
        let mut spec =
            self.pod_spec(1234, &json!({"persistentVolumeClaim": {"claimName": claim}}), &format!("cd /mnt; {script}"));
        // `fsGroup` would change the ownership and modes of the files under test.
        spec["securityContext"]["fsGroup"].take();
        self.run_pod(spec)
    }

    /// As [`Self::in_claim`], for a new PVC that the user may not write to yet.
    pub fn fill_claim(&self, claim: &str, script: &str) -> String {
        self.in_pod(1234, &json!({"persistentVolumeClaim": {"claimName": claim}}), &format!("cd /mnt; {script}"))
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
