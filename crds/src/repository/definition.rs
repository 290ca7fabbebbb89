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
    let key_length = json!({"maxLength": 16_384});
    let conditions = json!({"x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["type"]});

    for (pointer, additions) in [
        (version.to_owned(), json!({"additionalPrinterColumns": columns()})),
        (root.clone(), name_rules()),
        (field("spec.storage"), storage_rules()),
        (field("spec"), key_limits()),
        (field("spec.authorizedKeys"), json!({"maxItems": MAX_KEYS})),
        (field("spec.authorizedKeys") + "/items", key_length.clone()),
        (field("spec.restrictedKeys"), json!({"maxItems": MAX_KEYS})),
        (field("spec.restrictedKeys") + "/items", restriction_rules()),
        (field("spec.restrictedKeys") + "/items/properties/key", key_length),
        (field("spec.service"), service_rules()),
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
        {"name": "Used", "type": "string", "jsonPath": ".status.used"},
        {"name": "Last-Write", "type": "date", "jsonPath": ".status.lastWrite"},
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

fn key_limits() -> Value {
    let total = |of_authorized: &str, of_restricted: &str| {
        format!(
            "(has(self.authorizedKeys) ? self.authorizedKeys.{of_authorized} : 0) \
             + (has(self.restrictedKeys) ? self.restrictedKeys.{of_restricted} : 0)"
        )
    };
    let bytes = total("map(key, size(bytes(key))).sum()", "map(entry, size(bytes(entry.key))).sum()");
    json!({"x-kubernetes-validations": [
        {
            "rule": format!("{} <= {MAX_KEYS}", total("size()", "size()")),
            "message": format!("a repository has at most {MAX_KEYS} keys"),
        },
        {
            "rule": format!("{bytes} <= {MAX_LIST_BYTES}"),
            "message": format!("the keys may take {} KiB together", MAX_LIST_BYTES / 1024),
        },
    ]})
}

fn restriction_rules() -> Value {
    json!({"x-kubernetes-validations": [{
        "rule": "has(self.access) || has(self.expires)",
        "message": "a restricted key needs access or expires",
    }]})
}

fn service_rules() -> Value {
    json!({"x-kubernetes-validations": [{
        "rule": "self.type != 'NodePort' || !has(self.loadBalancerSourceRanges) \
                 || size(self.loadBalancerSourceRanges) == 0",
        "message": "a NodePort cannot enforce loadBalancerSourceRanges; use a LoadBalancer or a firewall",
    }]})
}

fn strip_descriptions_below(schema: Option<&mut Value>) {
    for child in schema.and_then(Value::as_object_mut).into_iter().flat_map(|schema| schema.values_mut()) {
        if let Some(child) = child.as_object_mut() {
            child.retain(|name, value| name != "description" || !value.is_string());
        }
        strip_descriptions_below(Some(child));
    }
}
