//! The spec of a BorgBackupSchedule. The comments on fields become the descriptions in the CRD.

use borg_contract::{
    job::{Retention, Rules},
    names::RepositoryId,
    values::{
        cron::{Timetable, TimetableError},
        period::Period,
    },
};
use k8s_openapi::{api::core::v1::Container, apimachinery::pkg::apis::meta::v1::LabelSelector};
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{DumpVolume, ScheduleStatus, Source};
use crate::repository::PodSettings;

/// What to back up, to which repository, when, and which archives to keep.
#[derive(Clone, CustomResource, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[kube(
    group = "kopf.dev",
    version = "v1",
    kind = "BorgBackupSchedule",
    namespaced,
    shortname = "borgschedule",
    category = "borg",
    status = "ScheduleStatus",
    doc = "Backs up PersistentVolumeClaims, a database dump or a namespace's objects to a BorgBackupRepository."
)]
#[serde(rename_all = "camelCase")]
pub struct ScheduleSpec {
    /// The BorgBackupRepository to back up to.
    /// A repository in another namespace must list the schedule's namespace in its spec.allowedNamespaces.
    pub destination: Destination,

    /// What to back up: a PersistentVolumeClaim (PVC), several PVCs, the files that a dump container writes,
    /// or the namespace's objects.
    /// A schedule without a source never runs. It only gives restores access to the repository.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub source: Option<Source>,

    /// The Secret that holds the repository's passphrase. The operator never changes or deletes this Secret.
    pub passphrase_secret_ref: SecretKey,

    /// When to run: a cron schedule with five fields, or @hourly, @daily, @weekly, @monthly or @yearly.
    /// If it is not set, the backup runs once, immediately.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub schedule: Option<String>,

    /// The time zone of the cron schedule and of retention, such as Europe/Berlin. Defaults to UTC.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub time_zone: Option<String>,

    /// How many of the newest complete archives are always kept. Defaults to 20, and must be at least 1.
    /// If spec.retention is not set either, the last archive of each of the last 14 days is kept too.
    /// This also applies when spec.retention is set: the archives that it selects are kept in addition to these.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<i32>")]
    pub keep: Option<u32>,

    /// Older archives to keep in addition to the newest spec.keep archives (20 by default).
    /// Each rule keeps the last archive of that many hours, days, weeks, months or years, in spec.timeZone.
    /// A period does not count if it has no archive, or if keep or a shorter rule already keeps its last archive.
    /// While there are too few periods to satisfy a rule, the oldest archive is kept as well.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub retention: Option<Retention>,

    /// How Borg compresses new data, as in `borg create --compression`, such as zstd,3. Defaults to lz4.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub compression: Option<String>,

    /// Restores the newest archive regularly, to prove that it can be restored. The condition Restorable has the result.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub drill: Option<Drill>,

    /// Tells a monitoring service when a run starts, succeeds and fails.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ping: Option<Ping>,

    /// The ServiceAccount of the schedule's pods. Only a dump container, or a run that saves objects, gets its token.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(regex(pattern = "^[a-z0-9][-.a-z0-9]*$"), length(max = 253))]
    pub service_account_name: Option<String>,

    /// If true, no more scheduled runs or drills start. A run that has already started continues.
    /// If a run was missed while the schedule was suspended, it starts as soon as you resume the schedule.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub suspend: bool,

    /// The time limit for a run, including its waiting time and retries. Defaults to 12h. Never means no limit.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub deadline: Option<Period>,

    /// How many times a failed run is retried. Defaults to 2.
    /// A run is not retried if that cannot help, for example when the passphrase is wrong.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 0, max = 100))]
    pub retries: Option<i32>,

    /// Settings for the PVC that stores Borg's cache between runs.
    /// If this is not set, a source PVC of less than 1Gi gets no cache.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cache: Option<Cache>,

    /// Settings for the pods that run the backups.
    /// An fsGroup is applied as a supplemental group, so that Kubernetes does not change the source's files.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pod: Option<PodSettings>,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
pub struct Destination {
    /// The name of the BorgBackupRepository.
    #[schemars(regex(pattern = "^[a-z]([-a-z0-9]*[a-z0-9])?$"), length(max = 63))]
    pub name: String,

    /// The namespace of the BorgBackupRepository. Defaults to the schedule's namespace.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(regex(pattern = "^[-a-z0-9]+$"), length(max = 63))]
    pub namespace: Option<String>,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
pub struct SecretKey {
    /// The name of a Secret in the schedule's namespace.
    #[schemars(regex(pattern = "^[a-z0-9][-.a-z0-9]*$"), length(max = 253))]
    pub name: String,

    /// The key in the Secret that holds the passphrase. Defaults to `passphrase`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub key: Option<String>,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
pub struct Drill {
    /// When to run a drill: a cron schedule, in the time zone of spec.timeZone. Drills begin after the first backup.
    /// If it is not set, a drill runs only with `kubectl borg schedule drill`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub schedule: Option<String>,

    /// A container that finds the restored files in /restore, and must exit with 0. It has the same fields as a
    /// container in a pod, except volumeMounts. Without it, a drill reads and decrypts the archive, and writes nothing.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub check: Option<Container>,

    /// Gives each drill a new volume for /restore. Without it, /restore is on the node's disk.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub volume: Option<DumpVolume>,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Ping {
    /// The Secret with the URL. A run requests URL/start when it starts, URL when it has made a backup, and URL/fail
    /// otherwise. The name of the source PVC replaces {claim} in the URL.
    pub url_secret_ref: UrlSecretKey,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
pub struct UrlSecretKey {
    /// The name of a Secret in the schedule's namespace.
    #[schemars(regex(pattern = "^[a-z0-9][-.a-z0-9]*$"), length(max = 253))]
    pub name: String,

    /// The key in the Secret that holds the URL. Defaults to `url`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub key: Option<String>,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Cache {
    /// The size of the cache PVC. Defaults to a fiftieth of the source PVC, from 256Mi to 8Gi, or to 1Gi for a dump.
    /// Changing it has no effect once the PVC exists.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(regex(pattern = "^[1-9][0-9]{0,5}[MGT]i?$"))]
    pub storage: Option<String>,

    /// The StorageClass of the cache PVC. Defaults to that of the source PVC, unless the source is shared between nodes
    /// or was provisioned by hand, and otherwise to the cluster's default.
    /// Changing it has no effect once the PVC exists.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub storage_class_name: Option<String>,
}

/// What a schedule is for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Purpose<'a> {
    Backup(&'a Source),
    /// The schedule never runs, and only gives restores an ssh key for the repository. `restore --from` creates one.
    AccessOnly,
}

impl ScheduleSpec {
    pub const DEFAULT_KEEP: u32 = 20;
    const DEFAULT_RECENT_DAYS: u32 = 14;
    pub const DEFAULT_RETRIES: i32 = 2;
    /// The children of a selector share the repository's lock, and each reads the others' archives into its cache.
    pub const MAX_SELECTED_CLAIMS: usize = 50;
    const DEFAULT_DEADLINE_SECONDS: i64 = 12 * 3600;

    pub fn repository(&self, own_namespace: &str) -> RepositoryId {
        RepositoryId::new(self.destination.namespace.as_deref().unwrap_or(own_namespace), &self.destination.name)
    }

    pub fn access_only(destination: Destination, passphrase_secret_ref: SecretKey) -> Self {
        Self { destination, passphrase_secret_ref, ..Self::default() }
    }

    pub fn purpose(&self) -> Purpose<'_> {
        self.source.as_ref().map_or(Purpose::AccessOnly, Purpose::Backup)
    }

    pub fn is_access_only(&self) -> bool {
        self.purpose() == Purpose::AccessOnly
    }

    pub fn claim_name(&self) -> Option<&str> {
        self.source.as_ref()?.claim_name.as_deref()
    }

    /// The source PVC, or the PVCs that the dump mounts.
    pub fn read_claims(&self) -> impl Iterator<Item = &str> {
        let volumes = self.source.iter().flat_map(|source| &source.volumes);
        let of_dump = volumes.filter_map(|volume| Some(volume.persistent_volume_claim.as_ref()?.claim_name.as_str()));
        self.claim_name().into_iter().chain(of_dump)
    }

    pub fn claim_selector(&self) -> Option<&LabelSelector> {
        self.source.as_ref()?.claim_selector.as_ref()
    }

    /// The source of the schedule's own runs. A schedule with a selector has none, because its children run.
    pub fn own_source(&self) -> Option<&Source> {
        self.source.as_ref().filter(|source| source.claim_selector.is_none())
    }

    pub fn rules(&self) -> Rules {
        let retention = self.retention.clone().unwrap_or_default();
        let is_default = self.keep.is_none() && retention == Retention::default();
        let time_zone = self.time_zone.as_deref().map(str::trim).filter(|name| !name.is_empty()).map(str::to_owned);
        let recent_days = if is_default { Self::DEFAULT_RECENT_DAYS } else { 0 };
        Rules { keep: self.keep.unwrap_or(Self::DEFAULT_KEEP), retention, recent_days, time_zone }
    }

    pub fn saves_objects(&self) -> bool {
        self.source.as_ref().is_some_and(|source| source.objects.is_some())
    }

    pub fn is_cloned(&self) -> bool {
        self.source.as_ref().is_some_and(Source::is_cloned)
    }

    /// `None` for a schedule that runs once.
    pub fn timetable(&self) -> Result<Option<Timetable>, TimetableError> {
        self.timetable_of(self.schedule.as_deref())
    }

    /// The times at which runs really start. `None` if the schedule is suspended, or has no valid cron schedule.
    pub fn active_timetable(&self) -> Option<Timetable> {
        if self.suspend { None } else { self.timetable().ok()? }
    }

    /// `None` if drills run only on request.
    pub fn drill_timetable(&self) -> Result<Option<Timetable>, TimetableError> {
        self.timetable_of(self.drill.as_ref().and_then(|drill| drill.schedule.as_deref()))
    }

    /// The time limit of a run or a drill, or `None` if there is none.
    pub fn deadline_seconds(&self) -> Option<i64> {
        let seconds = |deadline: &Period| deadline.length()?.as_secs().try_into().ok();
        self.deadline.as_ref().map_or(Some(Self::DEFAULT_DEADLINE_SECONDS), seconds)
    }

    fn timetable_of(&self, line: Option<&str>) -> Result<Option<Timetable>, TimetableError> {
        let line = line.filter(|line| !line.trim().is_empty());
        line.map(|line| Timetable::new(line, self.time_zone.as_deref())).transpose()
    }
}

impl SecretKey {
    /// The command that prints the passphrase.
    pub fn print_command(&self, namespace: &str) -> String {
        let (name, key) = (&self.name, self.key());
        format!(
            "kubectl get secret {name} -n {namespace} -o go-template='{{{{index .data \"{key}\" | base64decode}}}}'"
        )
    }

    pub const DEFAULT_KEY: &str = "passphrase";

    pub fn key(&self) -> &str {
        self.key.as_deref().unwrap_or(Self::DEFAULT_KEY)
    }
}

impl UrlSecretKey {
    pub fn key(&self) -> &str {
        self.key.as_deref().unwrap_or("url")
    }
}
