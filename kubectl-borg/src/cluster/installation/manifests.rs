//! The manifests of `crds/` and `deploy/`, built into the program.

use std::{collections::BTreeMap, fmt};

use anyhow::{Context, Result};
use borg_crds::names::MetadataExt;
use k8s_openapi::api::core::v1::PodSpec;
use kube::{
    Api, Client,
    api::{ApiResource, DynamicObject, GroupVersionKind},
};
use serde::Serialize;
use serde_json::json;

use super::Settings;
use crate::cluster::USUAL_NAMESPACE;

const DEFINITIONS: &str = include_str!("../../../../crds/crds.yaml");
const OPERATOR: &str = include_str!("../../../../deploy/operator-deployment.yaml");
const MONITORING: &str = include_str!("../../../../deploy/monitoring.yaml");

/// In the order in which they are applied.
pub struct Manifests(pub Vec<Manifest>);

#[derive(Debug, Serialize)]
#[serde(transparent)]
pub struct Manifest {
    object: DynamicObject,
    #[serde(skip)]
    resource: ApiResource,
}

impl Manifests {
    /// Every object that an installation in `namespace` can have.
    pub fn all(namespace: &str) -> Result<Self> {
        let text = [DEFINITIONS, OPERATOR, MONITORING].join("---\n");
        let text = text.replace(&format!("namespace: {USUAL_NAMESPACE}"), &format!("namespace: {}", json!(namespace)));
        let text = text.replace(&format!("-n {USUAL_NAMESPACE}"), &format!("-n {namespace}"));
        let mut all = text.split("\n---\n").map(Manifest::parse).collect::<Result<Vec<_>>>()?;
        // Any other namespace belongs to the user, and must not get our Pod Security labels.
        all.retain(|manifest| manifest.kind() != "Namespace" || namespace == USUAL_NAMESPACE);
        Ok(Self(all))
    }

    pub fn label_monitoring(&mut self, labels: &BTreeMap<String, String>) {
        for manifest in self.0.iter_mut().filter(|manifest| manifest.is_monitoring()) {
            manifest.object.metadata.labels.get_or_insert_default().extend(labels.clone());
        }
    }

    /// Returns the manifests to apply, and the manifests that the settings turn off.
    pub fn render(settings: &Settings, monitoring: bool) -> Result<(Self, Self)> {
        let Self(mut all) = Self::all(&settings.namespace)?;
        for pod in all.iter_mut().filter_map(|manifest| manifest.object.data.pointer_mut("/spec/template/spec")) {
            let mut spec: PodSpec = serde_json::from_value(pod.take())?;
            settings.apply_to(&mut spec);
            *pod = json!(spec);
        }
        let (wanted, unwanted) = all.into_iter().partition(|manifest| {
            (monitoring || !manifest.is_monitoring()) && (settings.volume_protection || !manifest.is_for_volumes())
        });
        Ok((Self(wanted), Self(unwanted)))
    }
}

impl Manifest {
    fn parse(text: &str) -> Result<Self> {
        let object: DynamicObject = serde_saphyr::from_str(text)?;
        let kind = GroupVersionKind::try_from(object.types.as_ref().context("a manifest has no kind")?)?;
        Ok(Self { object, resource: ApiResource::from_gvk(&kind) })
    }

    pub fn api(&self, client: &Client) -> Api<DynamicObject> {
        match &self.object.metadata.namespace {
            Some(namespace) => Api::namespaced_with(client.clone(), namespace, &self.resource),
            None => Api::all_with(client.clone(), &self.resource),
        }
    }

    pub fn name(&self) -> &str {
        self.object.name_str()
    }

    pub fn kind(&self) -> &str {
        &self.resource.kind
    }

    pub fn is_definition(&self) -> bool {
        self.kind() == "CustomResourceDefinition"
    }

    pub fn is_monitoring(&self) -> bool {
        self.resource.group == "monitoring.coreos.com"
    }

    /// Whether `uninstall` keeps this object. The namespace is kept because it could contain repositories.
    pub fn outlives_the_operator(&self) -> bool {
        self.kind() == "Namespace" || self.object.annotation("helm.sh/resource-policy") == Some("keep")
    }

    pub fn is_optional(&self) -> bool {
        self.kind() == "RoleBinding" && self.name() == "borg-operator-presence"
    }

    fn is_for_volumes(&self) -> bool {
        self.name() == "borg-operator-volumes"
    }
}

/// As `kubectl get -o name` prints it.
impl fmt::Display for Manifest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let kind = format!("{}.{}", self.kind().to_lowercase(), self.resource.group);
        write!(f, "{}/{}", kind.trim_end_matches('.'), self.name())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cluster::installation::{VERSION, version_of};

    #[test]
    fn a_deployment_tells_the_settings_that_it_was_made_from() {
        let settings = Settings {
            namespace: "123".to_owned(),
            operator_image: "host/operator:latest".to_owned(),
            server_image: "host/server:2".to_owned(),
            pull_secrets: vec!["login".to_owned()],
            volume_protection: false,
            passphrase_copies: false,
        };
        let (Manifests(wanted), Manifests(unwanted)) = Manifests::render(&settings, true).unwrap();
        let operator = wanted.iter().find(|manifest| manifest.kind() == "Deployment").unwrap();
        let operator = serde_json::from_value(json!(operator)).unwrap();
        assert_eq!(Settings::of(&operator), Some(settings));
        assert_eq!(version_of(&operator).unwrap().to_string(), VERSION);
        assert!(["borg-system", "registry.example"].iter().all(|left| !json!(wanted).to_string().contains(left)));
        assert_eq!(unwanted.iter().map(Manifest::kind).collect::<Vec<_>>(), ["ClusterRole", "ClusterRoleBinding"]);
    }
}
