//! Adds the parts of the CRD schema that derive attributes cannot express well.

use serde_json::{Value, json};

/// Adds `rules` at their paths, such as `spec.list[].field`. `borrowed` lists the fields that have a built-in
/// Kubernetes type, whose nested descriptions are removed.
pub(crate) fn refine(mut definition: Value, columns: Value, rules: &[(&str, Value)], borrowed: &[&str]) -> Value {
    const VERSION: &str = "/spec/versions/0";
    let pointer = |path: &str| {
        let steps = path.split_terminator('.').map(|step| format!("/properties/{}", step.replace("[]", "/items")));
        format!("{VERSION}/schema/openAPIV3Schema{}", steps.collect::<String>())
    };
    let of_every_kind = [
        // Without a status, kstatus would report a resource as ready before the operator has seen it.
        ("status", json!({"default": {}})),
        ("status.observedGeneration", json!({"default": -1})),
        ("status.conditions", json!({"x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["type"]})),
    ];
    let additions = rules.iter().chain(&of_every_kind).map(|(path, additions)| (pointer(path), additions.clone()));
    for (pointer, additions) in additions.chain([(VERSION.to_owned(), json!({"additionalPrinterColumns": columns}))]) {
        if let (Some(Value::Object(target)), Value::Object(additions)) = (definition.pointer_mut(&pointer), additions) {
            target.extend(additions);
            // As in a merge patch, null removes a key.
            target.retain(|_, value| !value.is_null());
        }
    }
    // Built-in types bring pages of descriptions that `kubectl explain pod` already shows.
    let of_pod = ["resources", "tolerations", "affinity", "imagePullSecrets", "securityContext"];
    let paths = of_pod.map(|field| format!("spec.pod.{field}"));
    for path in paths.iter().map(String::as_str).chain(["status.conditions"]).chain(borrowed.iter().copied()) {
        strip_descriptions_below(definition.pointer_mut(&pointer(path)));
    }
    if let Some(Value::Object(metadata)) = definition.get_mut("metadata") {
        // Deleting a CRD deletes every resource of its kind, so no tool may prune it.
        let annotations = json!({
            "argocd.argoproj.io/sync-options": "Prune=false,Delete=false",
            "helm.sh/resource-policy": "keep",
            "kustomize.toolkit.fluxcd.io/prune": "disabled",
        });
        metadata.insert("annotations".to_owned(), annotations);
    }
    definition
}

pub(crate) fn rule(rule: &str, message: &str) -> Value {
    json!({"x-kubernetes-validations": [{"rule": rule, "message": message}]})
}

fn strip_descriptions_below(schema: Option<&mut Value>) {
    for child in schema.and_then(Value::as_object_mut).into_iter().flat_map(|schema| schema.values_mut()) {
        if let Some(child) = child.as_object_mut() {
            child.retain(|name, value| name != "description" || !value.is_string());
        }
        strip_descriptions_below(Some(child));
    }
}
