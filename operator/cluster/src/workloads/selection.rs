//! Which PVCs hold the data of applications, and which of those a selector selects.

use borg_crds::names::{MetadataExt, REPOSITORY, SCHEDULE, SCRATCH};
use k8s_openapi::{api::core::v1::PersistentVolumeClaim, apimachinery::pkg::apis::meta::v1::LabelSelector};
use kube::core::{Selector, SelectorExt};

/// False for the PVCs of repositories and schedules, for a PVC that ends with its pod, and for one that is being deleted.
pub fn holds_application_data(claim: &PersistentVolumeClaim) -> bool {
    let is_ephemeral = claim.metadata.owner_references.iter().flatten().any(|owner| owner.kind == "Pod");
    claim.label(REPOSITORY).or(claim.label(SCHEDULE)).is_none() && !is_ephemeral && !claim.is_deleting()
}

/// The selected PVCs, or what is wrong with the selector.
pub fn select<'a>(
    selector: &LabelSelector,
    claims: &'a [PersistentVolumeClaim],
) -> Result<Vec<&'a PersistentVolumeClaim>, String> {
    let selector = Selector::try_from(selector.clone()).map_err(|error| error.to_string())?;
    let matches = |claim: &PersistentVolumeClaim| selector.matches(&claim.metadata.labels.clone().unwrap_or_default());
    // A trial restore has no labels, so a selector that needs none would back it up by accident.
    let needs_no_label = selector.matches(&Default::default());
    let is_trial = |claim: &PersistentVolumeClaim| needs_no_label && claim.annotation(SCRATCH).is_some();
    Ok(claims.iter().filter(|claim| holds_application_data(claim) && !is_trial(claim) && matches(claim)).collect())
}

/// The selector as `kubectl get -l` takes it.
pub fn describe(selector: &LabelSelector) -> String {
    Selector::try_from(selector.clone()).map(|selector| selector.to_string()).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    #[test]
    fn even_an_empty_selector_leaves_out_our_own_and_short_lived_claims() {
        let owners = json!([{"apiVersion": "v1", "kind": "Pod", "name": "a", "uid": "a"}]);
        let claims = [
            json!({"name": "plain"}),
            json!({"name": "labelled", "labels": {"backup": "yes"}}),
            json!({"name": "repository", "labels": {REPOSITORY: "main", "backup": "yes"}}),
            json!({"name": "cache", "labels": {SCHEDULE: "db"}}),
            json!({"name": "trial", "annotations": {SCRATCH: "true"}}),
            json!({"name": "adopted", "annotations": {SCRATCH: "true"}, "labels": {"backup": "yes"}}),
            json!({"name": "ephemeral", "ownerReferences": owners}),
            json!({"name": "deleted", "deletionTimestamp": "2026-01-01T00:00:00Z"}),
        ];
        let claims = claims.map(|metadata| serde_json::from_value(json!({"metadata": metadata})).unwrap());
        let names = |selector: Value| {
            let selected = select(&serde_json::from_value(selector).unwrap(), &claims);
            selected.map(|selected| selected.into_iter().map(MetadataExt::name_str).collect::<Vec<_>>())
        };
        assert_eq!(names(json!({})).unwrap(), ["plain", "labelled"]);
        assert_eq!(names(json!({"matchLabels": {"backup": "yes"}})).unwrap(), ["labelled", "adopted"]);
        assert!(names(json!({"matchExpressions": [{"key": "backup", "operator": "Like"}]})).is_err());
    }
}
