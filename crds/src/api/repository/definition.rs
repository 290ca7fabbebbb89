//! The validation rules and printer columns of the BorgBackupRepository CRD.

use kube::CustomResourceExt;
use serde_json::{Value, json};

use super::BorgBackupRepository;
use crate::{
    api::schema::{refine, rule},
    values::{
        keys::{MAX_KEYS, MAX_LIST_BYTES},
        size::Size,
    },
};

pub const DEFINITION_NAME: &str = "borgbackuprepositories.kopf.dev";

pub fn definition() -> Value {
    let key_length = json!({"maxLength": 16_384});
    let rules = [
        ("", name_rules()),
        ("spec", key_limits()),
        ("spec.storage", storage_rules()),
        ("spec.authorizedKeys", json!({"maxItems": MAX_KEYS})),
        ("spec.authorizedKeys[]", key_length.clone()),
        ("spec.restrictedKeys", json!({"maxItems": MAX_KEYS})),
        ("spec.restrictedKeys[]", restriction_rules()),
        ("spec.restrictedKeys[].key", key_length),
        ("spec.service", service_rules()),
    ];
    refine(json!(BorgBackupRepository::crd()), columns(), &rules, &[])
}

fn columns() -> Value {
    json!([
        {"name": "State", "type": "string", "jsonPath": ".status.state"},
        {"name": "Storage", "type": "string", "jsonPath": ".spec.storage"},
        {"name": "Used", "type": "string", "jsonPath": ".status.used"},
        {"name": "Full", "type": "string", "jsonPath": ".status.conditions[?(@.type==\"Full\")].status"},
        {"name": "Verified", "type": "string", "jsonPath": ".status.conditions[?(@.type==\"Verified\")].status"},
        {"name": "Last-Write", "type": "date", "jsonPath": ".status.lastWrite"},
        // A column of type date prints a time in the future as <invalid>.
        {"name": "Purge", "type": "string", "jsonPath": ".status.purgeAt"},
        {"name": "Age", "type": "date", "jsonPath": ".metadata.creationTimestamp"},
        {"name": "Message", "type": "string", "jsonPath": ".status.conditions[?(@.type==\"Ready\")].message"},
        {"name": "URL", "type": "string", "jsonPath": ".status.url", "priority": 1},
    ])
}

fn name_rules() -> Value {
    rule(
        "self.metadata.name.matches('^[a-z]([-a-z0-9]{0,61}[a-z0-9])?$')",
        "the name must be a valid Service name: at most 63 lower-case letters, digits and hyphens, \
         starting with a letter and not ending with a hyphen",
    )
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

/// Kubernetes 1.29 refuses any rule that sums over the entries of `restrictedKeys`, as too costly. The plugin checks
/// the size of both lists, and the operator refuses a spec that is too large to save.
fn key_limits() -> Value {
    let count = |list: &str| format!("(has(self.{list}) ? size(self.{list}) : 0)");
    json!({"x-kubernetes-validations": [
        {
            "rule": format!("{} + {} <= {MAX_KEYS}", count("authorizedKeys"), count("restrictedKeys")),
            "message": format!("authorizedKeys and restrictedKeys can have at most {MAX_KEYS} keys in total"),
        },
        {
            "rule": format!("!has(self.authorizedKeys) || size(bytes(self.authorizedKeys.join())) <= {MAX_LIST_BYTES}"),
            "message": format!("the keys can be at most {} KiB in total", MAX_LIST_BYTES / 1024),
        },
    ]})
}

fn restriction_rules() -> Value {
    rule("has(self.access) || has(self.expires)", "a restricted key must set access, expires or both")
}

fn service_rules() -> Value {
    rule(
        "self.type != 'NodePort' || !has(self.loadBalancerSourceRanges) \
                 || size(self.loadBalancerSourceRanges) == 0",
        "a NodePort cannot enforce loadBalancerSourceRanges; use type LoadBalancer, or remove them and use a firewall",
    )
}
