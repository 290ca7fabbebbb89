//! The Jobs that run `borg-server job`, for the operator's backups and the plugin's restores.

use std::collections::BTreeMap;

use k8s_openapi::{
    DeepMerge,
    api::{
        batch::v1::{Job, JobSpec, PodFailurePolicy, PodFailurePolicyOnExitCodesRequirement, PodFailurePolicyRule},
        core::v1::{
            Container, EnvVar, KeyToPath, PodSecurityContext, PodSpec, SecretVolumeSource, Volume, VolumeMount,
        },
    },
};
use serde_json::json;

use super::pods::{DefaultUser, claim_volume, empty_volume, mount, restricted_container, restricted_pod, volume};
use crate::{
    api::{
        repository::PodSettings,
        schedule::{Phase, SecretKey},
    },
    contract::{
        job::{
            ACCESS_DIR, CONTAINER, DUMP_CONTAINER, DUMP_DIR, EXIT_PERMANENT_ERROR, JobRequest, PASSPHRASE_DIR,
            PASSPHRASE_FILE, REQUEST_VARIABLE,
        },
        server::SCRATCH_DIR,
    },
    names::ScheduleId,
};

/// The capabilities that root needs to read every file and to restore owners and modes. Pod Security `baseline` allows
/// them.
const ROOT_CAPABILITIES: [&str; 6] = ["CHOWN", "DAC_OVERRIDE", "FOWNER", "FSETID", "MKNOD", "SETFCAP"];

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
        context.fs_group_change_policy = None;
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
        self.with_volume(claim_volume(&format!("borg{}", path.replace('/', "-")), claim, read_only), path, read_only)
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
        dump.volume_mounts.get_or_insert_default().push(mount("borg-dump", DUMP_DIR));
        self.dump = Some(dump);
        self.volumes.extend_from_slice(volumes);
        self.with_volume(empty_volume("borg-dump"), DUMP_DIR, true)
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
        let permanent = PodFailurePolicyOnExitCodesRequirement {
            container_name: Some(CONTAINER.to_owned()),
            operator: "In".to_owned(),
            values: vec![EXIT_PERMANENT_ERROR.into()],
        };
        let rule = PodFailurePolicyRule {
            action: "FailJob".to_owned(),
            on_exit_codes: Some(permanent),
            on_pod_conditions: None,
        };
        JobSpec {
            backoff_limit: Some(retries),
            pod_failure_policy: Some(PodFailurePolicy { rules: vec![rule] }),
            template: self.settings.template(labels, pod),
            ..JobSpec::default()
        }
    }
}

impl Phase {
    pub fn of(job: &Job) -> Self {
        let mut conditions = job.status.iter().flat_map(|status| status.conditions.iter().flatten());
        let ended = conditions.find(|found| found.status == "True" && ["Complete", "Failed"].contains(&&*found.type_));
        ended.map_or(Self::Running, |ended| if ended.type_ == "Complete" { Self::Completed } else { Self::Failed })
    }
}
