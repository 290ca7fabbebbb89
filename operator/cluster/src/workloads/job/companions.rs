//! The containers that run before, beside and after borg. None of them gets the ssh key or the passphrase.

use borg_contract::{
    job::{
        CACHE_VOLUME, CHECK_CONTAINER, DATA_DIR, DUMP_CONTAINER, DUMP_DIR, JobRequest, PING_CONTAINER, PING_RESULT_DIR,
        PING_URL_DIR, PING_URL_FILE, RESTORE_DIR, TOKEN_DIR,
    },
    values::size::Size,
};
use borg_crds::schedule::{DumpVolume, Ping};
use k8s_openapi::{
    DeepMerge,
    api::core::v1::{
        ConfigMapProjection, Container, DownwardAPIProjection, DownwardAPIVolumeFile, EmptyDirVolumeSource, KeyToPath,
        ObjectFieldSelector, ProjectedVolumeSource, SecretVolumeSource, ServiceAccountTokenProjection, Volume,
        VolumeMount, VolumeProjection,
    },
};

use super::{JobBuilder, ephemeral_volume, request_variable};
use crate::workloads::{
    claims::{new_claim, quantity},
    pods::{empty_volume, mount, restricted_container, volume},
};

pub const DUMP_VOLUME: &str = "borg-dump";
pub const MAX_DUMP_ON_NODE: Size = Size(10 << 30);
const RESTORE_VOLUME: &str = "borg-restore";
const TOKEN_VOLUME: &str = "borg-dump-token";
const PING_URL_VOLUME: &str = "borg-ping-url";
const PING_RESULT_VOLUME: &str = "borg-ping-result";

impl JobBuilder {
    /// The dump runs first, and borg only if the dump has succeeded.
    pub fn with_dump(mut self, dump: &Container, volumes: &[Volume]) -> Self {
        let mut dump = self.users_container(DUMP_CONTAINER, dump);
        let mounts = dump.volume_mounts.get_or_insert_default();
        mounts.push(mount(DUMP_VOLUME, DUMP_DIR));
        if self.service_account.is_some() && mounts.iter().all(|known| known.mount_path != TOKEN_DIR) {
            mounts.push(VolumeMount { read_only: Some(true), ..mount(TOKEN_VOLUME, TOKEN_DIR) });
            self.volumes.push(token_volume());
        }
        self.dump = Some(dump);
        self.volumes.extend_from_slice(volumes);
        let empty_dir = Some(EmptyDirVolumeSource { size_limit: Some(quantity(MAX_DUMP_ON_NODE)), medium: None });
        self.with_volume(Volume { empty_dir, ..volume(DUMP_VOLUME) }, DUMP_DIR, true)
    }

    /// The run itself writes the objects. They are kept in memory, so that no Secret reaches the node's disk.
    pub fn with_objects(self) -> Self {
        let empty_dir = Some(EmptyDirVolumeSource { medium: Some("Memory".to_owned()), size_limit: None });
        self.with_volume(Volume { empty_dir, ..volume(DUMP_VOLUME) }, DUMP_DIR, false).with_volume(
            token_volume(),
            TOKEN_DIR,
            true,
        )
    }

    /// Replaces the dump's directory on the node with a volume that lasts as long as the pod.
    pub fn with_dump_volume(mut self, settings: &DumpVolume) -> Self {
        self.volumes.retain(|known| known.name != DUMP_VOLUME);
        // The new volume needs an fsGroup, but that would also change the files of a PVC that the dump may write to.
        let is_users = |known: &Volume| {
            known.name != CACHE_VOLUME
                && known.persistent_volume_claim.as_ref().is_some_and(|claim| claim.read_only != Some(true))
        };
        let would_change_files = self.volumes.iter().any(is_users);
        self.volumes.push(scratch_volume(DUMP_VOLUME, settings));
        if would_change_files { self } else { self.owning_its_volumes() }
    }

    /// The check runs last, on the files that borg has restored.
    pub fn with_check(mut self, check: &Container, storage: Option<&DumpVolume>) -> Self {
        let volume_mounts = Some(vec![mount(RESTORE_VOLUME, RESTORE_DIR)]);
        self.check = Some(Container { volume_mounts, ..self.users_container(CHECK_CONTAINER, check) });
        match storage {
            Some(storage) => {
                self.with_volume(scratch_volume(RESTORE_VOLUME, storage), DATA_DIR, false).owning_its_volumes()
            }
            None => self.with_volume(empty_volume(RESTORE_VOLUME), DATA_DIR, false),
        }
    }

    /// The pings come from a sidecar, which also sees the runs in which borg is killed or never starts.
    pub fn with_ping(mut self, ping: &Ping, claim: Option<&str>) -> Self {
        let reference = &ping.url_secret_ref;
        let item = KeyToPath { key: reference.key().to_owned(), path: PING_URL_FILE.to_owned(), mode: None };
        // A missing Secret must not keep the backup from running.
        let secret = SecretVolumeSource {
            secret_name: Some(reference.name.clone()),
            items: Some(vec![item]),
            default_mode: Some(0o444),
            optional: Some(true),
        };
        self.volumes.push(Volume { secret: Some(secret), ..volume(PING_URL_VOLUME) });
        self.ping = Some(Container {
            name: PING_CONTAINER.to_owned(),
            env: Some(vec![request_variable(&JobRequest::Ping { claim: claim.map(str::to_owned) })]),
            volume_mounts: Some(vec![mount(PING_URL_VOLUME, PING_URL_DIR), mount(PING_RESULT_VOLUME, PING_RESULT_DIR)]),
            restart_policy: Some("Always".to_owned()),
            security_context: Some(restricted_container()),
            ..self.container.clone()
        });
        self.with_volume(empty_volume(PING_RESULT_VOLUME), PING_RESULT_DIR, false)
    }

    fn users_container(&mut self, name: &str, given: &Container) -> Container {
        let mut context = restricted_container();
        context.read_only_root_filesystem = None;
        context.merge_from(given.security_context.clone().unwrap_or_default());
        // Borg must run as the user that owns the container's files.
        self.context.run_as_user = context.run_as_user.or(self.context.run_as_user);
        Container {
            name: name.to_owned(),
            security_context: Some(context),
            resources: given.resources.clone().or(self.container.resources.clone()),
            termination_message_policy: Some("FallbackToLogsOnError".to_owned()),
            // A restart policy would make it a sidecar, whose exit code does not count.
            restart_policy: None,
            ..given.clone()
        }
    }
}

fn scratch_volume(name: &str, settings: &DumpVolume) -> Volume {
    let size = Size::from_quantity(&settings.storage).unwrap_or_default();
    let claim = new_claim(Default::default(), size, settings.storage_class_name.clone());
    ephemeral_volume(name, claim.spec.unwrap_or_default())
}

/// The same files that Kubernetes would mount into every container of the pod.
fn token_volume() -> Volume {
    let token = ServiceAccountTokenProjection { path: "token".to_owned(), ..Default::default() };
    let authority = ConfigMapProjection { name: "kube-root-ca.crt".to_owned(), ..Default::default() };
    let field_ref = Some(ObjectFieldSelector { field_path: "metadata.namespace".to_owned(), api_version: None });
    let namespace = DownwardAPIVolumeFile { path: "namespace".to_owned(), field_ref, ..Default::default() };
    let sources = vec![
        VolumeProjection { service_account_token: Some(token), ..Default::default() },
        VolumeProjection { config_map: Some(authority), ..Default::default() },
        VolumeProjection {
            downward_api: Some(DownwardAPIProjection { items: Some(vec![namespace]) }),
            ..Default::default()
        },
    ];
    Volume {
        projected: Some(ProjectedVolumeSource { sources: Some(sources), default_mode: None }),
        ..volume(TOKEN_VOLUME)
    }
}
