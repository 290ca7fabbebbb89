//! Works out from the PVC, the Deployment and the pod whether the server is ready, and if not, why.

use borg_cluster::{
    client::serving_pod,
    workloads::{
        claims::{has_volume, storage_class},
        progress::{is_rolled_out, pod_refusal, silent_node, unscheduled},
    },
};
use borg_contract::{names::RepositoryId, reason::Reason, server::CONTAINER};
use borg_crds::names::MetadataExt;
use k8s_openapi::api::core::v1::{PersistentVolumeClaim, Pod};

use super::offsite;
use crate::{
    repository::{decide, observe::Observed},
    runtime::readiness::{Health, Readiness},
};

pub(super) fn verdict(observed: &Observed) -> Readiness {
    let objects = &observed.objects;
    let starting = || Health::Waiting.because(Reason::Starting, "The server is starting.");
    let (Some(claim), Some(deployment)) = (objects.own_claim(), objects.own(&objects.deployment)) else {
        return starting();
    };
    let wanted_class = objects.declared().and_then(|saved| saved.spec.storage_class_name);
    let other_class = wanted_class.filter(|wanted| storage_class(claim) != Some(wanted));
    if let Some(refusal) = pod_refusal(deployment) {
        return Health::Waiting.because("PodRefused", format!("The server's pod cannot be created: {refusal}"));
    }
    if !has_volume(claim) {
        return unbound(claim, other_class.as_deref());
    }
    // Until the rollout is complete, a pod's problems may come from the previous spec.
    if !is_rolled_out(deployment) {
        return starting();
    }
    if serving_pod(&observed.pods).is_none() {
        let mut pods = observed.pods.iter().filter(|pod| !pod.is_deleting());
        return pods.find_map(|pod| node_trouble(observed, pod).or_else(|| pod_trouble(pod))).unwrap_or_else(starting);
    }
    if decide::server_lags(observed) {
        return Health::Updating.because(Reason::Updating, "The server is loading the new keys and settings.");
    }
    if let Some(pending) = offsite::pending_restore(observed) {
        return pending;
    }
    let note = other_class.map(|class| {
        format!(" Its PVC does not use the StorageClass {class}, and a PVC's StorageClass cannot be changed.")
    });
    let notes: String = note.into_iter().chain(held_restart(observed)).collect();
    Health::Ready.because("Serving", format!("The repository is being served.{notes}"))
}

fn held_restart(observed: &Observed) -> Option<String> {
    let RepositoryId { name, namespace } = &observed.objects.id;
    let until = if observed.server.is_some() { "no client is connected" } else { "the operator can reach the server" };
    decide::restart_waits(observed).then(|| {
        format!(
            " The server restarts with its new image or pod settings once {until}. To restart it now, run `kubectl \
             rollout restart deployment {name} -n {namespace}`."
        )
    })
}

fn unbound(claim: &PersistentVolumeClaim, other_class: Option<&str>) -> Readiness {
    let name = claim.name_str();
    if claim.status.as_ref().and_then(|status| status.phase.as_deref()) == Some("Lost") {
        return Health::Stalled.because(
            "VolumeLost",
            format!("The PVC {name} has lost its PersistentVolume. Restore that PersistentVolume."),
        );
    }
    let detail = match (other_class, storage_class(claim)) {
        (Some(wanted), _) => format!(
            "Its StorageClass cannot be changed to {wanted}. Delete the PVC, and the operator creates it again."
        ),
        (None, None) => "It names no StorageClass, and the cluster has no default StorageClass.".to_owned(),
        (None, Some(class)) => format!("Its StorageClass is \"{class}\"."),
    };
    Health::Waiting.because(Reason::ClaimUnbound, format!("The PVC {name} is not bound to a volume yet. {detail}"))
}

fn node_trouble(observed: &Observed, pod: &Pod) -> Option<Readiness> {
    let unreachable = |node| {
        let message = format!(
            "The server's node {node} does not respond. After five minutes by default, Kubernetes starts the server on \
             another node that can reach its volume. See `kubectl describe node {node}`."
        );
        Health::Waiting.because("NodeUnreachable", message)
    };
    let unmounted = |cause| Health::Waiting.because("MountFailed", format!("The server's pod cannot start. {cause}"));
    silent_node(pod).map(unreachable).or_else(|| observed.mount_failures.of(pod).map(unmounted))
}

fn pod_trouble(pod: &Pod) -> Option<Readiness> {
    let status = pod.status.as_ref()?;
    if let Some(message) = unscheduled(pod) {
        return Some(
            Health::Waiting.because("Unschedulable", format!("The server's pod cannot be scheduled: {message}")),
        );
    }
    let container = status.container_statuses.iter().flatten().find(|found| found.name == CONTAINER)?;
    let image = &container.image;
    let waiting = container.state.as_ref().and_then(|state| state.waiting.clone()).unwrap_or_default();
    let ended =
        [&container.state, &container.last_state].into_iter().find_map(|state| state.as_ref()?.terminated.as_ref());
    let words = ended.and_then(|ended| ended.message.as_deref()).or(waiting.message.as_deref()).unwrap_or_default();
    let last_words = words.lines().next_back().unwrap_or_default();

    Some(match waiting.reason.as_deref().unwrap_or_default() {
        // The kubelet alternates between these two reasons with different messages, so use one fixed message.
        "ErrImagePull" | "ImagePullBackOff" => Health::Waiting.because(
            "ImagePullFailed",
            format!("The image {image} cannot be pulled. Check its name and spec.pod.imagePullSecrets."),
        ),
        _ if last_words.contains("executable file") && last_words.contains("borg-server") => Health::Stalled.because(
            "ImageUnsuitable",
            format!(
                "The image {image} does not contain borg-server. Remove spec.image to use the default image, or build \
                 an image from deploy/Service.Dockerfile."
            ),
        ),
        "InvalidImageName" | "CreateContainerConfigError" | "CrashLoopBackOff" if container.restart_count != 1 => {
            Health::Stalled.because("ServerFailing", format!("The server cannot run: {last_words}"))
        }
        _ => return None,
    })
}
