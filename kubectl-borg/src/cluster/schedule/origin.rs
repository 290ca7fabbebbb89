//! The flags with which `restore`, `archives`, `ls` and `cat` choose a repository and an archive, and reach them.

use std::fmt;

use anyhow::{Result, anyhow};
use borg_cluster::workloads::{job::JobBuilder, pods::DefaultUser};
use borg_contract::{
    job::{
        ArchiveChoice, JobRequest,
        reading::{ArchiveEntry, Question},
    },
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
    jobs::{Access, JobSlot, Reader, each_line},
    lookup,
    route::Route,
};
use crate::{cluster::Cluster, terminal::interruption::unless_interrupted};

#[derive(Args)]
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
        let Some(maker) = maker.filter(|_| self.route.from.is_none()) else { return Ok(None) };
        let schedule = maker.schedule(cluster).await?;
        if maker.claim.is_none() && self.archive.is_none() {
            lookup::expect_one_source(&schedule)?;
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
        let slot = JobSlot::new(
            cluster,
            format!("borg-read-{random:016x}"),
            "the reading of an archive".to_owned(),
            self.route.deadline(),
        );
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
        let collect = |answer: &mut dyn std::io::BufRead| {
            let mut archives: Vec<ArchiveEntry> = Vec::new();
            each_line(answer, |archive| {
                archives.push(archive);
                Ok(())
            })?;
            archives.sort_by_key(|archive| archive.time);
            Ok(archives)
        };
        let (archives, report) =
            self.with_reader(cluster, schedule, async |reader| reader.ask(Question::Archives, collect).await).await?;
        Ok((archives, report.is_repository_damaged))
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
