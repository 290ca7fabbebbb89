//! Building blocks for the server's pod and the pods of runs.

use std::collections::BTreeMap;

use borg_contract::job::description::User;
use borg_crds::{names::MetadataExt, repository::PodSettings};
use k8s_openapi::api::core::v1::{
    Capabilities, EmptyDirVolumeSource, Namespace, PersistentVolumeClaimVolumeSource, PodSecurityContext, PodSpec,
    PodTemplateSpec, SeccompProfile, SecurityContext, Volume, VolumeMount,
};
use kube::core::ObjectMeta;

const USER_ID: i64 = 1000;
const OPENSHIFT_UID_RANGE: &str = "openshift.io/sa.scc.uid-range";

/// Who a pod runs as unless its settings say otherwise.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum DefaultUser {
    #[default]
    Fixed,
    /// The cluster gives each namespace its own users, and refuses a pod that names another.
    Assigned,
}

impl DefaultUser {
    pub fn of(namespace: Option<&Namespace>) -> Self {
        namespace
            .and_then(|namespace| namespace.annotation(OPENSHIFT_UID_RANGE))
            .map_or(Self::Fixed, |_| Self::Assigned)
    }

    /// The id of both the user and the group.
    pub fn id(self) -> Option<i64> {
        (self == Self::Fixed).then_some(USER_ID)
    }
}

/// A template of `spec` with the user's placement, labels and annotations, and without a service account token.
pub fn template(settings: &PodSettings, own_labels: BTreeMap<String, String>, spec: PodSpec) -> PodTemplateSpec {
    let mut labels = settings.labels.clone().unwrap_or_default();
    labels.extend(own_labels);
    let spec = PodSpec {
        automount_service_account_token: Some(false),
        enable_service_links: Some(false),
        node_selector: settings.node_selector.clone(),
        tolerations: settings.tolerations.clone(),
        affinity: settings.affinity.clone(),
        image_pull_secrets: settings.image_pull_secrets.clone(),
        priority_class_name: settings.priority_class_name.clone(),
        ..spec
    };
    let metadata = ObjectMeta { labels: Some(labels), annotations: settings.annotations.clone(), ..Default::default() };
    PodTemplateSpec { metadata: Some(metadata), spec: Some(spec) }
}

/// Makes the pod run as the user that made an archive. Where the cluster assigns uids, that uid may belong to
/// another namespace, so nothing changes.
pub fn run_as_reader(settings: &mut PodSettings, reader: Option<&User>, default: DefaultUser) {
    if let Some(User { uid, gid, groups }) = reader
        && default == DefaultUser::Fixed
    {
        let context = settings.security_context.get_or_insert_default();
        (context.run_as_user, context.run_as_group) = (Some(*uid), Some(*gid));
        context.supplemental_groups = Some(groups.clone());
    }
}

/// The pod settings that Pod Security `restricted` requires.
pub fn restricted_pod(user: DefaultUser) -> PodSecurityContext {
    PodSecurityContext {
        run_as_non_root: Some(true),
        run_as_user: user.id(),
        run_as_group: user.id(),
        seccomp_profile: Some(SeccompProfile { type_: "RuntimeDefault".to_owned(), localhost_profile: None }),
        ..PodSecurityContext::default()
    }
}

/// The container settings that Pod Security `restricted` requires, plus a read-only root file system.
pub fn restricted_container() -> SecurityContext {
    SecurityContext {
        allow_privilege_escalation: Some(false),
        read_only_root_filesystem: Some(true),
        capabilities: Some(Capabilities { drop: Some(vec!["ALL".to_owned()]), add: None }),
        ..SecurityContext::default()
    }
}

pub fn mount(name: &str, path: &str) -> VolumeMount {
    VolumeMount { name: name.to_owned(), mount_path: path.to_owned(), ..VolumeMount::default() }
}

pub fn volume(name: &str) -> Volume {
    Volume { name: name.to_owned(), ..Volume::default() }
}

pub fn empty_volume(name: &str) -> Volume {
    Volume { empty_dir: Some(EmptyDirVolumeSource::default()), ..volume(name) }
}

pub fn claim_volume(name: &str, claim: &str, read_only: bool) -> Volume {
    let claim =
        PersistentVolumeClaimVolumeSource { claim_name: claim.to_owned(), read_only: read_only.then_some(true) };
    Volume { persistent_volume_claim: Some(claim), ..volume(name) }
}
