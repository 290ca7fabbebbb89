//! The Jobs that run `borg-server job`, for the operator's backups and the plugin's restores.

use std::collections::BTreeMap;

use k8s_openapi::{
    DeepMerge,
    api::{
        batch::v1::{
            Job, JobSpec, PodFailurePolicy, PodFailurePolicyOnExitCodesRequirement,
            PodFailurePolicyOnPodConditionsPattern, PodFailurePolicyRule,
        },
        core::v1::{
            Container, EnvVar, EphemeralVolumeSource, KeyToPath, PersistentVolumeClaimTemplate, PodSecurityContext,
            PodSpec, SecretVolumeSource, Volume, VolumeMount,
        },
    },
};
use serde_json::json;

use super::{
    claims::new_claim,
    pods::{DefaultUser, claim_volume, empty_volume, mount, restricted_container, restricted_pod, volume},
};
use crate::{
    api::{
        repository::PodSettings,
        schedule::{DumpVolume, Phase, SecretKey},
    },
    contract::{
        job::{
            ACCESS_DIR, CACHE_VOLUME, CONTAINER, DATA_DIR, DUMP_CONTAINER, DUMP_DIR, EXIT_PERMANENT_ERROR, JobRequest,
            PASSPHRASE_DIR, PASSPHRASE_FILE, REQUEST_VARIABLE,
        },
        server::SCRATCH_DIR,
    },
    names::ScheduleId,
    values::size::Size,
};

/// The capabilities that root needs to read every file and to restore owners and modes. Pod Security `baseline` allows
/// them.
const ROOT_CAPABILITIES: [&str; 6] = ["CHOWN", "DAC_OVERRIDE", "FOWNER", "FSETID", "MKNOD", "SETFCAP"];

const DUMP_VOLUME: &str = "borg-dump";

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
        // Kubernetes would expand `$(NAME)` in a path or a pattern.
        let request = json!(request).to_string().replace('$', "\\u0024");
        let container = Container {
            name: CONTAINER.to_owned(),
            image: Some(image.to_owned()),
            command: Some(vec!["borg-server".to_owned(), "job".to_owned()]),
            env: Some(vec![EnvVar { name: REQUEST_VARIABLE.to_owned(), value: Some(request), value_from: None }]),
            resources: Some(settings.resources_or_default()),
            ..Container::default()
        };
        let builder = Self { user, settings, context, container, dump: None, volumes: Vec::new() };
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
        self.context.fs_group = self.context.run_as_group.filter(|_| self.user == DefaultUser::Fixed);
        self
    }

    /// The dump runs first, as an init container, and gets neither the ssh key nor the passphrase.
    pub fn with_dump(mut self, dump: &Container, volumes: &[Volume]) -> Self {
        let mut context = restricted_container();
        context.read_only_root_filesystem = None;
        context.merge_from(dump.security_context.clone().unwrap_or_default());
        // Borg must run as the user that owns the dump's files.
        self.context.run_as_user = context.run_as_user.or(self.context.run_as_user);
        let mut dump = Container {
            name: DUMP_CONTAINER.to_owned(),
            security_context: Some(context),
            resources: dump.resources.clone().or(self.container.resources.clone()),
            termination_message_policy: Some("FallbackToLogsOnError".to_owned()),
            // A restart policy would make the dump a sidecar, which does not have to succeed before borg starts.
            restart_policy: None,
            ..dump.clone()
        };
        dump.volume_mounts.get_or_insert_default().push(mount(DUMP_VOLUME, DUMP_DIR));
        self.dump = Some(dump);
        self.volumes.extend_from_slice(volumes);
        self.with_volume(empty_volume(DUMP_VOLUME), DUMP_DIR, true)
    }

    /// Replaces the dump's directory on the node with a volume that lasts as long as the pod.
    pub fn with_dump_volume(mut self, settings: &DumpVolume) -> Self {
        let size = Size::from_quantity(&settings.storage).unwrap_or_default();
        let spec = new_claim(Default::default(), size, settings.storage_class_name.clone()).spec.unwrap_or_default();
        let template = PersistentVolumeClaimTemplate { metadata: None, spec };
        let ephemeral = Some(EphemeralVolumeSource { volume_claim_template: Some(template) });
        self.volumes.retain(|known| known.name != DUMP_VOLUME);
        // The new volume needs an fsGroup, but that would also change the files of a PVC that the dump may write to.
        let is_users = |known: &Volume| {
            known.name != CACHE_VOLUME
                && known.persistent_volume_claim.as_ref().is_some_and(|claim| claim.read_only != Some(true))
        };
        let would_change_files = self.volumes.iter().any(is_users);
        self.volumes.push(Volume { ephemeral, ..volume(DUMP_VOLUME) });
        if would_change_files { self } else { self.owning_its_volumes() }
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
        }
        if self.user == DefaultUser::Fixed {
            let options = self.context.se_linux_options.get_or_insert_default();
            options.level.get_or_insert_with(|| SHARED_LEVEL.to_owned());
        }
        for name in NATIVE_SIDECARS {
            self.settings
                .annotations
                .get_or_insert_default()
                .entry(name.to_owned())
                .or_insert_with(|| "true".to_owned());
        }
        let pod = PodSpec {
            restart_policy: Some("Never".to_owned()),
            // Killing borg loses no data, and as process 1 it would ignore a gentler signal.
            termination_grace_period_seconds: Some(2),
            security_context: Some(self.context),
            init_containers: self.dump.map(|dump| vec![dump]),
            containers: vec![Container { security_context: Some(privileges), ..self.container }],
            volumes: Some(self.volumes),
            ..PodSpec::default()
        };
        JobSpec {
            backoff_limit: Some(retries),
            pod_failure_policy: Some(failure_policy()),
            template: self.settings.template(labels, pod),
            ..JobSpec::default()
        }
    }
}

fn volume_name(path: &str) -> String {
    format!("borg{}", path.replace('/', "-"))
}

/// An error that a retry cannot fix ends the Job. An eviction is no fault of the Job, and so uses up no retry.
fn failure_policy() -> PodFailurePolicy {
    let rule = |action: &str| PodFailurePolicyRule { action: action.to_owned(), ..Default::default() };
    let permanent = PodFailurePolicyOnExitCodesRequirement {
        container_name: Some(CONTAINER.to_owned()),
        operator: "In".to_owned(),
        values: vec![EXIT_PERMANENT_ERROR.into()],
    };
    let evicted =
        PodFailurePolicyOnPodConditionsPattern { type_: "DisruptionTarget".to_owned(), status: "True".to_owned() };
    let rules = vec![
        PodFailurePolicyRule { on_exit_codes: Some(permanent), ..rule("FailJob") },
        PodFailurePolicyRule { on_pod_conditions: Some(vec![evicted]), ..rule("Ignore") },
    ];
    PodFailurePolicy { rules }
}

impl Phase {
    pub fn of(job: &Job) -> Self {
        let mut conditions = job.status.iter().flat_map(|status| status.conditions.iter().flatten());
        let ended = conditions.find(|found| found.status == "True" && ["Complete", "Failed"].contains(&&*found.type_));
        ended.map_or(Self::Running, |ended| if ended.type_ == "Complete" { Self::Completed } else { Self::Failed })
    }
}
