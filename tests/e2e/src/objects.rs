//! Reads and writes the cluster's objects.

use http::Method;
use jiff::Timestamp;
use serde_json::{Value, json};

use crate::{Sandbox, api, eventually, once, sandbox::REPO};

impl Sandbox {
    pub fn find(&self, kind_and_name: &str) -> Option<Value> {
        api::request(Method::GET, &self.namespace, kind_and_name, &Value::Null)
    }

    pub fn has(&self, kind_and_name: &str) -> bool {
        self.find(kind_and_name).is_some()
    }

    /// Fails if the object is gone, because every field of nothing would pass for unset.
    #[track_caller]
    pub fn get(&self, kind_and_name: &str) -> Value {
        let found = self.find(kind_and_name);
        assert!(found.is_some(), "there is no {kind_and_name}");
        found.unwrap()
    }

    /// The object, once it exists.
    #[track_caller]
    pub fn awaited(&self, kind_and_name: &str) -> Value {
        once(&format!("{kind_and_name} exists"), || self.find(kind_and_name))
    }

    #[track_caller]
    pub fn list(&self, arguments: &str) -> Value {
        self.kubectl("get").words(arguments).json()
    }

    #[track_caller]
    pub fn resource(&self) -> Value {
        self.get("borgrepo photos")
    }

    #[track_caller]
    pub fn apply(&self, object: &Value) {
        // Making the patch from the OpenAPI documents would take much of kubectl's time.
        self.kubectl("apply --openapi-patch=false -f -").input(object.to_string()).ok();
    }

    #[track_caller]
    pub fn patch(&self, kind_and_name: &str, patch: &Value) {
        self.kubectl("patch --type=merge").words(kind_and_name).arg("-p").arg(patch.to_string()).ok();
    }

    /// The manifest of a 128Mi repository with the user's key, and with the fields of `spec` added.
    pub fn manifest(&self, spec: &Value) -> Value {
        let mut whole = json!({"storage": "128Mi", "authorizedKeys": [self.own_key()]});
        whole.as_object_mut().unwrap().extend(spec.as_object().unwrap().clone());
        json!({"apiVersion": "kopf.dev/v1", "kind": "BorgBackupRepository", "metadata": {"name": REPO}, "spec": whole})
    }

    /// Waits until the condition has that reason for the current generation, and returns its message.
    #[track_caller]
    pub fn until(&self, kind: &str, reason: &str) -> String {
        self.until_condition("borgrepo photos", kind, reason)
    }

    #[track_caller]
    pub fn until_condition(&self, object: &str, kind: &str, reason: &str) -> String {
        let mut found = Value::Null;
        eventually(&format!("{kind} has the reason {reason}"), || {
            let resource = self.awaited(object);
            found = condition(&resource, kind);
            found["reason"] == reason && found["observedGeneration"] == resource["metadata"]["generation"]
        });
        found["message"].as_str().unwrap().to_owned()
    }

    #[track_caller]
    pub fn until_ready(&self) {
        self.until("Ready", "Serving");
    }

    #[track_caller]
    pub fn until_gone(&self, kinds_and_names: &str) {
        let objects: Vec<&str> =
            if kinds_and_names.contains('/') { kinds_and_names.split(' ').collect() } else { vec![kinds_and_names] };
        let is_gone = || objects.iter().all(|object| !self.has(object));
        eventually(&format!("{kinds_and_names} is gone"), is_gone);
    }

    /// The repository's first row in `list -A`.
    pub fn find_row(&self) -> Option<Value> {
        let rows = self.plugin("list -A").json()["items"].as_array().unwrap().clone();
        rows.into_iter().find(|row| row["namespace"] == self.namespace && row["name"] == REPO)
    }

    #[track_caller]
    pub fn row(&self) -> Value {
        self.find_row().expect("the repository is not listed")
    }

    #[track_caller]
    pub fn until_listed_as(&self, state: &str) {
        eventually(&format!("it is listed as {state}"), || self.find_row().is_some_and(|row| row["state"] == state));
    }

    #[track_caller]
    pub fn purge_time(&self) -> Timestamp {
        once("it has a purge time", || Some(self.find_row()?["purgeAt"].as_str()?.parse().unwrap()))
    }

    pub fn volume(&self) -> String {
        self.get("pvc photos")["spec"]["volumeName"].as_str().unwrap().to_owned()
    }

    pub fn host_key(&self) -> String {
        self.resource()["status"]["hostKey"].as_str().unwrap().to_owned()
    }

    /// Changes whenever the server's pod is replaced or restarted.
    pub fn server_identity(&self) -> String {
        let fields = "-o jsonpath={.items[*].metadata.uid}/{.items[*].status.containerStatuses[*].restartCount}";
        self.kubectl("get pods -l borg.kopf.dev/repository=photos").words(fields).ok().stdout
    }

    pub fn server_image(&self) -> String {
        let operator = api::request(Method::GET, "borg-system", "deployment borg-operator", &Value::Null).unwrap();
        let mut variables = operator["spec"]["template"]["spec"]["containers"][0]["env"].as_array().unwrap().iter();
        variables.find(|variable| variable["name"] == "BORG_SERVER_IMAGE").unwrap()["value"]
            .as_str()
            .unwrap()
            .to_owned()
    }

    /// A pod's spec that runs `script` in the server's image as `uid`, with `volume` at /mnt.
    pub fn pod_spec(&self, uid: u32, volume: &Value, script: &str) -> Value {
        let mut volume = volume.clone();
        volume["name"] = json!("mnt");
        json!({
            "terminationGracePeriodSeconds": 1,
            "securityContext": {"runAsNonRoot": true, "runAsUser": uid, "fsGroup": uid, "seccompProfile": {"type": "RuntimeDefault"}},
            "volumes": [volume],
            "containers": [{
                "name": "main", "image": self.server_image(), "command": ["sh", "-ec", script],
                "env": [{"name": "HOME", "value": "/tmp"}, {"name": "USER", "value": "helper"},
                    {"name": "BORG_PASSPHRASE", "value": "correct horse"}],
                "volumeMounts": [{"name": "mnt", "mountPath": "/mnt"}],
                "securityContext": {"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}},
            }],
        })
    }

    /// Runs a pod to completion, and returns its log.
    #[track_caller]
    pub fn in_pod(&self, uid: u32, volume: &Value, script: &str) -> String {
        self.run_pod(self.pod_spec(uid, volume, script))
    }

    #[track_caller]
    pub fn run_pod(&self, mut spec: Value) -> String {
        spec["restartPolicy"] = json!("Never");
        self.apply(&json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "helper"}, "spec": spec}));
        let phase = || self.get("pod helper")["status"]["phase"].clone();
        eventually("the pod has ended", || matches!(phase().as_str(), Some("Succeeded" | "Failed")));
        let log = self.kubectl("logs helper").ok().stdout;
        assert_eq!(phase(), "Succeeded", "{log}");
        self.kubectl("delete pod helper").ok();
        log
    }
}

pub fn condition(resource: &Value, kind: &str) -> Value {
    let conditions = resource["status"]["conditions"].as_array().into_iter().flatten();
    conditions.into_iter().find(|condition| condition["type"] == kind).cloned().unwrap_or_default()
}

/// `object` as Velero creates it again: with its labels, annotations and finalizers, but no identity and no status.
pub fn as_backed_up(mut object: Value) -> Value {
    let remove = |from: &mut Value, names: &[&str]| {
        from.as_object_mut().into_iter().for_each(|fields| fields.retain(|name, _| !names.contains(&name.as_str())));
    };
    remove(&mut object, &["status"]);
    let kept = ["name", "namespace", "labels", "annotations", "finalizers"];
    object["metadata"].as_object_mut().unwrap().retain(|name, _| kept.contains(&name.as_str()));
    let binding = ["pv.kubernetes.io/bind-completed", "pv.kubernetes.io/bound-by-controller"];
    remove(&mut object["metadata"]["annotations"], &binding);
    match object["kind"].as_str() {
        Some("Service") => remove(&mut object["spec"], &["clusterIP", "clusterIPs"]),
        Some("PersistentVolume") => remove(&mut object["spec"]["claimRef"], &["uid", "resourceVersion"]),
        _ => {}
    }
    object
}
