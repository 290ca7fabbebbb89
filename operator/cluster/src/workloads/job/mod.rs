//! The Jobs that run `borg-server job`, for the operator's backups and the plugin's restores.

mod companions;

use std::collections::BTreeMap;

use borg_contract::{
    job::{
        ACCESS_DIR, CHECK_CONTAINER, CONTAINER, DATA_DIR, EXIT_PERMANENT_ERROR, JobRequest, PASSPHRASE_DIR,
        PASSPHRASE_FILE, REQUEST_VARIABLE,
    },
    names::ScheduleId,
    server::SCRATCH_DIR,
};
use borg_crds::{names::MetadataExt, repository::PodSettings, schedule::SecretKey};
pub(super) use companions::{DUMP_VOLUME, MAX_DUMP_ON_NODE};
use k8s_openapi::{
    DeepMerge,
    api::{
        batch::v1::{
            JobSpec, PodFailurePolicy, PodFailurePolicyOnExitCodesRequirement, PodFailurePolicyOnPodConditionsPattern,
            PodFailurePolicyRule,
        },
        core::v1::{
            Container, EnvVar, EphemeralVolumeSource, KeyToPath, PersistentVolumeClaim, PersistentVolumeClaimSpec,
            PersistentVolumeClaimTemplate, PodSecurityContext, PodSpec, SecretVolumeSource, TypedLocalObjectReference,
            Volume, VolumeMount,
        },
    },
};
use kube::core::ObjectMeta;
use serde_json::json;

use super::{
    claims::{capacity, new_claim, requested_size, storage_class},
    placement,
    pods::{DefaultUser, claim_volume, empty_volume, mount, restricted_container, restricted_pod, template, volume},
};

/// The capabilities that root needs to read every file and to restore owners and modes. Pod Security `baseline` allows
/// them.
const ROOT_CAPABILITIES: [&str; 6] = ["CHOWN", "DAC_OVERRIDE", "FOWNER", "FSETID", "MKNOD", "SETFCAP"];

/// Killing borg loses no data, so a pod need not wait for it.
const GRACE_SECONDS: i64 = 2;
/// Leaves the ping container the time to report that the run was stopped.
const GRACE_SECONDS_WITH_PING: i64 = 15;

/// These ask Istio and Linkerd for a sidecar that starts before the dump and ends with the Job.
const NATIVE_SIDECARS: [&str; 3] = [
    "sidecar.istio.io/nativeSidecar",
    "config.alpha.linkerd.io/proxy-enable-native-sidecar",
    "config.beta.linkerd.io/proxy-enable-native-sidecar",
];

/// With SELinux, the runtime labels a volume's files with the level of the pod that mounts it, and picks a random level
/// for a pod that names none. That would lock the application out. Every container may use files of this level.
const SHARED_LEVEL: &str = "s0";

pub struct JobBuilder {
    user: DefaultUser,
    settings: PodSettings,
    context: PodSecurityContext,
    container: Container,
    dump: Option<Container>,
    check: Option<Container>,
    ping: Option<Container>,
    service_account: Option<String>,
    volumes: Vec<Volume>,
}

impl JobBuilder {
    /// The pod gets no `fsGroup`, because the kubelet would then change the owners and modes of the mounted files.
    pub fn new(image: &str, settings: PodSettings, user: DefaultUser, request: &JobRequest) -> Self {
        let mut context = restricted_pod(user);
        context.merge_from(settings.security_context.clone().unwrap_or_default());
        // Where the cluster assigns an fsGroup anyway, a volume that already has that group is left alone.
        context.fs_group_change_policy = Some("OnRootMismatch".to_owned());
        if let Some(group) = context.fs_group.take() {
            context.supplemental_groups.get_or_insert_default().push(group);
        }
        let container = Container {
            name: CONTAINER.to_owned(),
            image: Some(image.to_owned()),
            command: Some(vec!["borg-server".to_owned(), "job".to_owned()]),
            env: Some(vec![request_variable(request)]),
            resources: Some(settings.resources_or_default()),
            ..Container::default()
        };
        let builder = Self {
            user,
            settings,
            context,
            container,
            dump: None,
            check: None,
            ping: None,
            service_account: None,
            volumes: Vec::new(),
        };
        builder.with_volume(empty_volume("borg-scratch"), SCRATCH_DIR, false)
    }

    /// The files are readable by any user, because without `fsGroup` they belong to root.
    pub fn with_access(self, schedule: &ScheduleId, passphrase: &SecretKey) -> Self {
        let secret = |name: &str, secret: String, items| {
            let source =
                SecretVolumeSource { secret_name: Some(secret), items, default_mode: Some(0o444), optional: None };
            Volume { secret: Some(source), ..volume(name) }
        };
        let item =
            KeyToPath { key: passphrase.key().to_owned(), path: PASSPHRASE_FILE.to_owned(), ..KeyToPath::default() };
        self.with_volume(secret("borg-access", schedule.access_secret(), None), ACCESS_DIR, true).with_volume(
            secret("borg-passphrase", passphrase.name.clone(), Some(vec![item])),
            PASSPHRASE_DIR,
            true,
        )
    }

    pub fn with_claim(self, claim: &str, path: &str, read_only: bool) -> Self {
        self.with_volume(claim_volume(&volume_name(path), claim, read_only), path, read_only)
    }

    /// Mounts the application's PVC read-only. [`super::placement::attaches_read_only`] gives the last argument.
    pub fn reading(self, claim: &str, attaches_read_only: bool) -> Self {
        self.with_volume(claim_volume(&volume_name(DATA_DIR), claim, attaches_read_only), DATA_DIR, true)
    }

    /// Mounts a clone of the application's PVC read-only. The clone lasts as long as the pod.
    pub fn reading_clone_of(self, claim: &PersistentVolumeClaim) -> Self {
        let size = requested_size(claim).max(capacity(claim)).unwrap_or_default();
        let kind = "PersistentVolumeClaim".to_owned();
        let spec = PersistentVolumeClaimSpec {
            data_source: Some(TypedLocalObjectReference { api_group: None, kind, name: claim.name_str().to_owned() }),
            access_modes: claim.spec.as_ref().and_then(|spec| spec.access_modes.clone()),
            ..new_claim(ObjectMeta::default(), size, storage_class(claim).map(str::to_owned)).spec.unwrap_or_default()
        };
        self.with_volume(ephemeral_volume(&volume_name(DATA_DIR), spec), DATA_DIR, true)
    }

    /// Call this before [`Self::with_dump`], which gives the account's token to the dump container.
    pub fn with_service_account(self, name: Option<&str>) -> Self {
        Self { service_account: name.map(str::to_owned), ..self }
    }

    /// Makes the scheduler choose a node that can reach the PVC. The kubelet does not mount a volume that no container
    /// uses, so the PVC's files stay untouched.
    pub fn near_claim(mut self, claim: &str) -> Self {
        self.volumes.push(claim_volume(&format!("borg-near-{}", self.volumes.len()), claim, true));
        self
    }

    /// Borg inherits the container's environment.
    pub fn with_variable(mut self, name: &str, value: &str) -> Self {
        let variable = EnvVar { name: name.to_owned(), value: Some(value.to_owned()), value_from: None };
        self.container.env.get_or_insert_default().push(variable);
        self
    }

    /// Sets `fsGroup`, so that the user can write to a new volume, which belongs to root. A cluster that assigns the
    /// user also assigns the group.
    pub fn owning_its_volumes(mut self) -> Self {
        self.context.fs_group = if self.user == DefaultUser::Fixed { self.context.run_as_group } else { None };
        self
    }

    fn with_volume(mut self, volume: Volume, path: &str, read_only: bool) -> Self {
        let mount = VolumeMount { read_only: read_only.then_some(true), ..mount(&volume.name, path) };
        self.container.volume_mounts.get_or_insert_default().push(mount);
        self.volumes.push(volume);
        self
    }

    pub fn job(mut self, labels: BTreeMap<String, String>, retries: i32) -> JobSpec {
        let mut privileges = restricted_container();
        if self.context.run_as_user == Some(0) {
            self.context.run_as_non_root = None;
            privileges.capabilities.get_or_insert_default().add = Some(ROOT_CAPABILITIES.map(str::to_owned).into());
            // Without this, a check that runs as root could not read the files of other owners.
            for context in self.check.iter_mut().flat_map(|check| &mut check.security_context) {
                context.capabilities.clone_from(&privileges.capabilities);
            }
        }
        if self.user == DefaultUser::Fixed {
            let options = self.context.se_linux_options.get_or_insert_default();
            if options.level.is_none() {
                options.level = Some(SHARED_LEVEL.to_owned());
                self.context.se_linux_change_policy.get_or_insert_with(|| placement::RELABEL_FILES.to_owned());
            }
        }
        for name in NATIVE_SIDECARS {
            self.settings
                .annotations
                .get_or_insert_default()
                .entry(name.to_owned())
                .or_insert_with(|| "true".to_owned());
        }
        let borg = Container { security_context: Some(privileges), ..self.container };
        let grace = if self.ping.is_some() { GRACE_SECONDS_WITH_PING } else { GRACE_SECONDS };

        let pod_failure_policy = Some(failure_policy(self.check.is_some()));
        // The containers run one after the other, so all but the last are init containers.
        let mut containers: Vec<Container> =
            [self.ping, self.dump, Some(borg), self.check].into_iter().flatten().collect();
        let last = Vec::from_iter(containers.pop());
        let pod = PodSpec {
            restart_policy: Some("Never".to_owned()),
            termination_grace_period_seconds: Some(grace),
            service_account_name: self.service_account,
            security_context: Some(self.context),
            init_containers: (!containers.is_empty()).then_some(containers),
            containers: last,
            volumes: Some(self.volumes),
            ..PodSpec::default()
        };
        JobSpec {
            backoff_limit: Some(retries),
            pod_failure_policy,
            template: template(&self.settings, labels, pod),
            ..JobSpec::default()
        }
    }
}

fn request_variable(request: &JobRequest) -> EnvVar {
    // Kubernetes would expand `$(NAME)` in a path or a pattern.
    let json = json!(request).to_string().replace('$', "\\u0024");
    EnvVar { name: REQUEST_VARIABLE.to_owned(), value: Some(json), value_from: None }
}

fn ephemeral_volume(name: &str, spec: PersistentVolumeClaimSpec) -> Volume {
    let template = PersistentVolumeClaimTemplate { metadata: None, spec };
    Volume { ephemeral: Some(EphemeralVolumeSource { volume_claim_template: Some(template) }), ..volume(name) }
}

fn volume_name(path: &str) -> String {
    format!("borg{}", path.replace('/', "-"))
}

/// An error that a retry cannot fix ends the Job, and so does a failed check. An eviction uses up no retry.
fn failure_policy(has_check: bool) -> PodFailurePolicy {
    let rule = |action: &str| PodFailurePolicyRule { action: action.to_owned(), ..Default::default() };
    let fail_on = |container: &str, operator: &str, code: i32| {
        let (container_name, operator) = (Some(container.to_owned()), operator.to_owned());
        let codes = PodFailurePolicyOnExitCodesRequirement { container_name, operator, values: vec![code] };
        PodFailurePolicyRule { on_exit_codes: Some(codes), ..rule("FailJob") }
    };
    let evicted =
        PodFailurePolicyOnPodConditionsPattern { type_: "DisruptionTarget".to_owned(), status: "True".to_owned() };
    let mut rules = vec![fail_on(CONTAINER, "In", EXIT_PERMANENT_ERROR.into())];
    rules.push(PodFailurePolicyRule { on_pod_conditions: Some(vec![evicted]), ..rule("Ignore") });
    rules.extend(has_check.then(|| fail_on(CHECK_CONTAINER, "NotIn", 0)));
    PodFailurePolicy { rules }
}
