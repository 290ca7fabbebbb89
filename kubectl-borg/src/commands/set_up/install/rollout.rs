//! Waits until the new operator is ready and the CRDs are served.

use std::time::Duration;

use anyhow::{Result, bail};
use borg_cluster::workloads::progress::{is_rolled_out, pod_refusal, unscheduled};
use borg_crds::names::MetadataExt;
use k8s_openapi::{
    api::{apps::v1::Deployment, core::v1::Pod},
    apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition,
};
use kube::{Api, api::ListParams};

use crate::cluster::{Cluster, OPERATOR, installation::Manifests, waiting::Waiter};

/// How long a failure must last before `install` gives up. The kubelet retries once within this time.
const FAILURE_IS_FINAL: Duration = Duration::from_secs(20);

enum Progress {
    Waiting(String),
    Failing(String),
}

pub async fn until_ready(cluster: &Cluster, namespace: &str, manifests: &Manifests, waiter: &mut Waiter) -> Result<()> {
    let deployments: Api<Deployment> = Api::namespaced(cluster.client.clone(), namespace);
    let pods: Api<Pod> = Api::namespaced(cluster.client.clone(), namespace);
    let own = ListParams::default().labels(&format!("app.kubernetes.io/name={OPERATOR}"));
    waiter.advise(format!(
        "The manifests are applied, and Kubernetes keeps working on them. \
         Follow the rollout with: kubectl get pods -n {namespace}"
    ));
    loop {
        let operator = cluster.call(deployments.get(OPERATOR)).await?;
        let pods = cluster.call(pods.list(&own)).await?.items;
        match progress(&operator, &pods) {
            None => break,
            Some(Progress::Failing(cause)) if waiter.has_lasted(&cause, FAILURE_IS_FINAL) => {
                bail!(
                    "the operator cannot start. {cause} Running servers are not affected. See \
                    `kubectl describe pods -n {namespace}`, fix the cause, and run this command again."
                )
            }
            Some(Progress::Waiting(cause) | Progress::Failing(cause)) => waiter.pause(&cause).await?,
        }
    }
    let definitions: Api<CustomResourceDefinition> = Api::all(cluster.client.clone());
    for manifest in manifests.0.iter().filter(|manifest| manifest.is_definition()) {
        while !cluster.call(definitions.get_opt(manifest.name())).await?.is_some_and(is_served) {
            waiter.pause(&format!("The API server is not serving the CRD {} yet.", manifest.name())).await?;
        }
    }
    Ok(())
}

fn is_served(definition: CustomResourceDefinition) -> bool {
    let mut conditions = definition.status.into_iter().flat_map(|status| status.conditions).flatten();
    conditions.any(|condition| condition.type_ == "Established" && condition.status == "True")
}

/// Returns `None` once the operator is ready.
fn progress(operator: &Deployment, pods: &[Pod]) -> Option<Progress> {
    let starting = || Progress::Waiting("The operator's pod is not ready yet.".to_owned());
    if let Some(refusal) = pod_refusal(operator) {
        return Some(Progress::Failing(format!("The operator's pod cannot be created: {refusal}.")));
    }
    // Until the rollout is complete, a failing pod may be an old one with the previous settings.
    if !is_rolled_out(operator) {
        return Some(Progress::Waiting("Kubernetes has not rolled out the operator's Deployment yet.".to_owned()));
    }
    let is_ready = operator.status.as_ref().is_some_and(|status| status.ready_replicas == Some(1));
    (!is_ready).then(|| pods.iter().filter(|pod| !pod.is_deleting()).find_map(trouble).unwrap_or_else(starting))
}

fn trouble(pod: &Pod) -> Option<Progress> {
    let status = pod.status.as_ref()?;
    if let Some(message) = unscheduled(pod) {
        return Some(Progress::Waiting(format!("The operator's pod cannot be scheduled: {message}")));
    }
    let mut containers = status.init_container_statuses.iter().chain(&status.container_statuses).flatten();
    let container = containers.find(|container| !container.ready)?;
    let waiting = container.state.as_ref()?.waiting.as_ref().and_then(|waiting| waiting.reason.as_deref());
    let image = &container.image;
    match waiting {
        Some("ErrImagePull" | "ImagePullBackOff" | "InvalidImageName") => Some(Progress::Failing(format!(
            "The image {image} cannot be pulled. Check that it was pushed, and pass --image-pull-secret if the \
             registry needs a login."
        ))),
        _ if waiting == Some("CreateContainerConfigError") || container.restart_count > 0 => {
            Some(Progress::Failing(format!("The container with the image {image} fails to start or has crashed.")))
        }
        _ => None,
    }
}
