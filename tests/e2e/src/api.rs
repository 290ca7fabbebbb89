//! The requests that the tests repeat most. Starting a kubectl for each would take a sixth of their time.

use std::{future::pending, process::Command, sync::LazyLock, thread};

use http::{Method, Request};
use kube::{
    Client, Config,
    config::{KubeConfigOptions, Kubeconfig},
};
use serde_json::Value;
use tokio::runtime::{Builder, Handle};

use crate::{Run, setting};

/// The API path of each kind, by the kind's name in kubectl.
const PATHS: [(&str, &str); 12] = [
    ("borgrepo", "/apis/kopf.dev/v1/namespaces/{}/borgbackuprepositories"),
    ("borgschedule", "/apis/kopf.dev/v1/namespaces/{}/borgbackupschedules"),
    ("clusterrolebinding", "/apis/rbac.authorization.k8s.io/v1/clusterrolebindings"),
    ("crd", "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"),
    ("cronjob", "/apis/batch/v1/namespaces/{}/cronjobs"),
    ("deployment", "/apis/apps/v1/namespaces/{}/deployments"),
    ("namespace", "/api/v1/namespaces"),
    ("pod", "/api/v1/namespaces/{}/pods"),
    ("pv", "/api/v1/persistentvolumes"),
    ("pvc", "/api/v1/namespaces/{}/persistentvolumeclaims"),
    ("secret", "/api/v1/namespaces/{}/secrets"),
    ("service", "/api/v1/namespaces/{}/services"),
];

static CONNECTION: LazyLock<(Handle, Client)> = LazyLock::new(|| {
    let runtime = Builder::new_current_thread().enable_all().build().unwrap();
    let client = runtime.block_on(async {
        let kubeconfig: Kubeconfig = serde_json::from_value(KUBECONFIG.clone()).unwrap();
        let config = Config::from_custom_kubeconfig(kubeconfig, &KubeConfigOptions::default()).await.unwrap();
        borg_cluster::client::connect(config).unwrap()
    });
    let handle = runtime.handle().clone();
    thread::spawn(move || runtime.block_on(pending::<()>()));
    (handle, client)
});

/// The administrator's kubeconfig, with one context and no references to other files.
pub static KUBECONFIG: LazyLock<Value> = LazyLock::new(|| {
    let view = Run(Command::new("kubectl")).words("config view --flatten --minify");
    view.env("KUBECONFIG", setting("BORG_E2E_KUBECONFIG")).json()
});

/// `object` is written as `KIND/NAME` or `KIND NAME`. `None` if there is none.
#[track_caller]
pub fn request(method: Method, namespace: &str, object: &str, body: &Value) -> Option<Value> {
    let (kind, name) = object.split_once([' ', '/']).unwrap_or((object, ""));
    let (_, path) = PATHS.iter().find(|(known, _)| *known == kind).unwrap_or_else(|| panic!("no path for {object}"));
    assert!(!name.contains(' ') && name.is_empty() == (method == Method::POST), "{object} is no single object");
    let url = format!("{}/{name}", path.replace("{}", namespace));
    let body = if body.is_null() { Vec::new() } else { body.to_string().into() };
    let request = Request::builder().method(method).uri(url.trim_end_matches('/')).body(body).unwrap();
    let (runtime, client) = &*CONNECTION;
    match runtime.block_on(client.request(request)) {
        Err(kube::Error::Api(status)) if status.code == 404 => None,
        reply => Some(reply.unwrap()),
    }
}
