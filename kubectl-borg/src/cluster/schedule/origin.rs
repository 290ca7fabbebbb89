//! The flags with which `restore`, `archives`, `ls` and `cat` choose a repository and an archive, and reach them.

use std::fmt;

use anyhow::{Result, anyhow};
use borg_cluster::workloads::{job::JobBuilder, pods::DefaultUser};
use borg_contract::{
    job::{ArchiveChoice, JobRequest, reading::ArchiveEntry},
    names::ScheduleId,
    values::{archive_path::ArchivePath, period::parse_past},
};
use borg_crds::{names::MetadataExt, repository::PodSettings, schedule::StoredSchedule};
use clap::{
    Args,
    builder::{OsStringValueParser, TypedValueParser},
};
use jiff::Timestamp;
use k8s_openapi::DeepMerge;
use serde_json::{Value, json};
use ssh_key::getrandom;

use super::{
    jobs::{Access, JobSlot, Reader},
    lookup,
    route::Route,
};
use crate::{cluster::Cluster, terminal::interruption::unless_interrupted};

#[derive(Args, Clone, Default)]
pub struct Origin {
    /// The name of the archive [default: the newest complete archive]
    #[arg(long)]
    pub archive: Option<String>,
    /// Use the newest archive made up to this time, date or age, such as 2026-12-24T12:00:00Z or 3d
    #[arg(long, value_name = "TIME", conflicts_with = "archive", value_parser = |text: &str| parse_past(text, Timestamp::now()))]
    pub before: Option<Timestamp>,
    #[command(flatten)]
    pub route: Route,
    /// Settings for the Jobs' pods as JSON or YAML, in the format of a schedule's spec.pod, such as '{nodeSelector:
    /// {disk: ssd}}'
    #[arg(long, value_name = "SETTINGS", value_parser = lookup::pod_settings)]
    pod: Option<Value>,
    /// Accept an archive that fails borg's authentication, such as one that was renamed with Borg 1.2.4 or older
    #[arg(long)]
    allow_unauthenticated: bool,
}

/// The schedule that made some archives, written as `NAME`, `NAMESPACE.NAME` or either of those with `/PVC`.
#[derive(Clone)]
pub struct Maker {
    schedule: String,
    pub claim: Option<String>,
}

impl From<String> for Maker {
    fn from(text: String) -> Self {
        let (schedule, claim) = text.split_once('/').map_or((text.as_str(), None), |(name, claim)| (name, Some(claim)));
        Self { schedule: schedule.to_owned(), claim: claim.map(str::to_owned) }
    }
}

impl fmt::Display for Maker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.schedule)?;
        self.claim.iter().try_for_each(|claim| write!(f, "/{claim}"))
    }
}

impl Maker {
    pub fn id(&self, own_namespace: &str) -> ScheduleId {
        let (namespace, name) = self.schedule.split_once('.').unwrap_or((own_namespace, &self.schedule));
        let id = ScheduleId::new(namespace, name);
        self.claim.as_ref().map_or(id.clone(), |claim| id.child(claim))
    }

    /// Replaces the name of a PVC with that of its schedule. With --from, a name is always that of a series.
    pub async fn resolve(&mut self, cluster: &Cluster, route: &Route) -> Result<()> {
        if route.from.is_none() {
            *self = cluster.schedule_meant(&self.to_string()).await?.into();
        }
        Ok(())
    }

    /// The name of the PVC or of the schedule.
    pub fn short_name(&self) -> &str {
        self.claim.as_deref().or(self.schedule.rsplit('.').next()).unwrap_or_default()
    }

    /// A child schedule is deleted with its PVC. Its parent then gives access to its archives, unless those are in
    /// another repository. In that case the result has the child's former spec, and no uid.
    pub async fn schedule(&self, cluster: &Cluster) -> Result<StoredSchedule> {
        let parent = cluster.schedule(&self.schedule).await;
        let parent = parent.map_err(|error| anyhow!("{error:#} To do without a schedule, pass --from REPOSITORY."))?;
        let Some(claim) = &self.claim else { return Ok(parent) };
        let child = cluster.get(&parent.id().child(claim).name).await?;
        let former =
            || Some(StoredSchedule::new(cluster.metadata(parent.name_str()), parent.former_child_elsewhere(claim)?));
        Ok(child.or_else(former).unwrap_or(parent))
    }
}

pub fn archive_path() -> impl TypedValueParser<Value = ArchivePath> {
    OsStringValueParser::new().try_map(|typed| ArchivePath::from_typed(&typed))
}

impl Origin {
    pub fn of(route: Route, pod: Option<Value>) -> Self {
        Self { route, pod, ..Self::default() }
    }

    pub fn choice(&self, cluster: &Cluster, maker: Option<&Maker>, paths: &[ArchivePath]) -> ArchiveChoice {
        let series = maker.map(|maker| maker.id(&cluster.namespace).series());
        ArchiveChoice {
            series,
            archive: self.archive.clone(),
            before: self.before,
            paths: paths.to_vec(),
            ..Default::default()
        }
    }

    /// The schedule whose key reaches one archive of `maker`. `None` with --from.
    pub async fn schedule(&self, cluster: &Cluster, maker: Option<&Maker>) -> Result<Option<StoredSchedule>> {
        let (Some(maker), None) = (maker, &self.route.from) else { return Ok(None) };
        let schedule = maker.schedule(cluster).await?;
        if maker.claim.is_none() && self.archive.is_none() {
            lookup::ensure_one_source(&schedule)?;
        }
        Ok(Some(schedule))
    }

    /// Calls `work` with a pod that reads archives, and deletes that pod afterwards.
    pub async fn with_reader<T>(
        &self,
        cluster: &Cluster,
        schedule: Option<&StoredSchedule>,
        work: impl AsyncFn(&Reader<'_>) -> Result<T>,
    ) -> Result<T> {
        let random = getrandom::u64().map_err(|error| anyhow!("cannot choose a name for a Job: {error}"))?;
        self.with_reader_named(cluster, schedule, format!("borg-read-{random:016x}"), work).await
    }

    /// A command that is killed leaves its Job and its temporary schedule behind, until the next one uses their name.
    pub async fn with_reader_named<T>(
        &self,
        cluster: &Cluster,
        schedule: Option<&StoredSchedule>,
        name: String,
        work: impl AsyncFn(&Reader<'_>) -> Result<T>,
    ) -> Result<T> {
        let slot = JobSlot::new(cluster, name, "the reading of an archive".to_owned(), self.route.deadline());
        let attempt = async |access: &Access| {
            let reading = async {
                access.obtain(cluster, &slot.deadline).await?;
                let (settings, user) = (self.pod_settings(access)?, cluster.default_user().await?);
                let builder = self.builder(cluster, access, &settings, user, &JobRequest::StandBy).await?;
                work(&Reader::start(cluster, access, &slot, builder).await?).await
            };
            let outcome = unless_interrupted(reading).await;
            let cleaned = slot.remove().await.and(access.give_up(cluster).await);
            outcome.and_then(|value| cleaned.map(|()| value))
        };
        self.route.with_access(cluster, schedule, &slot.name, attempt).await
    }

    /// Every archive of the repository, oldest first.
    /// Also returns whether the server has said that the repository is damaged.
    pub async fn list_archives(
        &self,
        cluster: &Cluster,
        schedule: Option<&StoredSchedule>,
    ) -> Result<(Vec<ArchiveEntry>, bool)> {
        self.with_reader(cluster, schedule, async |reader| reader.archives().await).await
    }

    /// The schedule whose key reaches every archive of `maker`, whose name is resolved first. `None` with --from.
    pub async fn key_owner(&self, cluster: &Cluster, maker: &mut Maker) -> Result<Option<StoredSchedule>> {
        maker.resolve(cluster, &self.route).await?;
        if self.route.from.is_some() { Ok(None) } else { maker.schedule(cluster).await.map(Some) }
    }

    /// Whether --archive and --before let `archive` through.
    pub fn admits(&self, archive: &ArchiveEntry) -> bool {
        self.archive.as_ref().is_none_or(|name| archive.name == *name)
            && self.before.is_none_or(|time| archive.time <= time)
    }

    /// The schedule's pod settings, with those of --pod on top.
    pub fn pod_settings(&self, access: &Access) -> Result<PodSettings> {
        let mut settings = json!(access.spec.pod.clone().unwrap_or_default());
        settings.merge_from(self.pod.clone().unwrap_or_else(|| json!({})));
        Ok(serde_json::from_value(settings)?)
    }

    pub async fn builder(
        &self,
        cluster: &Cluster,
        access: &Access,
        settings: &PodSettings,
        user: DefaultUser,
        request: &JobRequest,
    ) -> Result<JobBuilder> {
        let builder = access.builder(cluster, settings, user, request).await?;
        let workaround = if self.allow_unauthenticated { "ignore_invalid_archive_tam" } else { "" };
        Ok(builder.with_variable("BORG_WORKAROUNDS", workaround))
    }
}
