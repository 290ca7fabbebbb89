//! The validation rules and printer columns of the BorgBackupRepository CRD.

use borg_contract::{
    offsite::OffsiteSpec,
    values::{
        bucket::{ENDPOINT_PATTERN, MAX_URL_LENGTH, URL_PATTERN},
        keys::{MAX_KEYS, MAX_LIST_BYTES},
        size::Size,
    },
};
use kube::CustomResourceExt;
use serde_json::{Value, json};

use super::BorgBackupRepository;
use crate::schema::{refine, rule};

pub const DEFINITION_NAME: &str = "borgbackuprepositories.kopf.dev";

pub fn definition() -> Value {
    let key_length = json!({"maxLength": 16_384});
    let rules = [
        ("", name_rules()),
        ("spec", key_limits()),
        ("spec.storage", size_rules(Size::MIN, "100Gi or 1.5Ti")),
        ("spec.authorizedKeys", json!({"maxItems": MAX_KEYS})),
        ("spec.authorizedKeys[]", key_length.clone()),
        ("spec.restrictedKeys", json!({"maxItems": MAX_KEYS})),
        ("spec.restrictedKeys[]", restriction_rules()),
        ("spec.restrictedKeys[].key", key_length),
        ("spec.undoWindow", undo_window_rules()),
        ("spec.service", service_rules()),
        ("spec.offsite", offsite_rules()),
        ("spec.offsite.url", json!({"pattern": URL_PATTERN, "maxLength": MAX_URL_LENGTH})),
        ("spec.offsite.endpoint", json!({"pattern": ENDPOINT_PATTERN, "maxLength": MAX_URL_LENGTH})),
        ("spec.offsite.bandwidthLimit", size_rules(OffsiteSpec::MIN_BANDWIDTH, "10Mi")),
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
        {"name": "Offsite", "type": "string", "jsonPath": ".status.conditions[?(@.type==\"Offsite\")].status", "priority": 1},
    ])
}

fn name_rules() -> Value {
    rule(
        "self.metadata.name.matches('^[a-z]([-a-z0-9]{0,61}[a-z0-9])?$')",
        "the name must be a valid Service name: at most 63 lower-case letters, digits and hyphens, \
         starting with a letter and not ending with a hyphen",
    )
}

fn size_rules(min: Size, example: &str) -> Value {
    let max = Size::MAX;
    json!({"maxLength": 24, "x-kubernetes-validations": [{
        "rule": format!(
            "self.matches('^[0-9]+([.][0-9]+)?([KMGTPE]i|[kMGTPE])?$') \
             && quantity(self).compareTo(quantity('{min}')) >= 0 && quantity(self).compareTo(quantity('{max}')) <= 0"
        ),
        "message": format!("must be a size from {min} to {max}, such as {example}"),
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

fn undo_window_rules() -> Value {
    rule(
        "self == 'Never' || (self.matches('^([0-9]{1,5}[wdhs])+$') && self.matches('[1-9]'))",
        "must be a duration above zero in s, h, d or w, such as 7d, or Never",
    )
}

fn service_rules() -> Value {
    rule(
        "self.type != 'NodePort' || !has(self.loadBalancerSourceRanges) \
                 || size(self.loadBalancerSourceRanges) == 0",
        "a NodePort cannot enforce loadBalancerSourceRanges; use type LoadBalancer, or remove them and use a firewall",
    )
}

fn offsite_rules() -> Value {
    json!({"x-kubernetes-validations": [
        {
            "rule": "has(self.credentialsSecretRef) != has(self.serviceAccountName)",
            "message": "set either credentialsSecretRef or serviceAccountName",
        },
        {
            "rule": "!has(self.lock) || self.lock == 'None' || !has(self.keep) || self.keep != 'Never'",
            "message": "a lock lasts as long as keep, so keep cannot be Never",
        },
    ]})
}
