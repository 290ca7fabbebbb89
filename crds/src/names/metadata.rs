//! The `borg.kopf.dev` labels and annotations that the plugin and the operator share. They are stored in users'
//! clusters, so their names never change.

use std::collections::BTreeMap;

use borg_contract::names::{RepositoryId, ScheduleId};
use k8s_openapi::api::core::v1::PersistentVolume;
use kube::core::{ObjectMeta, Resource};

/// Keeps a deleted BorgBackupRepository until its purge deadline is recorded on the PVC or PV.
pub const FINALIZER: &str = "borg.kopf.dev/grace-period";

/// Label on child objects, pods and PVs: the repository's name. The operator's caches select by this label.
pub const REPOSITORY: &str = "borg.kopf.dev/repository";

/// Label on the child objects and pods of a schedule: the schedule's name.
pub const SCHEDULE: &str = "borg.kopf.dev/schedule";

/// Label on a child schedule: the name of the schedule with the selector.
pub const PARENT_SCHEDULE: &str = "borg.kopf.dev/parent-schedule";

/// Label on those Jobs and pods of a schedule that are not runs: [`DRILL_TASK`] or [`FILL_TASK`].
pub const TASK: &str = "borg.kopf.dev/task";
pub const DRILL_TASK: &str = "drill";
pub const FILL_TASK: &str = "fill";

/// Annotation on child objects and PVs, as `KIND/NAME`. The operator does not change objects that lack it.
pub const CREATED_BY: &str = "borg.kopf.dev/created-by";
/// Annotation on a BorgBackupRepository, PVC or PV: `"true"` stops all work on the repository, including a purge.
pub const PAUSED: &str = "borg.kopf.dev/paused";
/// Annotation on a BorgBackupRepository that has had a PV: the name of that PV.
pub const PROVISIONED: &str = "borg.kopf.dev/provisioned";
/// Annotation on a BorgBackupRepository that requests a retained PV back: the PV's name, or empty for the repository's
/// previous or only PV.
pub const REBIND: &str = "borg.kopf.dev/rebind";
/// Annotation on a BorgBackupRepository: `"true"` is a one-time request to replace a missing PVC with an empty one.
pub const START_EMPTY: &str = "borg.kopf.dev/start-empty";
/// Annotation on a BorgBackupRepository: each new value makes the copier test the bucket and copy at once.
pub const OFFSITE_SYNC: &str = "borg.kopf.dev/offsite-sync";
/// Annotation on a BorgBackupRepository: the IDs that `offsite release` has released, separated by commas.
pub const OFFSITE_RELEASE: &str = "borg.kopf.dev/offsite-release";
/// Annotation on a PVC: the public host key, for clients that connect after the BorgBackupRepository is deleted.
pub const HOST_KEY: &str = "borg.kopf.dev/host-key";

/// Annotation on a Deployment or CronJob: the hash of the rendered spec, and the object's generation after that write.
/// A different generation shows that someone else has edited the object.
pub const APPLIED: &str = "borg.kopf.dev/applied";

/// Annotation on a schedule: the public half of its ssh key.
pub const PUBLIC_KEY: &str = "borg.kopf.dev/public-key";
/// Annotation on a schedule: the URL and the borg ID of the repository that its first run found.
pub const PINNED_REPOSITORY: &str = "borg.kopf.dev/pinned-repository";
/// Annotation on a schedule: each new value requests one immediate run.
pub const RUN_REQUESTED: &str = "borg.kopf.dev/run-requested";
/// Annotation on a schedule: the last [`RUN_REQUESTED`] value for which a run was started.
pub const RUN_STARTED: &str = "borg.kopf.dev/run-started";
/// The request for the single run of a schedule without a cron schedule.
pub const ONCE: &str = "once";
/// Annotation on a schedule with a selector: the settings of children that are gone.
pub const CHILD_SETTINGS: &str = "borg.kopf.dev/child-settings";
/// Annotation on a child schedule: the parent's request that `schedule cancel` has withdrawn.
pub const RUN_WITHDRAWN: &str = "borg.kopf.dev/run-withdrawn";

/// Annotation on a Job: the generation of the schedule that the Job was created from.
pub const GENERATION: &str = "borg.kopf.dev/generation";
/// Annotation on the Job of a run that `schedule cancel` has stopped.
pub const CANCELLED: &str = "borg.kopf.dev/cancelled";

/// Annotation on a PVC: `Ignore` keeps `kubectl borg coverage` from reporting that it has no backup.
pub const COVERAGE: &str = "borg.kopf.dev/coverage";
/// Annotation on a PVC that a restore has begun to write to, and has not completed. No run reads such a PVC.
pub const RESTORING: &str = "borg.kopf.dev/restoring";
/// Annotation on a PVC that was restored or filled to the end: which series and which source it continues.
/// A schedule of objects has it once `recover` has brought all of them back.
pub const RESTORED: &str = "borg.kopf.dev/restored";
/// Annotation on a PVC that a restore has made under another name than the original's. A selector selects it only by
/// its labels.
pub const SCRATCH: &str = "borg.kopf.dev/scratch";
/// Annotation on a PVC that is filled from a backup: `Empty` gives it an empty volume if it has no archive.
pub const IF_NO_ARCHIVE: &str = "borg.kopf.dev/if-no-archive";
/// Annotation on a PVC that is filled from a backup: the archive to restore.
pub const ARCHIVE: &str = "borg.kopf.dev/archive";
/// Annotation on a PVC that is filled from a backup: the latest time of the archive to restore.
pub const BEFORE: &str = "borg.kopf.dev/before";
/// Annotation on a PVC that fills itself: the user that writes its files, as `UID` or `UID:GID`.
pub const RUN_AS: &str = "borg.kopf.dev/run-as";
/// Annotation on a PVC that is filled from a backup: the name of the PV that has been filled for it.
pub const FILLED_VOLUME: &str = "borg.kopf.dev/filled-volume";

/// Annotation on a BorgBackupRepository: the namespace that `recover --into` has allowed for as long as it runs.
/// On a workload: that it is part of a rehearsal, and has not been started.
pub const REHEARSAL: &str = "borg.kopf.dev/rehearsal";
/// Annotation on a Secret that the plugin made: whether its passphrase is `Generated` or `Given`.
pub const PASSPHRASE_ORIGIN: &str = "borg.kopf.dev/passphrase-origin";
/// Label and annotation on the operator's copy of a passphrase. The label holds the repository's name, and the
/// annotation holds the full record.
pub const PASSPHRASE_COPY: &str = "borg.kopf.dev/passphrase-copy";

/// Reads and writes the labels, annotations and finalizers of any object.
pub trait MetadataExt: Resource {
    fn annotation(&self, name: &str) -> Option<&str> {
        self.meta().annotations.as_ref()?.get(name).map(String::as_str)
    }

    fn label(&self, name: &str) -> Option<&str> {
        self.meta().labels.as_ref()?.get(name).map(String::as_str)
    }

    fn annotate(&mut self, name: &str, value: impl Into<String>) {
        self.meta_mut().annotations.get_or_insert_default().insert(name.to_owned(), value.into());
    }

    fn remove_annotation(&mut self, name: &str) {
        if let Some(annotations) = &mut self.meta_mut().annotations {
            annotations.remove(name);
        }
    }

    /// The object's name. Everything that an API server returns has one.
    fn name_str(&self) -> &str {
        self.meta().name.as_deref().unwrap_or_default()
    }

    /// The object's uid. Everything that an API server returns has one.
    fn uid_str(&self) -> &str {
        self.meta().uid.as_deref().unwrap_or_default()
    }

    /// The repository with the same namespace and name as this object.
    fn repository_id(&self) -> Option<RepositoryId> {
        Some(RepositoryId::new(self.meta().namespace.as_ref()?, self.meta().name.as_ref()?))
    }

    /// The schedule that this object's [`SCHEDULE`] label names.
    fn schedule_id(&self) -> Option<ScheduleId> {
        Some(ScheduleId::new(self.meta().namespace.as_ref()?, self.label(SCHEDULE)?))
    }

    fn is_deleting(&self) -> bool {
        self.meta().deletion_timestamp.is_some()
    }

    fn is_paused(&self) -> bool {
        self.annotation(PAUSED).is_some_and(|value| value.eq_ignore_ascii_case("true"))
    }

    fn has_finalizer(&self, name: &str) -> bool {
        self.meta().finalizers.iter().flatten().any(|finalizer| finalizer == name)
    }

    fn remove_finalizer(&mut self, name: &str) {
        if let Some(finalizers) = &mut self.meta_mut().finalizers {
            finalizers.retain(|finalizer| finalizer != name);
        }
    }

    fn belongs_to(&self, repository: &RepositoryId) -> bool {
        self.annotation(CREATED_BY) == Some(&created_by(repository))
    }

    /// Labels and annotates the object as belonging to the repository. Owner references are removed, because garbage
    /// collection would ignore the grace period.
    fn mark_for(&mut self, repository: &RepositoryId) {
        self.annotate(CREATED_BY, created_by(repository));
        self.meta_mut().labels.get_or_insert_default().extend(labels(repository));
        self.meta_mut().owner_references = None;
    }

    fn unmark(&mut self, repository: &RepositoryId) {
        self.remove_annotation(CREATED_BY);
        let ours = labels(repository);
        if let Some(labels) = &mut self.meta_mut().labels {
            labels.retain(|name, _| !ours.contains_key(name));
        }
    }
}

impl<K: Resource> MetadataExt for K {}

/// The labels by which the Service and the Deployment find the server's pod.
pub fn pod_selector(repository: &RepositoryId) -> BTreeMap<String, String> {
    pairs([("app.kubernetes.io/name", "borg-server"), (REPOSITORY, &repository.name)])
}

/// The labels of every child object. `app.kubernetes.io/instance` is left out, because Argo CD would prune by it.
pub fn labels(repository: &RepositoryId) -> BTreeMap<String, String> {
    let mut labels = pod_selector(repository);
    labels.extend(pairs([
        ("app.kubernetes.io/component", "repository"),
        ("app.kubernetes.io/managed-by", "borg-operator"),
        ("app.kubernetes.io/part-of", "kubectl-borg"),
    ]));
    labels
}

/// The repository that a PV is reserved for. This trusts only the PV's `claimRef`, never one of our annotations.
pub fn reserved_for(volume: &PersistentVolume) -> Option<RepositoryId> {
    let claim = volume.spec.as_ref()?.claim_ref.as_ref()?;
    Some(RepositoryId::new(claim.namespace.as_ref()?, claim.name.as_ref()?))
}

/// Metadata with nothing but the repository's namespace and name.
pub fn metadata_of(RepositoryId { namespace, name }: &RepositoryId) -> ObjectMeta {
    ObjectMeta { name: Some(name.clone()), namespace: Some(namespace.clone()), ..ObjectMeta::default() }
}

/// The metadata of a new child object.
pub fn child_metadata(repository: &RepositoryId) -> ObjectMeta {
    ObjectMeta {
        labels: Some(labels(repository)),
        annotations: Some(pairs([(CREATED_BY, &created_by(repository))])),
        ..metadata_of(repository)
    }
}

fn created_by(repository: &RepositoryId) -> String {
    format!("BorgBackupRepository/{}", repository.name)
}

pub fn pairs<const N: usize>(pairs: [(&str, &str); N]) -> BTreeMap<String, String> {
    pairs.into_iter().map(|(name, value)| (name.to_owned(), value.to_owned())).collect()
}
