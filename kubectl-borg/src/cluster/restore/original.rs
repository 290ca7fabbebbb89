//! Makes a PVC again as its archive describes it, so that the manifest which made it applies to the new one.

use anyhow::{Context, Result};
use borg_cluster::workloads::{
    claims::{request_size, storage_of},
    description::lasting,
};
use borg_contract::{job::description::DescribedClaim, values::size::Size};
use borg_crds::names::{MetadataExt, reserved_for};
use k8s_openapi::{
    DeepMerge,
    api::core::v1::{PersistentVolume, PersistentVolumeClaim, PersistentVolumeClaimSpec},
};
use kube::core::{ObjectMeta, Selector, SelectorExt};
use serde_json::json;

const HELM_NAMESPACE: &str = "meta.helm.sh/release-namespace";

/// What differs between this cluster and the one that had the PVC.
pub struct Circumstances<'a> {
    pub namespace: &'a str,
    /// The namespace of the backups.
    pub former_namespace: &'a str,
    pub storage: Option<Size>,
    pub class: Option<&'a str>,
    /// The size that is sure to hold the archive on any storage.
    pub ample: Size,
    /// The smallest PVC that a LimitRange allows.
    pub smallest: Size,
    /// `None` if the user may not list them.
    pub volumes: Option<&'a [PersistentVolume]>,
}

/// Whether Kubernetes binds such a PVC to a volume that exists, instead of providing a new one.
fn is_static(original: &DescribedClaim) -> bool {
    original.storage_class_name.as_deref() == Some("")
        || ["volumeName", "selector"].iter().any(|field| original.other_spec.contains_key(*field))
}

/// Returns the PVC, and each way in which it has to differ from the original.
pub fn recreate(original: &DescribedClaim, here: &Circumstances<'_>) -> Result<(PersistentVolumeClaim, Vec<String>)> {
    let size = original.check().map_err(anyhow::Error::msg).context("the archive describes its PVC wrongly")?;
    let mut spec = json!(original.other_spec);
    spec.merge_from(json!({"resources": {"requests": {"storage": original.storage}}}));
    let mut spec: PersistentVolumeClaimSpec =
        serde_json::from_value(spec).context("the archive describes its PVC wrongly")?;
    let (mut modes, mut differences) = (original.access_modes.clone(), Vec::new());
    if modes.iter().all(|mode| mode == "ReadOnlyMany") {
        modes.push("ReadWriteOnce".to_owned());
        differences.push("it is also ReadWriteOnce, because the restore has to write to it".to_owned());
    }
    (spec.access_modes, spec.storage_class_name) = (Some(modes), original.storage_class_name.clone());
    if spec.data_source.take().is_some() | spec.data_source_ref.take().is_some() {
        differences.push("it has no data source, because Kubernetes would then not let the restore fill it".to_owned());
    }
    let mut annotations = lasting(original.annotations.clone());
    if let Some(namespace) = annotations.get_mut(HELM_NAMESPACE).filter(|found| *found == here.former_namespace) {
        here.namespace.clone_into(namespace);
    }

    let other_class = here.class.filter(|class| Some(*class) != original.storage_class_name.as_deref());
    let lacks_volume = is_static(original)
        && here.volumes.is_some_and(|all| !all.iter().any(|one| suits(one, original, &spec, here.namespace)));
    if other_class.is_some() || lacks_volume {
        (spec.volume_name, spec.selector) = (None, None);
        spec.storage_class_name =
            other_class.map(str::to_owned).or(spec.storage_class_name.filter(|class| !class.is_empty()));
        differences.push(match other_class {
            Some(class) => format!("it has the StorageClass {class}"),
            None => "it gets a new volume, because no PersistentVolume that it asks for is available".to_owned(),
        });
    }
    let metadata = ObjectMeta {
        name: Some(original.name.clone()),
        namespace: Some(here.namespace.to_owned()),
        labels: Some(lasting(original.labels.clone())),
        annotations: Some(annotations),
        ..ObjectMeta::default()
    };
    let mut claim = PersistentVolumeClaim { metadata, spec: Some(spec), status: None };
    // The files did fit into the original, whether they are sparse or its storage enforced no size.
    let needed = if other_class.is_some() || lacks_volume { here.ample.max(size) } else { size };
    let wanted = here.storage.unwrap_or(needed.max(here.smallest));
    if wanted != size {
        request_size(&mut claim, wanted);
    }
    differences.extend(
        (wanted > size).then(|| format!("it requests {wanted}, and a PVC cannot shrink to {}", original.storage)),
    );
    Ok((claim, differences))
}

pub fn is_available(volume: &PersistentVolume) -> bool {
    volume.status.as_ref().is_some_and(|status| status.phase.as_deref() == Some("Available"))
}

/// Whether Kubernetes could bind the PVC to `volume`.
fn suits(
    volume: &PersistentVolume,
    original: &DescribedClaim,
    wanted: &PersistentVolumeClaimSpec,
    namespace: &str,
) -> bool {
    let offered = volume.spec.clone().unwrap_or_default();
    let has_labels = |selector: Selector| selector.matches(&volume.metadata.labels.clone().unwrap_or_default());
    is_available(volume)
        && reserved_for(volume).is_none_or(|claim| (&*claim.namespace, &claim.name) == (namespace, &original.name))
        && wanted.volume_name.as_deref().is_none_or(|name| name == volume.name_str())
        && wanted.selector.clone().is_none_or(|selector| selector.try_into().is_ok_and(has_labels))
        && offered.storage_class_name.unwrap_or_default() == wanted.storage_class_name.clone().unwrap_or_default()
        && storage_of(offered.capacity.as_ref()) >= Size::from_quantity(&original.storage)
        && wanted.access_modes.iter().flatten().all(|mode| offered.access_modes.iter().flatten().any(|own| own == mode))
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::*;

    const HERE: Circumstances<'_> = Circumstances {
        namespace: "copy",
        former_namespace: "shop",
        storage: None,
        class: None,
        ample: Size(3 << 30),
        smallest: Size(0),
        volumes: Some(&[]),
    };

    fn recreated(fields: Value, here: &Circumstances<'_>) -> (Value, usize) {
        let mut original =
            json!({"name": "db", "storage": "1000k", "storageClassName": "fast", "accessModes": ["ReadWriteOnce"]});
        original.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
        let (claim, differences) = recreate(&serde_json::from_value(original).unwrap(), here).unwrap();
        (json!(claim), differences.len())
    }

    #[test]
    fn the_same_storage_gets_the_same_pvc_and_a_forged_mark_is_dropped() {
        let fields = json!({"labels": {"app": "db", "borg.kopf.dev/repository": "main"}, "annotations": {HELM_NAMESPACE: "shop"}});
        let (claim, differences) = recreated(fields, &HERE);
        let spec = json!({"accessModes": ["ReadWriteOnce"], "storageClassName": "fast", "resources": {"requests": {"storage": "1000k"}}});
        assert_eq!((&claim["spec"], differences), (&spec, 0));
        assert_eq!(claim["metadata"]["labels"], json!({"app": "db"}));
        assert_eq!(claim["metadata"]["annotations"][HELM_NAMESPACE], "copy");
    }

    #[test]
    fn a_static_pvc_stays_static_only_if_a_volume_waits_for_it() {
        let volume = |name: &str, phase: &str| {
            let spec = json!({"capacity": {"storage": "1Gi"}, "accessModes": ["ReadWriteOnce"]});
            serde_json::from_value(json!({"metadata": {"name": name}, "spec": spec, "status": {"phase": phase}}))
                .unwrap()
        };
        let outcome = |volumes: Option<&[PersistentVolume]>| {
            let fields = json!({"storageClassName": "", "otherSpec": {"volumeName": "pv"}});
            let (claim, differences) = recreated(fields, &Circumstances { volumes, ..HERE });
            format!("{} {} {differences}", claim["spec"]["storageClassName"], claim["spec"]["volumeName"])
        };
        assert_eq!([outcome(Some(&[volume("pv", "Available")])), outcome(None)], [r#""" "pv" 0"#; 2]);
        assert_eq!(outcome(Some(&[volume("pv", "Released"), volume("other", "Available")])), "null null 2");
    }

    #[test]
    fn each_difference_that_kubernetes_would_refuse_to_undo_is_named() {
        let source = json!({"otherSpec": {"dataSourceRef": {"kind": "BorgBackupSchedule", "name": "db"}}});
        assert_eq!(recreated(source, &HERE).1, 1);
        assert_eq!(recreated(json!({"accessModes": ["ReadOnlyMany"]}), &HERE).1, 1);
        assert_eq!(recreated(json!({}), &Circumstances { smallest: Size(1 << 30), ..HERE }).1, 1);
        let (claim, differences) = recreated(json!({}), &Circumstances { class: Some("slow"), ..HERE });
        assert_eq!((&claim["spec"]["resources"]["requests"]["storage"], differences), (&json!("3Gi"), 2));
    }
}
