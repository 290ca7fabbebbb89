//! What `spec.offsite` adds to the server: the copier's container, and its settings in the Secret.

use borg_cluster::{
    plan::{Action, Step},
    workloads::pods::{empty_volume, mount, restricted_container, volume},
};
use borg_contract::{
    names::{DATA_DIR, RESTORE_FROM, RepositoryId},
    offsite::{
        AUTHORITY_DIR, AUTHORITY_FILE, COPIER_CONTAINER, CREDENTIALS_DIR, LINK_DIR, OffsiteSettings, OffsiteSpec,
    },
    server::CONTAINER,
};
use borg_crds::{
    names::{MetadataExt, OFFSITE_RELEASE, OFFSITE_SYNC},
    repository::{RepositorySpec, StoredRepository},
};
use k8s_openapi::api::core::v1::{Container, KeyToPath, PodTemplateSpec, SecretVolumeSource, Volume, VolumeMount};

use crate::repository::observe::Observed;

/// A container that exits makes its pod unready, so a shell starts the copier again instead of Kubernetes.
const KEEP_RUNNING: &str = r#"trap 'exit 0' TERM; while :; do "$@" & wait $!; sleep 1; done"#;

/// The settings that the pod gets a copier for. It gets none with an outdated image or a missing ServiceAccount.
pub fn copied<'a>(observed: &Observed, spec: &'a RepositorySpec) -> Option<&'a OffsiteSpec> {
    if !is_image_outdated(observed, spec) && observed.missing_account.is_none() { spec.offsite.as_ref() } else { None }
}

pub fn is_image_outdated(observed: &Observed, spec: &RepositorySpec) -> bool {
    let status = observed.objects.resource.as_ref().and_then(StoredRepository::status);
    status.and_then(|status| status.outdated_image.as_deref()) == Some(spec.image_or(&observed.default_image))
}

/// An outdated server would let a client initialise a volume that is meant to be restored, so it gets no keys.
pub fn withholds_keys(observed: &Observed, spec: &RepositorySpec) -> bool {
    let is_empty = observed.objects.resource.as_ref().and_then(|resource| resource.status()?.is_empty());
    spec.offsite.as_ref().is_some_and(OffsiteSpec::restores)
        && is_image_outdated(observed, spec)
        && is_empty != Some(false)
}

pub fn settings(resource: &StoredRepository, spec: &OffsiteSpec) -> OffsiteSettings {
    let annotation = |name| resource.annotation(name).map(str::to_owned);
    OffsiteSettings {
        version: 1,
        spec: spec.clone(),
        sync: annotation(OFFSITE_SYNC).unwrap_or_default(),
        release: annotation(OFFSITE_RELEASE).unwrap_or_default(),
        restore_from: annotation(RESTORE_FROM),
    }
}

/// The choice of a checkpoint is used once. If it stayed, a later volume would be restored from it too.
pub fn forget_choice(observed: &Observed) -> Option<Step> {
    observed.server.as_ref().filter(|server| server.initialized && !server.awaits_restore())?;
    let resource = observed.objects.live_resource().filter(|resource| resource.annotation(RESTORE_FROM).is_some())?;
    Action::UpdateRecord.edit(resource, |resource| resource.remove_annotation(RESTORE_FROM))
}

pub fn add_copier(template: &mut PodTemplateSpec, id: &RepositoryId, offsite: &OffsiteSpec) -> Option<()> {
    let annotations = template.metadata.get_or_insert_default().annotations.get_or_insert_default();
    annotations.entry("kubectl.kubernetes.io/default-container".to_owned()).or_insert_with(|| CONTAINER.to_owned());
    if offsite.service_account_name.is_some() {
        // This keeps the role's token out of the container that clients connect to.
        annotations.insert("eks.amazonaws.com/skip-containers".to_owned(), CONTAINER.to_owned());
    }
    let pod = template.spec.as_mut()?;
    pod.service_account_name.clone_from(&offsite.service_account_name);

    let credentials =
        offsite.credentials_secret_ref.as_ref().map(|secret| ("credentials", CREDENTIALS_DIR, &secret.name, None));
    let authority = offsite.ca_secret_ref.as_ref().map(|secret| {
        let item = KeyToPath { key: secret.key().to_owned(), path: AUTHORITY_FILE.to_owned(), mode: None };
        ("authority", AUTHORITY_DIR, &secret.name, Some(vec![item]))
    });
    let mut mounts = vec![VolumeMount { read_only: Some(true), ..mount("data", DATA_DIR) }, mount("link", LINK_DIR)];
    let volumes = pod.volumes.get_or_insert_default();
    volumes.push(empty_volume("link"));
    for (name, path, secret, items) in credentials.into_iter().chain(authority) {
        // The pod must start without the Secret too.
        let source =
            SecretVolumeSource { secret_name: Some(secret.clone()), items, optional: Some(true), ..Default::default() };
        volumes.push(Volume { secret: Some(source), ..volume(name) });
        mounts.push(mount(name, path));
    }

    let server = pod.containers.first_mut()?;
    server.volume_mounts.get_or_insert_default().push(mount("link", LINK_DIR));
    let (path, access) = (id.path(), offsite.access());
    let command = ["sh", "-c", KEEP_RUNNING, "sh", "borg-server", "copier", "--repository", &path, "--access", &access];
    let copier = Container {
        name: COPIER_CONTAINER.to_owned(),
        image: server.image.clone(),
        command: Some(command.map(str::to_owned).into()),
        volume_mounts: Some(mounts),
        resources: server.resources.clone(),
        security_context: Some(restricted_container()),
        ..Container::default()
    };
    pod.containers.push(copier);
    Some(())
}
