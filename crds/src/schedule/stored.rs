//! A BorgBackupSchedule as it is stored in the cluster, where its spec or status may be malformed.

use borg_contract::{
    job::{BackupRequest, objects::SavedObjects},
    names::{RepositoryId, ScheduleId},
    values::text::sha256,
};
use kube::{
    Resource,
    core::{ObjectMeta, TypeMeta},
};
use serde::{Deserialize, Serialize};

use super::{BorgBackupSchedule, Method, ScheduleSpec, ScheduleStatus};
use crate::{
    Lenient,
    names::{MetadataExt, PARENT_SCHEDULE, PINNED_REPOSITORY, RUN_REQUESTED, RUN_STARTED},
};

/// A [`BorgBackupSchedule`] that always deserializes, so that one malformed object does not break a whole list.
#[derive(Clone, Debug, Deserialize, PartialEq, Resource, Serialize)]
#[resource(inherit = "BorgBackupSchedule")]
pub struct StoredSchedule {
    #[serde(flatten)]
    types: Option<TypeMeta>,
    pub metadata: ObjectMeta,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub spec: Option<Lenient<ScheduleSpec>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub status: Option<Lenient<ScheduleStatus>>,
}

impl StoredSchedule {
    pub fn new(metadata: ObjectMeta, spec: ScheduleSpec) -> Self {
        let types = TypeMeta { api_version: Self::api_version(&()).into(), kind: Self::kind(&()).into() };
        Self { types: Some(types), metadata, spec: Some(Lenient::Valid(spec)), status: None }
    }

    pub fn id(&self) -> ScheduleId {
        ScheduleId::new(self.metadata.namespace.as_deref().unwrap_or_default(), self.name_str())
            .also_known_as(self.child_name().as_deref())
    }

    fn child_name(&self) -> Option<String> {
        Some(format!("{}/{}", self.parent()?, self.spec().ok()?.claim_name()?))
    }

    /// The spec, or what is wrong with it.
    pub fn spec(&self) -> Result<&ScheduleSpec, String> {
        self.spec.as_ref().ok_or("it has no spec")?.valid()
    }

    pub fn status(&self) -> Option<&ScheduleStatus> {
        self.status.as_ref()?.valid().ok()
    }

    /// The status, unless it describes an earlier generation.
    pub fn current_status(&self) -> Option<&ScheduleStatus> {
        self.status().filter(|status| status.observed_generation == self.metadata.generation)
    }

    pub fn repository(&self) -> Option<RepositoryId> {
        Some(self.spec().ok()?.repository(self.metadata.namespace.as_ref()?))
    }

    /// Borg's ID of the repository, if a run has recorded it for the current destination.
    pub fn pinned_repository(&self) -> Option<&str> {
        let (url, id) = self.annotation(PINNED_REPOSITORY)?.split_once(' ')?;
        (url == self.repository()?.url()).then_some(id)
    }

    pub fn backup_request(&self, spec: &ScheduleSpec) -> BackupRequest {
        let (id, source) = (self.id(), spec.source.clone().unwrap_or_default());
        let is_clone = source.is_cloned();

        BackupRequest {
            url: spec.repository(&id.namespace).url(),
            series: id.series(),
            schedule_uid: self.uid_str().to_owned(),
            is_dump: source.dump.is_some() || source.objects.is_some(),
            objects: source.objects.map(|_| SavedObjects::default()),
            paths: source.paths,
            excludes: source.excludes,
            rules: spec.rules(),
            schedule_created: self.metadata.creation_timestamp.as_ref().map(|time| time.0),
            drills: self.status().map(ScheduleStatus::drills).unwrap_or_default(),
            change_detection: source.change_detection.unwrap_or_default(),
            is_without_cache: false,
            is_clone,
            accepts_changes: source.method == Some(Method::Live),
            child_name: self.child_name(),
            exclude_caches: source.exclude_caches,
            compression: spec.compression.clone(),
            claim: None,
        }
    }

    /// Whether this schedule could initialise a repository with another Secret than that of `other`.
    pub fn has_other_passphrase_than(&self, other: &Self) -> bool {
        let secret = |schedule: &Self| {
            let reference = &schedule.spec().ok()?.passphrase_secret_ref;
            Some((schedule.id().namespace, reference.name.clone(), reference.key().to_owned()))
        };
        self.spec().is_ok_and(|spec| !spec.is_access_only()) && secret(self) != secret(other)
    }

    pub fn has_selector(&self) -> bool {
        self.spec().is_ok_and(|spec| spec.claim_selector().is_some())
    }

    /// The name of the schedule whose selector this schedule was created for.
    pub fn parent(&self) -> Option<&str> {
        self.label(PARENT_SCHEDULE)
    }

    /// A request for a run that has not been started yet.
    pub fn open_request(&self) -> Option<&str> {
        self.annotation(RUN_REQUESTED).filter(|request| Some(*request) != self.annotation(RUN_STARTED))
    }

    /// The request for a run without the cache, which replaces the Job `job` if the cache keeps that from starting.
    pub fn replacement_request(&self, job: &str) -> String {
        format!("instead of {job}")
    }

    /// The name of the Job for `request`. It is deterministic, so that the Job is never created twice.
    pub fn job_for(&self, request: &str) -> String {
        format!("{}-{:.10}", self.name_str(), sha256(&format!("{} {request}", self.uid_str())))
    }
}
