//! What users declare. The comments on fields become the descriptions in the CRD.

use k8s_openapi::api::core::v1::{Container, Volume};
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::ScheduleStatus;
use crate::{
    api::repository::PodSettings,
    names::RepositoryId,
    values::{
        cron::{Timetable, TimetableError},
        period::Period,
    },
};

/// What is backed up, where to, when, and for how long it is kept.
#[derive(Clone, CustomResource, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[kube(
    group = "kopf.dev",
    version = "v1",
    kind = "BorgBackupSchedule",
    namespaced,
    shortname = "borgschedule",
    category = "borg",
    status = "ScheduleStatus",
    doc = "Backs a claim or a dump up to a BorgBackupRepository."
)]
#[serde(rename_all = "camelCase")]
pub struct ScheduleSpec {
    /// The BorgBackupRepository. One in another namespace must list this one in allowedNamespaces.
    pub destination: Destination,

    /// A claim or a dump. Without one nothing runs, and the schedule only gives restores access.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub source: Option<Source>,

    /// The repository's passphrase. The Secret is never changed or deleted.
    pub passphrase_secret_ref: SecretKey,

    /// Five cron fields, or @hourly, @daily, @weekly, @monthly or @yearly. Without one it runs once, now.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub schedule: Option<String>,

    /// The zone of the cron line, such as Europe/Berlin. The default is UTC.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub time_zone: Option<String>,

    /// How many of the latest archives are kept: 20 by default, and at least 1.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<i32>")]
    pub keep: Option<u32>,

    /// On top of keep, the last archive of so many periods is kept. They are counted in UTC.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub retention: Option<Retention>,

    /// Stops the runs by the clock. One that has begun goes on. On resuming, one that was missed begins at once.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub suspend: bool,

    /// How long a run may take, with its waiting and its retries: 12h by default, or Never.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub deadline: Option<Period>,

    /// How often a run that fails is tried again: 2 by default. One that cannot succeed is not.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 0, max = 100))]
    pub retries: Option<i32>,

    /// The claim that keeps borg's cache between runs.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cache: Option<Cache>,

    /// Settings for the pods of its runs. An fsGroup becomes a supplemental group, so that the source is not changed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pod: Option<PodSettings>,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
pub struct Destination {
    /// The repository's name.
    #[schemars(regex(pattern = "^[a-z]([-a-z0-9]*[a-z0-9])?$"), length(max = 63))]
    pub name: String,

    /// Its namespace, if not the schedule's.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(regex(pattern = "^[-a-z0-9]+$"), length(max = 63))]
    pub namespace: Option<String>,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Source {
    /// A claim in this namespace, which is mounted read-only.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(regex(pattern = "^[a-z0-9][-.a-z0-9]*$"), length(max = 253))]
    pub claim_name: Option<String>,

    /// A container, as in a pod, that writes files into /dump. They are archived only if it succeeds.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub dump: Option<Container>,

    /// Volumes for the dump's volumeMounts, as in a pod.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(with = "Vec<serde_json::Map<String, serde_json::Value>>")]
    pub volumes: Vec<Volume>,

    /// What to back up, relative to the source's root. The default is all of it. A missing path fails the run.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub paths: Vec<String>,

    /// Borg's patterns for what to leave out, relative to the source's root, such as cache or *.tmp.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub excludes: Vec<String>,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
pub struct SecretKey {
    /// A Secret in this namespace.
    #[schemars(regex(pattern = "^[a-z0-9][-.a-z0-9]*$"), length(max = 253))]
    pub name: String,

    /// The entry in it. The default is passphrase.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub key: Option<String>,
}

/// For each of so many periods, in UTC, the last archive in it is kept.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
pub struct Retention {
    /// Hours.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<i32>", range(min = 0))]
    pub hourly: Option<u32>,
    /// Days.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<i32>", range(min = 0))]
    pub daily: Option<u32>,
    /// Weeks, from Monday on.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<i32>", range(min = 0))]
    pub weekly: Option<u32>,
    /// Months.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<i32>", range(min = 0))]
    pub monthly: Option<u32>,
    /// Years.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<i32>", range(min = 0))]
    pub yearly: Option<u32>,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Cache {
    /// Its size: 2Gi by default. It counts only when the claim is created.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(regex(pattern = "^[1-9][0-9]{0,5}[MGT]i?$"))]
    pub storage: Option<String>,

    /// Its class, if not the cluster's default. It counts only when the claim is created.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub storage_class_name: Option<String>,
}

/// What a schedule is for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Purpose<'a> {
    Backup(&'a Source),
    /// It never runs, and only gives restores an ssh key to its repository. `restore --from` creates such a schedule.
    AccessOnly,
}

impl ScheduleSpec {
    pub const DEFAULT_KEEP: u32 = 20;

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

    /// `None` for a schedule that runs once.
    pub fn timetable(&self) -> Result<Option<Timetable>, TimetableError> {
        let line = self.schedule.as_deref().filter(|line| !line.trim().is_empty());
        line.map(|line| Timetable::new(line, self.time_zone.as_deref())).transpose()
    }
}

impl SecretKey {
    pub const DEFAULT_KEY: &str = "passphrase";

    pub fn key(&self) -> &str {
        self.key.as_deref().unwrap_or(Self::DEFAULT_KEY)
    }
}
