//! The CustomResourceDefinition: the derived schema, plus the rules and columns that attributes say badly.

use kube::CustomResourceExt;
use serde_json::{Value, json};

use super::BorgBackupRepository;
use crate::{
    keys::{MAX_KEYS, MAX_LIST_BYTES},
    size::Size,
};

pub const DEFINITION_NAME: &str = "borgbackuprepositories.kopf.dev";

/// The source of `crds.yaml`.
pub fn definition() -> Value {
    let mut definition = json!(BorgBackupRepository::crd());
    let version = "/spec/versions/0";
    let root = format!("{version}/schema/openAPIV3Schema");
    let field = |path: &str| format!("{root}/properties/{}", path.replace('.', "/properties/"));
    let conditions = json!({"x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["type"]});

    for (pointer, additions) in [
        (version.to_owned(), json!({"additionalPrinterColumns": columns()})),
        (root.clone(), name_rules()),
        (field("spec.storage"), storage_rules()),
        (field("spec.authorizedKeys"), key_rules()),
        // Without a status, kstatus would take a resource that the operator has never seen for a finished one.
        (field("status"), json!({"default": {}})),
        (field("status.observedGeneration"), json!({"default": -1})),
        (field("status.conditions"), conditions),
    ] {
        if let (Some(Value::Object(target)), Value::Object(additions)) = (definition.pointer_mut(&pointer), additions) {
            target.extend(additions);
        }
    }
    // Kubernetes' own types bring pages of text that `kubectl explain pod` has already.
    for borrowed in ["resources", "tolerations", "affinity", "imagePullSecrets", "securityContext"] {
        strip_descriptions_below(definition.pointer_mut(&field(&format!("spec.pod.{borrowed}"))));
    }
    strip_descriptions_below(definition.pointer_mut(&field("status.conditions")));
    definition
}

fn columns() -> Value {
    json!([
        {"name": "State", "type": "string", "jsonPath": ".status.state"},
        {"name": "Storage", "type": "string", "jsonPath": ".spec.storage"},
        // A column of type date prints a time in the future as <invalid>.
        {"name": "Purge", "type": "string", "jsonPath": ".status.purgeAt"},
        {"name": "Age", "type": "date", "jsonPath": ".metadata.creationTimestamp"},
        {"name": "Message", "type": "string", "jsonPath": ".status.conditions[?(@.type==\"Ready\")].message"},
        {"name": "URL", "type": "string", "jsonPath": ".status.url", "priority": 1},
    ])
}

fn name_rules() -> Value {
    json!({"x-kubernetes-validations": [{
        "rule": "self.metadata.name.matches('^[a-z]([-a-z0-9]{0,61}[a-z0-9])?$')",
        "message": "the name must suit a Service: at most 63 lower-case letters, digits and hyphens, a letter first",
    }]})
}

fn storage_rules() -> Value {
    let (min, max) = (Size::MIN, Size::MAX);
    json!({"maxLength": 24, "x-kubernetes-validations": [{
        "rule": format!(
            "self.matches('^[0-9]+([.][0-9]+)?([KMGTPE]i|[kMGTPE])?$') \
             && quantity(self).compareTo(quantity('{min}')) >= 0 && quantity(self).compareTo(quantity('{max}')) <= 0"
        ),
        "message": format!("must be a size from {min} to {max}, such as 100Gi or 1.5Ti"),
    }]})
}

fn key_rules() -> Value {
    json!({
        "maxItems": MAX_KEYS,
        "items": {"type": "string", "maxLength": 16_384},
        "x-kubernetes-validations": [{
            "rule": format!("self.map(key, size(bytes(key))).sum() <= {MAX_LIST_BYTES}"),
            "message": format!("the keys may take {} KiB together", MAX_LIST_BYTES / 1024),
        }],
    })
}

fn strip_descriptions_below(schema: Option<&mut Value>) {
    for child in schema.and_then(Value::as_object_mut).into_iter().flat_map(|schema| schema.values_mut()) {
        if let Some(child) = child.as_object_mut() {
            child.retain(|name, value| name != "description" || !value.is_string());
        }
        strip_descriptions_below(Some(child));
    }
}
