//! The server's Deployment. Its pod template contains no uid, time or key, so neither a key change nor a restore
//! restarts the pod.

use borg_cluster::{
    plan::{Action, Step, Write},
    workloads::pods::{
        DefaultUser, claim_volume, empty_volume, mount, restricted_container, restricted_pod, template, volume,
    },
};
use borg_contract::{
    names::{DATA_DIR, RepositoryId},
    server::{CONTAINER, HTTP_PORT, POD_UID_VARIABLE, SCRATCH_DIR, SECRET_DIR, SSH_PORT},
    values::text::sha256,
};
use borg_crds::{
    names::{APPLIED, MetadataExt, child_metadata, labels, pod_selector},
    repository::{PodSettings, RepositorySpec},
};
use k8s_openapi::{
    DeepMerge,
    api::{
        apps::v1::{Deployment, DeploymentSpec, DeploymentStrategy},
        core::v1::{
            Container, ContainerPort, EnvVar, EnvVarSource, HTTPGetAction, ObjectFieldSelector, Pod,
            PodSecurityContext, PodSpec, Probe, SecretVolumeSource, Volume,
        },
    },
    apimachinery::pkg::{apis::meta::v1::LabelSelector, util::intstr::IntOrString},
};
use serde_json::json;

use super::{ChildSlot, offsite};
use crate::repository::observe::Observed;

const RESTARTED_AT: &str = "kubectl.kubernetes.io/restartedAt";
/// When a namespace is deleted, Kubernetes rechecks it after half of this time, so a longer one would delay deletion.
const DRAIN_SECONDS: i64 = 60;

pub fn step(observed: &Observed, spec: &RepositorySpec) -> Option<Step> {
    let objects = &observed.objects;
    // The pod must not mount a Secret that belongs to something else.
    objects.own(&objects.secret)?;
    let user = DefaultUser::of(objects.namespace.as_ref());
    let wanted = || render(observed, spec, user);
    let hash = hash(observed, spec);
    let stamp = |generation: i64| format!("{hash}/{generation}");
    match ChildSlot::of(objects, &objects.deployment) {
        ChildSlot::Free => {
            let mut deployment =
                Deployment { metadata: child_metadata(&objects.id), spec: Some(wanted()), status: None };
            deployment.annotate(APPLIED, stamp(1));
            Some(Action::CreateChild.create(deployment))
        }
        ChildSlot::Ours(deployment) if !deployment.is_deleting() => {
            Action::UpdateChild.edit(deployment, |deployment| {
                deployment.mark_for(&objects.id);
                let generation = deployment.metadata.generation.unwrap_or_default();
                // A new namespace may be assigned its uid range only after the Deployment was created.
                let has_other_user =
                    user == DefaultUser::Assigned && deployment.spec.as_ref().and_then(user_in) != user_in(&wanted());
                let is_outdated = has_other_user || deployment.annotation(APPLIED) != Some(&stamp(generation));
                if is_outdated && !restart_waits(observed) {
                    let mut wanted = wanted();
                    keep_restart(deployment, &mut wanted);
                    deployment.spec = Some(wanted);
                    deployment.annotate(APPLIED, stamp(generation + 1));
                }
            })
        }
        // Replace the inherited Deployment, because its selector is immutable. Its pod does not know our volume lock,
        // so it must be gone before our pod starts.
        ChildSlot::Inherited(deployment) if !deployment.is_deleting() => {
            Some(Step { action: Action::TakeOver, write: Write::DeleteInForeground(deployment.clone().into()) })
        }
        _ => None,
    }
}

/// Whether new pod settings are postponed because the restart could interrupt a backup.
pub fn restart_waits(observed: &Observed) -> bool {
    let objects = &observed.objects;
    let may_be_in_use =
        observed.pods.iter().any(has_started) && observed.server.as_ref().is_none_or(|server| server.sessions > 0);
    let is_outdated = || {
        let (applied, _) = objects.own(&objects.deployment)?.annotation(APPLIED)?.split_once('/')?;
        Some(applied != hash(observed, &objects.declared()?.spec))
    };
    may_be_in_use && is_outdated() == Some(true)
}

/// Does not use readiness, because a pod under load can miss a probe while clients are still connected.
fn has_started(pod: &Pod) -> bool {
    let mut containers = pod.status.iter().flat_map(|status| status.container_statuses.iter().flatten());
    !pod.is_deleting() && containers.any(|container| container.name == CONTAINER && container.started == Some(true))
}

fn user_in(spec: &DeploymentSpec) -> Option<i64> {
    spec.template.spec.as_ref()?.security_context.as_ref()?.run_as_user
}

/// The hash leaves out what depends on the Namespace, which a reconcile from the caches does not see.
fn hash(observed: &Observed, spec: &RepositorySpec) -> String {
    sha256(&json!(render(observed, spec, DefaultUser::Fixed)).to_string())
}

/// Removing the annotation that `kubectl rollout restart` sets would restart the pod a second time.
fn keep_restart(live: &Deployment, wanted: &mut DeploymentSpec) {
    let annotations = live.spec.as_ref().and_then(|spec| spec.template.metadata.as_ref()?.annotations.as_ref());
    if let Some(time) = annotations.and_then(|annotations| annotations.get(RESTARTED_AT)) {
        let annotations = wanted.template.metadata.get_or_insert_default().annotations.get_or_insert_default();
        annotations.insert(RESTARTED_AT.to_owned(), time.clone());
    }
}

fn render(observed: &Observed, spec: &RepositorySpec, user: DefaultUser) -> DeploymentSpec {
    let (id, pod) = (&observed.objects.id, spec.pod.clone().unwrap_or_default());
    let image = spec.image_or(&observed.default_image);
    let pod_spec = PodSpec {
        termination_grace_period_seconds: Some(DRAIN_SECONDS),
        security_context: Some(security_context(spec, &pod, user)),
        containers: vec![container(id, image, &pod)],
        volumes: Some(volumes(id)),
        ..PodSpec::default()
    };
    let mut template = template(&pod, labels(id), pod_spec);
    if let Some(copied) = offsite::copied(observed, spec) {
        offsite::add_copier(&mut template, id, copied);
    }
    DeploymentSpec {
        replicas: Some(1),
        revision_history_limit: Some(1),
        strategy: Some(DeploymentStrategy { type_: Some("Recreate".to_owned()), rolling_update: None }),
        selector: LabelSelector { match_labels: Some(pod_selector(id)), match_expressions: None },
        template,
        ..DeploymentSpec::default()
    }
}

fn security_context(spec: &RepositorySpec, pod: &PodSettings, user: DefaultUser) -> PodSecurityContext {
    // The root directory can have the right group while files below it belong to another uid, so check every file.
    let has_other_owners = spec.takes_existing_claim() || pod.security_context.is_some();
    let mut context = PodSecurityContext {
        fs_group: user.id(),
        fs_group_change_policy: Some(if has_other_owners { "Always" } else { "OnRootMismatch" }.to_owned()),
        ..restricted_pod(user)
    };
    context.merge_from(pod.security_context.clone().unwrap_or_default());
    context
}

/// There is no liveness probe: it could kill a backup under load, and `borg-server` exits by itself when sshd does.
fn container(id: &RepositoryId, image: &str, pod: &PodSettings) -> Container {
    let port = |name: &str, port: u16| ContainerPort {
        name: Some(name.to_owned()),
        container_port: port.into(),
        ..ContainerPort::default()
    };
    let field_ref = Some(ObjectFieldSelector { field_path: "metadata.uid".to_owned(), api_version: None });
    let value_from = Some(EnvVarSource { field_ref, ..EnvVarSource::default() });
    Container {
        name: CONTAINER.to_owned(),
        env: Some(vec![EnvVar { name: POD_UID_VARIABLE.to_owned(), value: None, value_from }]),
        image: Some(image.to_owned()),
        command: Some(["borg-server", "run", "--repository", &id.path()].map(str::to_owned).into()),
        ports: Some(vec![port("ssh", SSH_PORT), port("http", HTTP_PORT)]),
        volume_mounts: Some(vec![mount("data", DATA_DIR), mount("secret", SECRET_DIR), mount("scratch", SCRATCH_DIR)]),
        resources: Some(pod.resources_or_default()),
        // Startup includes waiting for the previous pod to release the volume.
        startup_probe: Some(health_probe(1, 600)),
        readiness_probe: Some(health_probe(10, 3)),
        termination_message_policy: Some("FallbackToLogsOnError".to_owned()),
        security_context: Some(restricted_container()),
        ..Container::default()
    }
}

fn health_probe(period_seconds: i32, failure_threshold: i32) -> Probe {
    let port = IntOrString::Int(HTTP_PORT.into());
    Probe {
        http_get: Some(HTTPGetAction { path: Some("/healthz".to_owned()), port, ..HTTPGetAction::default() }),
        period_seconds: Some(period_seconds),
        failure_threshold: Some(failure_threshold),
        timeout_seconds: Some(5),
        ..Probe::default()
    }
}

fn volumes(id: &RepositoryId) -> Vec<Volume> {
    // The files belong to root and are read through fsGroup, so sshd does not object to the host key's mode.
    let secret =
        SecretVolumeSource { secret_name: Some(id.name.clone()), default_mode: Some(0o440), ..Default::default() };
    vec![
        claim_volume("data", &id.name, false),
        Volume { secret: Some(secret), ..volume("secret") },
        empty_volume("scratch"),
    ]
}
