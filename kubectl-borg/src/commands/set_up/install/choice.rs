//! Chooses the settings of an installation. Flags override the settings that are already installed.

use anyhow::{Result, bail};
use clap::{ArgAction, Args};
use k8s_openapi::api::apps::v1::Deployment;

use crate::{
    cluster::{
        OPERATOR,
        installation::{SERVER, Settings, VERSION, image_in, manifest_version},
    },
    terminal::{UsageError, prompt},
};

#[derive(Args)]
pub struct Choice {
    /// The registry that has the images borg-operator and borg-server, tagged with this plugin's version
    #[arg(long, value_parser = registry)]
    registry: Option<String>,
    /// The full name of the operator image
    #[arg(long, value_name = "IMAGE", value_parser = image)]
    operator_image: Option<String>,
    /// The full name of the server image
    #[arg(long, value_name = "IMAGE", value_parser = image)]
    server_image: Option<String>,
    /// An image pull Secret in the operator's namespace; can be repeated
    #[arg(long, value_name = "SECRET")]
    image_pull_secret: Vec<String>,
    /// Keep a repository's PersistentVolume if its PVC is deleted; needs permissions on PersistentVolumes [default:
    /// true]
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, action = ArgAction::Set)]
    #[arg(default_missing_value = "true", hide_possible_values = true)]
    volume_protection: Option<bool>,
    /// Keep a copy of each generated passphrase in the operator's namespace [default: true]
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, action = ArgAction::Set)]
    #[arg(default_missing_value = "true", hide_possible_values = true)]
    passphrase_copies: Option<bool>,
}

impl Choice {
    /// Prompts for the registry if neither the flags nor an existing installation name the images.
    pub fn settle(&self, namespace: &str, installed: Option<&Deployment>) -> Result<Settings> {
        let present = installed.and_then(Settings::of);
        let version = installed.and_then(manifest_version);
        let kept = present.as_ref().map(|present| present.next_images(version.as_ref())).unwrap_or_default();
        let [operator_image, server_image] = match (self.images(self.registry.as_deref(), kept.clone()), &present) {
            (Some(images), _) => images,
            (None, Some(_)) => bail!(UsageError(format!(
                "the installed images are not tagged with their version, so the plugin cannot work out the image \
                 names for {VERSION}. Pass --registry, or --operator-image and --server-image."
            ))),
            (None, None) => {
                let asked = prompt::ask(
                    "Registry with the borg-operator and borg-server images",
                    "--registry REGISTRY",
                    registry,
                )?;
                self.images(Some(&asked), kept).unwrap_or_default()
            }
        };
        let mut pull_secrets = match &present {
            Some(present) if self.image_pull_secret.is_empty() => present.pull_secrets.clone(),
            _ => self.image_pull_secret.clone(),
        };
        pull_secrets.retain(|name| !name.is_empty());
        let passphrase_copies = self.passphrase_copies.or(present.as_ref().map(|present| present.passphrase_copies));
        let volume_protection = self.volume_protection.or(present.map(|present| present.volume_protection));
        Ok(Settings {
            namespace: namespace.to_owned(),
            volume_protection: volume_protection.unwrap_or(true),
            passphrase_copies: passphrase_copies.unwrap_or(true),
            operator_image,
            server_image,
            pull_secrets,
        })
    }

    fn images(&self, registry: Option<&str>, [operator, server]: [Option<String>; 2]) -> Option<[String; 2]> {
        let pick = |named: &Option<String>, name: &str, kept: Option<String>| {
            named.clone().or(registry.map(|registry| image_in(registry, name))).or(kept)
        };
        Some([pick(&self.operator_image, OPERATOR, operator)?, pick(&self.server_image, SERVER, server)?])
    }
}

fn registry(text: &str) -> Result<String> {
    let text = image(text)?.trim_end_matches('/').to_owned();
    let (host, path) = text.split_once('/').unwrap_or((&text, ""));
    let has_bad_port = host.split_once(':').is_some_and(|(_, port)| port.parse::<u16>().is_err());
    if has_bad_port || host.contains('@') || path.contains([':', '@']) {
        bail!(
            "this is an image name, not a registry. Give only the registry, or use --operator-image and \
            --server-image"
        );
    }
    Ok(text)
}

fn image(text: &str) -> Result<String> {
    let text = text.trim();
    if let Some((_, rest)) = text.split_once("://") {
        bail!("an image name must not start with a URL scheme. Write {}", rest.escape_debug());
    }
    let is_plain = text.starts_with(|c: char| c.is_ascii_alphanumeric())
        && text.chars().all(|c| c.is_ascii_alphanumeric() || "-._:/@".contains(c));
    let path = text.split_once('/').map_or("", |(_, path)| path).split([':', '@']).next().unwrap_or_default();
    if !is_plain || text.contains("//") || path.contains(|c: char| c.is_ascii_uppercase()) {
        bail!("write the name in lower case and without spaces, as in registry.example/team");
    }
    Ok(text.to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn registries_are_read_as_people_paste_them_or_refused() {
        let read = [" host:5000/team/\r", "me", "Host.example"].map(|text| registry(text).unwrap());
        assert_eq!(read, ["host:5000/team", "me", "Host.example"]);
        for text in ["", "/", "https://host", "host/Team", "a b", "host/op:1", "op:latest", "a//b", "$(HOME)"] {
            assert!(registry(text).is_err(), "{text}");
        }
    }
}
