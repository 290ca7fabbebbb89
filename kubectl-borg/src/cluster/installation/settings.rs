//! The settings of an installation. They are stored only in the operator's Deployment.

use borg_crds::names::MetadataExt;
use k8s_openapi::api::{
    apps::v1::Deployment,
    core::v1::{LocalObjectReference, PodSpec},
};
use semver::Version;

use super::VERSION;

const SERVER_IMAGE: &str = "BORG_SERVER_IMAGE";
const VOLUME_PROTECTION: &str = "BORG_VOLUME_PROTECTION";
const PASSPHRASE_COPIES: &str = "BORG_PASSPHRASE_COPIES";

#[derive(Clone, Debug, PartialEq)]
pub struct Settings {
    pub namespace: String,
    pub operator_image: String,
    pub server_image: String,
    pub pull_secrets: Vec<String>,
    pub volume_protection: bool,
    pub passphrase_copies: bool,
}

impl Settings {
    pub fn of(operator: &Deployment) -> Option<Self> {
        let pod = operator.spec.as_ref()?.template.spec.as_ref()?;
        let variable = |name: &str| {
            let mut variables = pod.containers.iter().flat_map(|container| container.env.iter().flatten());
            variables.find(|variable| variable.name == name)?.value.clone()
        };
        let container = pod.containers.iter().find(|container| container.name == "operator")?;
        Some(Self {
            namespace: operator.metadata.namespace.clone()?,
            operator_image: container.image.clone()?,
            server_image: variable(SERVER_IMAGE)?,
            pull_secrets: pod.image_pull_secrets.iter().flatten().map(|secret| secret.name.clone()).collect(),
            volume_protection: variable(VOLUME_PROTECTION).as_deref() != Some("false"),
            passphrase_copies: variable(PASSPHRASE_COPIES).as_deref() != Some("false"),
        })
    }

    pub(super) fn apply_to(&self, pod: &mut PodSpec) {
        let secrets: Vec<_> =
            self.pull_secrets.iter().map(|name| LocalObjectReference { name: name.clone() }).collect();
        pod.image_pull_secrets = Some(secrets).filter(|secrets| !secrets.is_empty());
        for check in pod.init_containers.iter_mut().flatten() {
            check.image = Some(self.server_image.clone());
        }
        for container in &mut pod.containers {
            container.image = Some(self.operator_image.clone());
            for variable in container.env.iter_mut().flatten() {
                match variable.name.as_str() {
                    SERVER_IMAGE => variable.value = Some(self.server_image.clone()),
                    VOLUME_PROTECTION => variable.value = Some(self.volume_protection.to_string()),
                    PASSPHRASE_COPIES => variable.value = Some(self.passphrase_copies.to_string()),
                    _ => {}
                }
            }
        }
    }

    /// The images for an upgrade from `installed`. `None` for an image with a custom tag, whose successor is unknown.
    pub fn next_images(&self, installed: Option<&Version>) -> [Option<String>; 2] {
        let is_current = installed.is_some_and(|installed| installed.to_string() == VERSION);
        [&self.operator_image, &self.server_image].map(|image| match split_version(image) {
            _ if is_current => Some(image.clone()),
            Some((name, prefix, tagged)) if Some(&tagged) == installed => Some(format!("{name}:{prefix}{VERSION}")),
            _ => None,
        })
    }

    pub fn server_version(&self) -> Option<Version> {
        split_version(&self.server_image).map(|(.., version)| version)
    }
}

pub fn image_in(registry: &str, name: &str) -> String {
    format!("{registry}/{name}:{VERSION}")
}

/// Prefers the image's tag to the version label, because `kubectl set image` does not update the label.
pub fn version_of(operator: &Deployment) -> Option<Version> {
    let tagged = Settings::of(operator).and_then(|settings| Some(split_version(&settings.operator_image)?.2));
    tagged.or_else(|| manifest_version(operator))
}

/// The version of the manifests that the Deployment came from, which is also the version of the CRDs.
pub fn manifest_version(operator: &Deployment) -> Option<Version> {
    operator.label("app.kubernetes.io/version")?.parse().ok()
}

/// An image's name, the `v` of its tag if it has one, and the version.
fn split_version(image: &str) -> Option<(&str, &str, Version)> {
    let (name, tag) = image.rsplit_once(':')?;
    let (prefix, version) = tag.split_at(usize::from(tag.starts_with('v')));
    // A tag with a suffix such as -arm64 is a custom tag, not one of our versions.
    let version = version.parse::<Version>().ok().filter(|found| found.pre.is_empty() || version == VERSION)?;
    Some((name, prefix, version))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn next(image: &str, installed: &str) -> Option<String> {
        let settings = Settings {
            namespace: String::new(),
            operator_image: image.to_owned(),
            server_image: String::new(),
            pull_secrets: Vec::new(),
            volume_protection: true,
            passphrase_copies: true,
        };
        settings.next_images(installed.parse().ok().as_ref())[0].clone()
    }

    #[test]
    fn an_upgrade_moves_a_version_tag_and_guesses_no_other() {
        assert_eq!(next("host:5000/op:0.0.1", "0.0.1"), Some(format!("host:5000/op:{VERSION}")));
        assert_eq!(next("host/op:v0.0.1", "0.0.1"), Some(format!("host/op:v{VERSION}")));
        for image in
            ["host:5000/op", "host/op:latest", "host/op:1.4.1", "host/op:0.0.1-arm64", "host/op:0.0.1@sha256:00"]
        {
            assert_eq!((next(image, "0.0.1"), next(image, VERSION)), (None, Some(image.to_owned())));
        }
    }
}
