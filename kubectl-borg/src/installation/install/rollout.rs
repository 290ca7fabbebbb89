//! Waits until the definitions are served and the new operator is ready.

use std::time::Duration;

use anyhow::{Result, bail};
use borg_crds::{
    names::MetadataExt,
    workloads::progress::{is_rolled_out, pod_refusal, unscheduled},
};
use k8s_openapi::{
    api::{apps::v1::Deployment, core::v1::Pod},
    apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition,
};
use kube::{Api, api::ListParams};

use crate::{
    cluster::{Cluster, OPERATOR, waiting::Waiter},
    installation::Manifests,
};

/// Long enough for the kubelet's second try.
const FAILURE_IS_FINAL: Duration = Duration::from_secs(20);

enum Progress {
    Waiting(String),
    Failing(String),
}

pub async fn until_ready(cluster: &Cluster, namespace: &str, manifests: &Manifests, waiter: &mut Waiter) -> Result<()> {
    let deployments: Api<Deployment> = Api::namespaced(cluster.client.clone(), namespace);
    let pods: Api<Pod> = Api::namespaced(cluster.client.clone(), namespace);
    let own = ListParams::default().labels(&format!("app.kubernetes.io/name={OPERATOR}"));
    loop {
        let operator = cluster.call(deployments.get(OPERATOR)).await?;
        let pods = cluster.call(pods.list(&own)).await?.items;
        match progress(&operator, &pods) {
            None => break,
            Some(Progress::Failing(cause)) if waiter.has_lasted(&cause, FAILURE_IS_FINAL) => bail!(
                "the operator does not start. {cause} Running servers are not affected. \
                 See `kubectl describe pods -n {namespace}`, and run this again."
            ),
            Some(Progress::Waiting(cause) | Progress::Failing(cause)) => waiter.pause(&cause).await?,
        }
    }
    let definitions: Api<CustomResourceDefinition> = Api::all(cluster.client.clone());
    for manifest in manifests.0.iter().filter(|manifest| manifest.is_definition()) {
        while !cluster.call(definitions.get_opt(manifest.name())).await?.is_some_and(is_served) {
            waiter.pause(&format!("The cluster does not serve {}.", manifest.name())).await?;
        }
    }
    Ok(())
}

fn is_served(definition: CustomResourceDefinition) -> bool {
    let mut conditions = definition.status.into_iter().flat_map(|status| status.conditions).flatten();
    conditions.any(|condition| condition.type_ == "Established" && condition.status == "True")
}

/// `None` once it is ready.
fn progress(operator: &Deployment, pods: &[Pod]) -> Option<Progress> {
    let starting = || Progress::Waiting("The operator is starting.".to_owned());
    if let Some(refusal) = pod_refusal(operator) {
        return Some(Progress::Failing(format!("Its pod cannot be created: {refusal}.")));
    }
    // Until then, a pod's troubles may be those of the settings before.
    if !is_rolled_out(operator) {
        return Some(starting());
    }
    let is_ready = operator.status.as_ref().is_some_and(|status| status.ready_replicas == Some(1));
    (!is_ready).then(|| pods.iter().filter(|pod| !pod.is_deleting()).find_map(trouble).unwrap_or_else(starting))
}

fn trouble(pod: &Pod) -> Option<Progress> {
    let status = pod.status.as_ref()?;
    if let Some(message) = unscheduled(pod) {
        return Some(Progress::Waiting(format!("Its pod has no node: {message}")));
    }
    let mut containers = status.init_container_statuses.iter().chain(&status.container_statuses).flatten();
    let container = containers.find(|container| !container.ready)?;
    let waiting = container.state.as_ref()?.waiting.as_ref().and_then(|waiting| waiting.reason.as_deref());
    let image = &container.image;
    match waiting {
        Some("ErrImagePull" | "ImagePullBackOff" | "InvalidImageName") => Some(Progress::Failing(format!(
            "The image {image} cannot be pulled. Check that it is pushed, and --image-pull-secret."
        ))),
        _ if waiting == Some("CreateContainerConfigError") || container.restart_count > 0 => {
            Some(Progress::Failing(format!("The image {image} does not run.")))
        }
        _ => None,
    }
}
