//! Recognises objects that Argo CD, Flux or Helm manages.

use kube::Resource;

use super::MetadataExt;

const INSTANCE: &str = "app.kubernetes.io/instance";
const MANAGED_BY: &str = "app.kubernetes.io/managed-by";

/// The tool that will overwrite edits to `object`, if there is one.
pub fn manager(object: &impl Resource) -> Option<&'static str> {
    let has = |name| object.label(name).or(object.annotation(name)).is_some();
    if has("argocd.argoproj.io/tracking-id") || has("argocd.argoproj.io/instance") {
        Some("Argo CD")
    } else if has("kustomize.toolkit.fluxcd.io/name") || has("helm.toolkit.fluxcd.io/name") {
        Some("Flux")
    } else if has("meta.helm.sh/release-name") || object.label(MANAGED_BY) == Some("Helm") {
        Some("Helm")
    } else {
        // Argo CD before 3.0 tracks by this label alone.
        has(INSTANCE).then_some("Argo CD")
    }
}

/// Whether a label or annotation would make one of these tools treat an object as its own, and then prune it.
pub fn is_tracking_mark(name: &str, value: &str) -> bool {
    let domain = name.split_once('/').map_or("", |(domain, _)| domain);
    name == INSTANCE
        || (name == MANAGED_BY && value == "Helm")
        || ["argocd.argoproj.io", "toolkit.fluxcd.io", "helm.sh"].iter().any(|tool| domain.ends_with(tool))
}

#[cfg(test)]
mod tests {
    use k8s_openapi::api::core::v1::ConfigMap;
    use kube::ResourceExt;

    use super::*;

    #[test]
    fn a_label_that_names_a_manager_counts_as_tracking() {
        for (name, value, tool) in [
            ("argocd.argoproj.io/tracking-id", "app:kopf.dev/BorgBackupRepository:ns/r", Some("Argo CD")),
            (INSTANCE, "app", Some("Argo CD")),
            ("kustomize.toolkit.fluxcd.io/name", "apps", Some("Flux")),
            ("meta.helm.sh/release-name", "backups", Some("Helm")),
            (MANAGED_BY, "Helm", Some("Helm")),
            (MANAGED_BY, "me", None),
            ("team", "storage", None),
        ] {
            let mut object = ConfigMap::default();
            object.labels_mut().insert(name.into(), value.into());
            assert_eq!(manager(&object), tool, "{name}");
            assert_eq!(is_tracking_mark(name, value), tool.is_some(), "{name}");
        }
    }
}
