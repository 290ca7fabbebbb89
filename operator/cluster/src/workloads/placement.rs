//! Chooses the node and the user for a pod that mounts a PVC which another pod is using.

use std::collections::BTreeMap;

use borg_crds::{
    names::{MetadataExt, SCHEDULE},
    repository::PodSettings,
};
use k8s_openapi::{
    api::core::v1::{
        Affinity, Container, ContainerStatus, NodeSelectorRequirement, NodeSelectorTerm, PersistentVolumeClaim, Pod,
        PodAffinityTerm, PodSecurityContext, PodSpec, PodStatus, PreferredSchedulingTerm, SELinuxOptions, Toleration,
        Volume,
    },
    apimachinery::pkg::apis::meta::v1::{LabelSelector, ObjectMeta},
};

use super::pods::DefaultUser;

/// The scheduler writes the node of a PVC's first pod here, and the provisioner makes the volume for that node.
pub const SELECTED_NODE: &str = "volume.kubernetes.io/selected-node";
/// The `seLinuxChangePolicy` with which a volume is mounted without a level. All pods that share a mount must agree on
/// its level, and a pod that names none has none.
pub const RELABEL_FILES: &str = "Recursive";

/// These labels differ between a pod and its replacement.
const TRANSIENT_LABELS: [&str; 5] = [
    "pod-template-hash",
    "controller-revision-hash",
    "pod-template-generation",
    "controller-uid",
    "batch.kubernetes.io/controller-uid",
];

/// The pod that mounts the PVC, not counting the pods of schedules.
pub fn user_of<'a>(claim: &str, pods: &'a [Pod]) -> Option<&'a Pod> {
    let users =
        pods.iter().filter(|pod| is_placed(pod) && pod.label(SCHEDULE).is_none() && volume_for(claim, pod).is_some());
    users.min_by_key(|pod| {
        (pod.is_deleting(), !main_container(claim, pod).is_some_and(|(_, writes)| writes), pod.name_str())
    })
}

/// Every pod that has the PVC or waits for it, not counting the pods of schedules.
pub fn all_users_of<'a>(claim: &str, pods: &'a [Pod]) -> Vec<&'a Pod> {
    pods.iter()
        .filter(|pod| !has_ended(pod) && pod.label(SCHEDULE).is_none() && volume_for(claim, pod).is_some())
        .collect()
}

/// The container whose user can be expected to read every file of the PVC, and whether it may write to the PVC.
/// That is one that writes rather than an exporter that only reads, and one that mounts the whole PVC.
fn main_container<'a>(claim: &str, pod: &'a Pod) -> Option<(&'a Container, bool)> {
    let volume = volume_for(claim, pod)?;
    let is_writable = volume.persistent_volume_claim.as_ref()?.read_only != Some(true);
    let mounts = pod.spec.as_ref()?.containers.iter().flat_map(|container| {
        let own = container.volume_mounts.iter().flatten().filter(|mount| mount.name == volume.name);
        own.map(move |mount| (container, is_writable && mount.read_only != Some(true), mount.sub_path.is_some()))
    });
    let (container, writes, _) = mounts.min_by_key(|(_, writes, is_partial)| (!writes, *is_partial))?;
    Some((container, writes))
}

pub fn is_shared(claim: &PersistentVolumeClaim) -> bool {
    has_mode(claim, "ReadWriteMany") || has_mode(claim, "ReadOnlyMany")
}

/// Whether a Job that only reads the PVC must also ask the storage driver for read-only access. It usually must not:
/// drivers such as TopoLVM and Hetzner's would mount the device with `ro`, which fails while a pod writes to it.
pub fn attaches_read_only(claim: &PersistentVolumeClaim, pods: &[Pod], user: DefaultUser) -> bool {
    let mut modes = claim.spec.iter().flat_map(|spec| spec.access_modes.iter().flatten());
    // A cluster that assigns users also assigns an fsGroup, which the kubelet applies to any writable volume. That
    // changes nothing only if the application has been assigned the same.
    let has_assigned_group = user_of(claim.name_str(), pods).is_some_and(|pod| {
        let uid = credentials(claim.name_str(), pod).and_then(|context| context.run_as_user);
        uid.is_some() && uid == pod_context(pod).fs_group
    });
    modes.all(|mode| mode == "ReadOnlyMany") || (user == DefaultUser::Assigned && !has_assigned_group)
}

/// Whether the kubelet sets the group of every file, and so changes its ctime, each time that `pod` starts.
pub fn changes_every_ctime(pod: &Pod) -> bool {
    let context = pod_context(pod);
    context.fs_group.is_some() && context.fs_group_change_policy.as_deref() != Some("OnRootMismatch")
}

fn pod_context(pod: &Pod) -> PodSecurityContext {
    pod.spec.as_ref().and_then(|spec| spec.security_context.clone()).unwrap_or_default()
}

pub fn has_mode(claim: &PersistentVolumeClaim, mode: &str) -> bool {
    claim.spec.iter().flat_map(|spec| spec.access_modes.iter().flatten()).any(|found| found == mode)
}

/// Restricts `settings` to the node where the PVC is attached, unless any node can mount the PVC.
pub fn join(settings: &mut PodSettings, claim: &PersistentVolumeClaim, pods: &[Pod]) {
    let Some(user) = user_of(claim.name_str(), pods) else { return };
    let own = settings.security_context.get_or_insert_default();
    let theirs = credentials(claim.name_str(), user).unwrap_or_default();
    let policy = if has_level(&theirs.se_linux_options) {
        theirs.se_linux_change_policy
    } else {
        Some(RELABEL_FILES.to_owned())
    };
    own.se_linux_change_policy = own.se_linux_change_policy.take().or(policy);
    own.se_linux_options = own.se_linux_options.take().or(theirs.se_linux_options);
    if is_shared(claim) {
        return;
    }
    let tolerations = user.spec.iter().flat_map(|spec| spec.tolerations.iter().flatten());
    settings.tolerations.get_or_insert_default().extend(tolerations.cloned());

    let labels = lasting_labels(user);
    let is_like = |pod: &&Pod| is_placed(pod) && labels.iter().all(|(name, value)| pod.label(name) == Some(value));
    let affinity = settings.affinity.get_or_insert_default();
    // Pod affinity follows the pod to another node, even while the operator is down.
    if !labels.is_empty() && pods.iter().filter(is_like).all(|pod| volume_for(claim.name_str(), pod).is_some()) {
        beside_pod(affinity, labels);
    } else {
        on_node(affinity, node_of(user).unwrap_or_default());
    }
}

/// The labels that the pod's replacement will have too.
pub fn lasting_labels(pod: &Pod) -> BTreeMap<String, String> {
    let mut labels = pod.metadata.labels.clone().unwrap_or_default();
    labels.retain(|name, _| !TRANSIENT_LABELS.contains(&name.as_str()));
    labels
}

/// Only what this module reads of a pod. `None` for a pod that it ignores.
pub fn essentials(pod: Pod) -> Option<Pod> {
    let Pod { metadata: ObjectMeta { name, labels, deletion_timestamp, .. }, spec, status } =
        Some(pod).filter(is_placed)?;
    let PodSpec { node_name, tolerations, security_context, volumes, containers, .. } = spec?;
    let volumes = volumes.into_iter().flatten().filter(|volume| volume.persistent_volume_claim.is_some()).collect();
    let container = |Container { name, security_context, volume_mounts, .. }| Container {
        name,
        security_context,
        volume_mounts,
        ..Container::default()
    };
    let user = |ContainerStatus { name, user, .. }| ContainerStatus { name, user, ..ContainerStatus::default() };
    let users = status.and_then(|status| status.container_statuses).map(|all| all.into_iter().map(user).collect());
    let containers = containers.into_iter().map(container).collect();
    Some(Pod {
        metadata: ObjectMeta { name, labels, deletion_timestamp, ..ObjectMeta::default() },
        spec: Some(PodSpec {
            node_name,
            tolerations,
            security_context,
            volumes: Some(volumes),
            containers,
            ..PodSpec::default()
        }),
        status: Some(PodStatus { container_statuses: users, ..PodStatus::default() }),
    })
}

fn beside_pod(affinity: &mut Affinity, labels: BTreeMap<String, String>) {
    let terms = &mut affinity.pod_affinity.get_or_insert_default().required_during_scheduling_ignored_during_execution;
    terms.get_or_insert_default().push(PodAffinityTerm {
        label_selector: Some(LabelSelector { match_labels: Some(labels), match_expressions: None }),
        topology_key: "kubernetes.io/hostname".to_owned(),
        ..PodAffinityTerm::default()
    });
}

/// The node has been chosen for the application, so it is the only one, whatever its taints.
pub fn only_on_node(settings: &mut PodSettings, node: &str) {
    let any_taint = Toleration { operator: Some("Exists".to_owned()), ..Toleration::default() };
    (settings.node_selector, settings.tolerations) = (None, Some(vec![any_taint]));
    on_node(settings.affinity.insert(Default::default()), node);
}

/// For a node that may no longer exist.
pub fn prefer_node(settings: &mut PodSettings, node: &str) {
    let preference = NodeSelectorTerm { match_fields: Some(vec![is_named(node)]), match_expressions: None };
    let affinity = settings.affinity.get_or_insert_default().node_affinity.get_or_insert_default();
    affinity.preferred_during_scheduling_ignored_during_execution =
        Some(vec![PreferredSchedulingTerm { preference, weight: 100 }]);
}

fn is_named(node: &str) -> NodeSelectorRequirement {
    NodeSelectorRequirement {
        key: "metadata.name".to_owned(),
        operator: "In".to_owned(),
        values: Some(vec![node.to_owned()]),
    }
}

fn on_node(affinity: &mut Affinity, node: &str) {
    let required =
        &mut affinity.node_affinity.get_or_insert_default().required_during_scheduling_ignored_during_execution;
    let alternatives = &mut required.get_or_insert_default().node_selector_terms;
    if alternatives.is_empty() {
        alternatives.push(NodeSelectorTerm::default());
    }
    for alternative in alternatives {
        alternative.match_fields.get_or_insert_default().push(is_named(node));
    }
}

/// The user and groups with which `pod` accesses the PVC. The user is absent if only the image defines it.
pub fn credentials(claim: &str, pod: &Pod) -> Option<PodSecurityContext> {
    volume_for(claim, pod)?;
    let container = main_container(claim, pod).map(|(container, _)| container);
    let own = container.and_then(|container| container.security_context.clone()).unwrap_or_default();
    let of_pod = pod_context(pod);
    let mut statuses = pod.status.iter().flat_map(|status| status.container_statuses.iter().flatten());
    let status = statuses.find(|status| Some(&status.name) == container.map(|container| &container.name));
    let actual = status.and_then(|status| status.user.as_ref()?.linux.as_ref());
    let groups: Vec<i64> = of_pod.supplemental_groups.into_iter().flatten().chain(of_pod.fs_group).collect();
    // With another SELinux level, the runtime would relabel the files and lock out the pod that uses them.
    let se_linux_options = own.se_linux_options.or(of_pod.se_linux_options);
    let policy =
        if own.privileged == Some(true) { Some(RELABEL_FILES.to_owned()) } else { of_pod.se_linux_change_policy };
    Some(PodSecurityContext {
        run_as_user: own.run_as_user.or(of_pod.run_as_user).or(actual.map(|user| user.uid)),
        // A pod that names a user and no group has the group 0.
        run_as_group: own.run_as_group.or(of_pod.run_as_group).or(actual.map(|user| user.gid)).or(Some(0)),
        run_as_non_root: own.run_as_non_root.or(of_pod.run_as_non_root),
        supplemental_groups: (!groups.is_empty()).then_some(groups),
        se_linux_change_policy: if has_level(&se_linux_options) { policy } else { None },
        se_linux_options,
        ..PodSecurityContext::default()
    })
}

fn has_level(options: &Option<SELinuxOptions>) -> bool {
    options.as_ref().is_some_and(|options| options.level.is_some())
}

fn is_placed(pod: &Pod) -> bool {
    node_of(pod).is_some() && !has_ended(pod)
}

pub fn has_ended(pod: &Pod) -> bool {
    matches!(pod.status.as_ref().and_then(|status| status.phase.as_deref()), Some("Succeeded" | "Failed"))
}

fn node_of(pod: &Pod) -> Option<&str> {
    pod.spec.as_ref()?.node_name.as_deref()
}

pub fn volume_for<'a>(claim: &str, pod: &'a Pod) -> Option<&'a Volume> {
    let mut volumes = pod.spec.as_ref()?.volumes.iter().flatten();
    volumes.find(|volume| volume.persistent_volume_claim.as_ref().is_some_and(|found| found.claim_name == claim))
}

#[cfg(test)]
mod tests {
    use k8s_openapi::DeepMerge;
    use serde_json::{Value, json};

    use super::*;

    fn pod(name: &str, claim: &str, labels: Value) -> Pod {
        let volumes = json!([{"name": "v", "persistentVolumeClaim": {"claimName": claim}}]);
        let spec = json!({"nodeName": format!("node-of-{name}"), "volumes": volumes, "tolerations": [{"key": "db"}]});
        serde_json::from_value(json!({"metadata": {"name": name, "labels": labels}, "spec": spec})).unwrap()
    }

    fn placed(mode: &str, pods: &[Pod]) -> String {
        let claim = json!({"metadata": {"name": "data"}, "spec": {"accessModes": [mode]}});
        let (mut settings, claim) = (PodSettings::default(), serde_json::from_value(claim).unwrap());
        join(&mut settings, &claim, pods);
        let (mut from_essentials, slim) =
            (PodSettings::default(), Vec::from_iter(pods.iter().cloned().filter_map(essentials)));
        join(&mut from_essentials, &claim, &slim);
        assert_eq!(from_essentials, settings);
        json!(settings).to_string()
    }

    #[test]
    fn a_run_follows_the_labels_that_name_the_user_and_otherwise_its_node() {
        let user = pod("a", "data", json!({"app": "db", "pod-template-hash": "1"}));
        let alone = placed("ReadWriteOnce", std::slice::from_ref(&user));
        assert!(alone.contains(r#""matchLabels":{"app":"db"}"#) && alone.contains(r#"[{"key":"db"}]"#), "{alone}");

        let among_twins = placed("ReadWriteOnce", &[user.clone(), pod("b", "other", json!({"app": "db"}))]);
        assert!(among_twins.contains(r#"["node-of-a"]"#) && !among_twins.contains("podAffinity"), "{among_twins}");

        assert_eq!(placed("ReadWriteMany", &[user]), r#"{"securityContext":{"seLinuxChangePolicy":"Recursive"}}"#);
        assert_eq!(placed("ReadWriteOnce", &[pod("run", "data", json!({SCHEDULE: "db"}))]), "{}");
    }

    fn with(mut pod: Pod, spec: Value) -> Pod {
        pod.spec.as_mut().unwrap().merge_from(serde_json::from_value(spec).unwrap());
        pod
    }

    fn container(uid: i64, mut mount: Value) -> Value {
        (mount["name"], mount["mountPath"]) = (json!("v"), json!("/data"));
        json!({"name": format!("c{uid}"), "securityContext": {"runAsUser": uid}, "volumeMounts": [mount]})
    }

    #[test]
    fn the_user_is_that_of_the_container_and_the_pod_that_write() {
        let (exporter, database) = (container(65534, json!({"readOnly": true})), container(999, json!({})));
        let logs = container(101, json!({"subPath": "logs"}));
        let pods = [
            with(pod("a", "data", json!({})), json!({"containers": [exporter]})),
            with(pod("b", "data", json!({})), json!({"containers": [exporter, logs, database]})),
        ];
        let uid = |pods: &[Pod]| credentials("data", user_of("data", pods).unwrap()).unwrap().run_as_user;
        assert_eq!([uid(&pods), uid(&pods[..1])], [Some(999), Some(65534)]);
    }

    #[test]
    fn a_run_takes_the_selinux_level_of_the_pvcs_user() {
        let context = json!({"securityContext": {"seLinuxOptions": {"level": "s0:c1,c2"}}});
        assert!(placed("ReadWriteMany", &[with(pod("a", "data", json!({})), context)]).contains("s0:c1,c2"));
    }

    #[test]
    fn the_driver_is_asked_for_read_only_access_only_where_that_is_needed() {
        let is_read_only = |mode: &str, fs_group: Option<i64>, user| {
            let claim = json!({"metadata": {"name": "data"}, "spec": {"accessModes": [mode]}});
            let spec = json!({"containers": [container(7, json!({}))], "securityContext": {"fsGroup": fs_group}});
            attaches_read_only(
                &serde_json::from_value(claim).unwrap(),
                &[with(pod("a", "data", json!({})), spec)],
                user,
            )
        };
        assert!(!is_read_only("ReadWriteOnce", None, DefaultUser::Fixed));
        assert!(!is_read_only("ReadWriteOnce", Some(7), DefaultUser::Assigned));
        assert!(is_read_only("ReadWriteOnce", None, DefaultUser::Assigned));
        assert!(is_read_only("ReadOnlyMany", None, DefaultUser::Fixed));
    }

    #[test]
    fn a_run_has_the_volume_mounted_with_a_level_only_if_the_pvcs_user_has() {
        let relabels =
            |spec| placed("ReadWriteMany", &[with(pod("a", "data", json!({})), spec)]).contains(RELABEL_FILES);
        let level = json!({"level": "s0:c1,c2"});
        assert!(!relabels(json!({"securityContext": {"seLinuxOptions": level}})));
        assert!(relabels(json!({"securityContext": {"seLinuxOptions": level, "seLinuxChangePolicy": "Recursive"}})));
        assert!(relabels(json!({"securityContext": {"seLinuxChangePolicy": "MountOption"}})));
        let mut privileged = container(0, json!({}));
        privileged["securityContext"] = json!({"privileged": true, "seLinuxOptions": level});
        assert!(relabels(json!({"containers": [privileged]})));
    }
}
