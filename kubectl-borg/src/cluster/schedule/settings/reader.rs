//! Chooses the user that reads a schedule's PVC, from the pod that uses it.

use anyhow::{Context, Result, bail};
use borg_cluster::workloads::placement;
use borg_contract::{names::ScheduleId, values::text::is_dotted_name};
use borg_crds::{names::MetadataExt, schedule::ScheduleSpec};
use k8s_openapi::api::core::v1::{PersistentVolumeClaim, Pod, PodSecurityContext};
use kube::api::ListParams;

use crate::{cluster::Cluster, terminal::output};

/// The pod that uses the PVC. Fails if there is no such PVC.
pub async fn application(cluster: &Cluster, claim: &str) -> Result<Option<Pod>> {
    let namespace = &cluster.namespace;
    let missing = || {
        format!("the namespace {namespace} has no PersistentVolumeClaim {claim}. See `kubectl get pvc -n {namespace}`.")
    };
    if !is_dotted_name(claim) {
        bail!(missing());
    }
    cluster.get::<PersistentVolumeClaim>(claim).await?.with_context(missing)?;
    let pods = cluster.call(cluster.api::<Pod>().list(&ListParams::default())).await?.items;
    Ok(placement::user_of(claim, &pods).cloned())
}

/// Returns the security context of the pod that uses the PVC. `run_as` overrides its user and group.
pub async fn credentials(
    cluster: &Cluster,
    claim: &str,
    user: Option<&Pod>,
    run_as: Option<PodSecurityContext>,
) -> Result<Option<PodSecurityContext>> {
    let user = user.and_then(|pod| Some((pod.name_str(), placement::credentials(claim, pod)?)));
    let Some((pod, mut found)) = user else {
        if run_as.is_some() {
            return Ok(run_as);
        }
        let user =
            cluster.default_user().await?.id().map_or("that the cluster assigns".to_owned(), |id| id.to_string());
        output::warning(&format!(
            "no pod uses the PVC {claim}, so backups read it as the user {user}. To use another user, pass --run-as \
             UID."
        ));
        return Ok(None);
    };
    let may_be_root = found.run_as_non_root.take() != Some(true);
    if let Some(PodSecurityContext { run_as_user, run_as_group, .. }) = run_as {
        return Ok(Some(PodSecurityContext { run_as_user, run_as_group, ..found }));
    }
    match (found.run_as_user, may_be_root) {
        (Some(uid), _) => output::note(&format!("Backups read the PVC {claim} as the user {uid}, like the pod {pod}.")),
        (None, true) => output::note(&format!(
            "The pod {pod} does not set a user, so backups read the PVC {claim} as root. To use another user, pass \
             --run-as UID."
        )),
        (None, false) => bail!(
            "the pod {pod} takes its user from its image, so the user that can read the PVC {claim} is unknown. Pass \
             that user with --run-as UID."
        ),
    }
    found.run_as_user.get_or_insert(0);
    Ok(Some(found))
}

/// A warning, unless the schedule says how it detects changes, that each start of `pod` makes a run read every file.
pub fn rereading_advice(schedule: &ScheduleId, spec: &ScheduleSpec, pod: &Pod) -> Option<String> {
    let is_undecided = spec.source.as_ref()?.change_detection.is_none() && !spec.is_cloned();
    (is_undecided && placement::changes_every_ctime(pod)).then(|| {
        format!(
            "Each time the pod {} starts, Kubernetes applies its fsGroup to every file, and the next backup then reads \
             all files again. To avoid that, set securityContext.fsGroupChangePolicy to OnRootMismatch in the pod's \
             template. If you cannot, and the application never changes a file while keeping its modification time, \
             run {}.",
            pod.name_str(),
            schedule.command("set", " --change-detection mtime")
        )
    })
}
