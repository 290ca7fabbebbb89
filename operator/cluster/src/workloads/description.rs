//! What an archive records of a PVC, and what a restored PVC records of its archive.

use std::collections::BTreeMap;

use borg_contract::job::description::{Continuation, DescribedClaim};
use borg_crds::names::{COVERAGE, IF_NO_ARCHIVE, MetadataExt, RESTORED};
use k8s_openapi::api::core::v1::{PersistentVolumeClaim, PersistentVolumeClaimSpec};
use kube::Resource;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::placement::SELECTED_NODE;

/// The description is one argument of borg, and one variable of its pod.
const MAX_ANNOTATION_BYTES: usize = 16 << 10;
/// Kubernetes sets this on a PVC whose `volumeName` it has chosen itself.
const BOUND_BY_CONTROLLER: &str = "pv.kubernetes.io/bound-by-controller";
/// These say how one PVC was provisioned, or what we have done to it.
const TRANSIENT: [&str; 4] =
    ["pv.kubernetes.io/", "volume.kubernetes.io/", "volume.beta.kubernetes.io/storage-provisioner", "borg.kopf.dev/"];

/// The annotation [`RESTORED`].
#[derive(Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
struct Restored {
    version: u32,
    /// The PVC's uid. A copy of its manifest has the annotation, and none of the data.
    written_on: String,
    #[serde(flatten)]
    continuation: Continuation,
}

/// The value of the annotation [`RESTORED`] for the PVC, or the schedule of objects, that has `uid`.
pub fn restored_mark(uid: &str, continuation: Continuation) -> String {
    json!(Restored { version: 1, written_on: uid.to_owned(), continuation }).to_string()
}

/// `None` unless this very object was restored from `series`.
pub fn continuation(claim: &impl Resource, series: &str) -> Option<Continuation> {
    let Restored { written_on, continuation, .. } = serde_json::from_str(claim.annotation(RESTORED)?).ok()?;
    (written_on == claim.uid_str() && continuation.series == series).then_some(continuation)
}

/// The PVC as an archive of `series` describes it.
pub fn describe(claim: &PersistentVolumeClaim, series: &str) -> DescribedClaim {
    let mut spec = claim.spec.clone().unwrap_or_default();
    let storage = spec.resources.as_mut().and_then(|resources| resources.requests.take()?.remove("storage"));

    let mut described = DescribedClaim {
        name: claim.name_str().to_owned(),
        uid: claim.metadata.uid.clone(),
        created: claim.metadata.creation_timestamp.as_ref().map(|time| time.0),
        continues: continuation(claim, series).map(|continuation| continuation.lineage),
        node: claim.annotation(SELECTED_NODE).map(str::to_owned),
        storage: storage.unwrap_or_default().0,
        storage_class_name: spec.storage_class_name.take(),
        access_modes: spec.access_modes.take().unwrap_or_default(),
        labels: claim.metadata.labels.clone().unwrap_or_default(),
        annotations: lasting(claim.metadata.annotations.clone().unwrap_or_default()),
        other_spec: Default::default(),
    };
    let other = PersistentVolumeClaimSpec {
        resources: spec.resources.filter(|resources| resources.limits.is_some()),
        volume_mode: None,
        volume_name: if claim.annotation(BOUND_BY_CONTROLLER).is_none() { spec.volume_name } else { None },
        ..spec
    };
    described.other_spec = json!(other).as_object().cloned().unwrap_or_default();
    while described.annotations.iter().map(|(name, value)| name.len() + value.len()).sum::<usize>()
        > MAX_ANNOTATION_BYTES
    {
        described.shed();
    }
    described
}

/// The labels or annotations that a PVC in this one's place should have too.
pub fn lasting(mut marks: BTreeMap<String, String>) -> BTreeMap<String, String> {
    let is_transient = |name: &str| TRANSIENT.iter().any(|prefix| name.starts_with(prefix));
    marks.retain(|name, _| !is_transient(name) || [COVERAGE, IF_NO_ARCHIVE].contains(&name.as_str()));
    marks
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::*;

    fn claim(uid: &str, annotations: Value) -> PersistentVolumeClaim {
        let spec =
            json!({"resources": {"requests": {"storage": "1Mi"}}, "volumeName": "pv", "volumeMode": "Filesystem"});
        serde_json::from_value(json!({"metadata": {"uid": uid, "annotations": annotations}, "spec": spec})).unwrap()
    }

    #[test]
    fn only_what_a_manifest_may_have_set_is_recorded() {
        let annotations = json!({BOUND_BY_CONTROLLER: "yes", "volume.kubernetes.io/selected-node": "a", RESTORED: "",
            "meta.helm.sh/release-name": "shop", COVERAGE: "Ignore", "huge": "x".repeat(200_000)});
        let described = describe(&claim("a", annotations), "");
        assert_eq!(Vec::from_iter(described.annotations.keys()), [COVERAGE, "meta.helm.sh/release-name"]);
        assert_eq!((described.storage.as_str(), json!(described.other_spec)), ("1Mi", json!({})));
        assert_eq!(json!(describe(&claim("a", json!({})), "").other_spec), json!({"volumeName": "pv"}));
    }

    #[test]
    fn only_the_restored_pvc_itself_continues_and_only_that_series() {
        let mark = r#"{"lineage":"first","series":"shop.db","version":1,"writtenOn":"a"}"#;
        let continuation = Continuation { series: "shop.db".into(), lineage: "first".into(), supersedes: None };
        assert_eq!(restored_mark("a", continuation), mark);
        let lineage = |(uid, series)| describe(&claim(uid, json!({RESTORED: mark})), series).lineage().to_owned();
        assert_eq!([("a", "shop.db"), ("b", "shop.db"), ("a", "shop.web")].map(lineage), ["first", "b", "a"]);
    }
}
