//! The flags with which `restore`, `archives`, `ls` and `cat` choose a repository and an archive, and reach them.

use std::{cell::OnceCell, path::PathBuf, time::Duration};

use anyhow::{Result, anyhow, bail};
use borg_cluster::workloads::{job::JobBuilder, pods::DefaultUser};
use borg_contract::{
    job::{
        ArchiveChoice, JobRequest,
        reading::{ArchiveEntry, Question},
    },
    names::{RepositoryId, ScheduleId},
    values::{
        archive_path::ArchivePath,
        period::{parse_past, parse_timeout},
    },
};
use borg_crds::{
    repository::PodSettings,
    schedule::{Destination, StoredSchedule},
};
use clap::{
    Args,
    builder::{OsStringValueParser, TypedValueParser},
};
use jiff::Timestamp;
use k8s_openapi::DeepMerge;
use serde_json::{Value, json};
use ssh_key::getrandom;

use super::{
    jobs::{Access, JobFailed, JobSlot, Reader, each_line},
    lookup, passphrases,
};
use crate::{
    cluster::Cluster,
    terminal::{UsageError, interruption::unless_interrupted, output},
};

#[derive(Args)]
pub struct Origin {
    /// The name of the archive [default: the newest complete archive]
    #[arg(long)]
    pub archive: Option<String>,
    /// Use the newest archive made up to this time, date or age, such as 2026-12-24T12:00:00Z or 3d
    #[arg(long, value_name = "TIME", conflicts_with = "archive", value_parser = |text: &str| parse_past(text, Timestamp::now()))]
    pub before: Option<Timestamp>,
    /// The repository as NAME or NAMESPACE/NAME; use this if the schedule was deleted
    #[arg(long, value_name = "REPOSITORY", value_parser = lookup::destination)]
    pub from: Option<Destination>,
    /// A file with the repository's passphrase, or - for standard input [default: the operator's copy of a generated
    /// passphrase]
    #[arg(long, value_name = "FILE", requires = "from")]
    passphrase_file: Option<PathBuf>,
    /// Settings for the Jobs' pods as JSON or YAML, in the format of a schedule's spec.pod, such as '{nodeSelector:
    /// {disk: ssd}}'
    #[arg(long, value_name = "SETTINGS", value_parser = lookup::pod_settings)]
    pod: Option<Value>,
    /// Accept an archive that fails borg's authentication, such as one that was renamed with Borg 1.2.4 or older
    #[arg(long)]
    allow_unauthenticated: bool,
    /// How long to wait, such as 10m [default: no limit]
    #[arg(long, value_name = "DURATION", value_parser = parse_timeout)]
    pub timeout: Option<Duration>,
    /// The passphrase from the file, or the operator's copy that has worked.
    #[arg(skip)]
    passphrase: OnceCell<Vec<u8>>,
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

    /// A child schedule is deleted with its PVC. Its parent then gives access to its archives.
    pub async fn schedule(&self, cluster: &Cluster) -> Result<StoredSchedule> {
        let parent = cluster.schedule(&self.schedule).await;
        let parent = parent.map_err(|error| anyhow!("{error:#} To do without a schedule, pass --from REPOSITORY."))?;
        let Some(claim) = &self.claim else { return Ok(parent) };
        Ok(cluster.get(&parent.id().child(claim).name).await?.unwrap_or(parent))
    }
}

pub fn archive_path() -> impl TypedValueParser<Value = ArchivePath> {
    OsStringValueParser::new().try_map(|typed| ArchivePath::from_typed(&typed))
}

impl Origin {
    /// Call this before anything else is done, so that a wrong file name is reported at once.
    pub fn read_passphrase(&self) -> Result<()> {
        if let Some(file) = &self.passphrase_file {
            let passphrase = passphrases::read(file)?;
            self.passphrase.get_or_init(|| passphrase);
        }
        Ok(())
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
        let Some(maker) = maker.filter(|_| self.from.is_none()) else { return Ok(None) };
        let schedule = maker.schedule(cluster).await?;
        if maker.claim.is_none() && self.archive.is_none() {
            lookup::expect_one_source(&schedule)?;
        }
        Ok(Some(schedule))
    }

    /// Calls `work` with the access of `schedule`, or of a temporary schedule with that name. Where the operator has
    /// copies of several passphrases, it calls `work` again for as long as the passphrase is wrong.
    pub async fn with_access<T>(
        &self,
        cluster: &Cluster,
        schedule: Option<&StoredSchedule>,
        temporary_name: &str,
        work: impl AsyncFn(&Access) -> Result<T>,
    ) -> Result<T> {
        let repository = match (schedule, &self.from) {
            (Some(schedule), _) => return work(&Access::of(schedule)?).await,
            (None, Some(repository)) => repository,
            (None, None) => bail!(UsageError("name a schedule, or pass --from REPOSITORY.".to_owned())),
        };
        let access = |passphrase: &[u8]| Access::temporary(cluster, temporary_name, repository, passphrase.to_vec());
        if let Some(passphrase) = self.passphrase.get() {
            return work(&access(passphrase)).await;
        }
        let mut outcome = Err(anyhow!("no passphrase was tried"));
        for copy in kept_passphrases(cluster, repository).await? {
            output::note(&format!(
                "Using the passphrase that was generated in the namespace {}, from the operator's copy {}. Whoever \
                 can read Secrets in {} can read it until this command ends.",
                copy.origin, copy.location, cluster.namespace
            ));
            outcome = work(&access(&copy.passphrase)).await;
            let failure = outcome.as_ref().err().and_then(|error| error.downcast_ref::<JobFailed>());
            if !failure.is_some_and(|JobFailed(report)| report.is_passphrase_wrong) {
                self.passphrase.get_or_init(|| copy.passphrase);
                break;
            }
        }
        outcome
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
            self.timeout,
        );
        let attempt = async |access: &Access| {
            let reading = async {
                access.obtain(cluster).await?;
                let (settings, user) = (self.pod_settings(access)?, cluster.default_user().await?);
                let builder = self.builder(cluster, access, &settings, user, &JobRequest::StandBy).await?;
                work(&Reader::start(cluster, access, &slot, builder).await?).await
            };
            let outcome = unless_interrupted(reading).await;
            let cleaned = slot.remove().await.and(access.give_up(cluster).await);
            outcome.and_then(|value| cleaned.map(|()| value))
        };
        self.with_access(cluster, schedule, &slot.name, attempt).await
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

/// Returns the operator's copies of the repository's passphrase. Fails if there is none.
async fn kept_passphrases(cluster: &Cluster, repository: &Destination) -> Result<Vec<passphrases::Copy>> {
    let id = RepositoryId::new(repository.namespace.as_ref().unwrap_or(&cluster.namespace), &repository.name);
    let cause = match passphrases::copies(cluster, &id).await? {
        Some(copies) if !copies.is_empty() => return Ok(copies),
        Some(_) => format!("the operator has no copy of a passphrase for {id}"),
        None => "you may not read the copies of generated passphrases in the operator's namespace".to_owned(),
    };
    bail!(UsageError(format!("{cause}. Pass --passphrase-file FILE.")))
}
