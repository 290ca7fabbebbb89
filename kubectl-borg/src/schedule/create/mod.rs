mod passphrase;
pub mod reader;

use anyhow::{Context, Result, anyhow, bail};
use borg_crds::{
    api::{
        repository::{PodSettings, RepositoryStatus, condition},
        schedule::{
            ChangeDetection, Destination, DumpVolume, Retention, ScheduleSpec, ScheduleStatus, Source, StoredSchedule,
        },
    },
    client,
    names::{MetadataExt, RepositoryId, ScheduleId},
    plan::{Object, Write},
    values::{period::Period, size::Size},
    workloads::limits,
};
use clap::{ArgGroup, Args, ValueEnum, value_parser};
use k8s_openapi::api::core::v1::{Container, EnvFromSource, PodSecurityContext, SecretEnvSource};
use passphrase::PassphraseFlags;

use super::lookup;
use crate::{
    cluster::{
        Cluster, ConnectionFlags, IfPermitted,
        change::{ChangeFlags, DryRun},
    },
    server::tunnel,
    terminal::{UsageError, output},
};

#[derive(Args)]
#[command(group(ArgGroup::new("source").required(true)))]
#[command(after_help = "Retention always keeps the newest archives: 20 of them, unless you pass --keep. The flags \
--keep-daily, --keep-weekly, --keep-monthly and --keep-yearly keep older archives in addition to those. For \
example, --keep-daily 7 alone keeps the newest 20 archives plus the last archive of 7 more days. Add --keep 1 \
to keep only the newest archive plus those that the other flags select.

Examples:
  kubectl borg schedule create db --claim db-data --to backups/main \\
    --cron '0 3 * * *' --keep 7
  kubectl borg schedule create sql --to main --dump-image postgres:17 \\
    --dump-env-from db-login -- pg_dump -Fc -f /dump/db")]
pub struct Create {
    /// The schedule's name
    name: String,
    /// The repository, as NAME or NAMESPACE/NAME
    #[arg(long, value_name = "REPOSITORY", value_parser = lookup::destination)]
    to: Destination,
    /// The PersistentVolumeClaim (PVC) to back up
    #[arg(long, value_name = "PVC", group = "source")]
    claim: Option<String>,
    /// Back up a dump instead of a PVC: the image of a container that writes files into /dump
    #[arg(long, value_name = "IMAGE", group = "source", requires = "dump_command")]
    dump_image: Option<String>,
    /// A Secret whose entries become environment variables of the dump; can be repeated
    #[arg(long, value_name = "SECRET", conflicts_with = "claim")]
    dump_env_from: Vec<String>,
    /// Give each run a new volume of this size for /dump [default: use the node's disk]
    #[arg(long, value_name = "SIZE", conflicts_with = "claim")]
    dump_storage: Option<Size>,
    /// The StorageClass of that volume [default: the cluster's default]
    #[arg(long, value_name = "CLASS", requires = "dump_storage")]
    dump_storage_class: Option<String>,
    /// Which time tells that a file has changed; mtime misses a change that keeps the size and that time [default: ctime]
    #[arg(long, value_name = "TIME", conflicts_with = "dump_image")]
    change_detection: Option<FileTime>,
    /// Back up only this path of the source; can be repeated
    #[arg(long)]
    path: Vec<String>,
    /// Leave out files that match this borg pattern; can be repeated
    #[arg(long, value_name = "PATTERN")]
    exclude: Vec<String>,
    /// The cron schedule, such as '0 3 * * *' [default: run once, now]
    #[arg(long, value_name = "LINE")]
    cron: Option<String>,
    /// The time zone of the cron schedule, such as Europe/Berlin [default: UTC]
    #[arg(long, value_name = "ZONE", requires = "cron")]
    time_zone: Option<String>,
    /// How many of the newest archives to keep, also when other --keep flags are given [default: 20]
    #[arg(long, value_name = "COUNT", value_parser = value_parser!(u32).range(1..=i32::MAX.into()))]
    keep: Option<u32>,
    /// Keep the last archive of this many days, in addition to the newest 20 (see --keep)
    #[arg(long, value_name = "COUNT")]
    keep_daily: Option<u16>,
    /// Keep the last archive of this many weeks, in addition to the newest 20 (see --keep)
    #[arg(long, value_name = "COUNT")]
    keep_weekly: Option<u16>,
    /// Keep the last archive of this many months, in addition to the newest 20 (see --keep)
    #[arg(long, value_name = "COUNT")]
    keep_monthly: Option<u16>,
    /// Keep the last archive of this many years, in addition to the newest 20 (see --keep)
    #[arg(long, value_name = "COUNT")]
    keep_yearly: Option<u16>,
    /// How long a run may take [default: 12h]
    #[arg(long, value_name = "DURATION")]
    deadline: Option<Period>,
    /// The user that reads the source [default: the user of the pod that uses the PVC]
    #[arg(long, value_name = "UID[:GID]", value_parser = lookup::user)]
    run_as: Option<PodSecurityContext>,
    #[command(flatten)]
    passphrase: PassphraseFlags,
    #[command(flatten)]
    change: ChangeFlags,
    /// The command that the dump's container runs
    #[arg(last = true, conflicts_with = "claim")]
    dump_command: Vec<String>,
}

#[derive(Clone, Copy, ValueEnum)]
enum FileTime {
    Ctime,
    Mtime,
}

impl Create {
    pub async fn run(self, connection: &ConnectionFlags) -> Result<()> {
        let name = &self.name;
        ScheduleId::validate_name(name).map_err(|cause| anyhow!(cause))?;
        let mut spec = self.spec();
        spec.timetable().map_err(|error| UsageError(error.to_string()))?;
        let given = self.passphrase.read()?;
        let cluster = connection.connect().await?;
        let destination = usable_destination(&cluster, &spec.repository(&cluster.namespace)).await?;
        if let Some(size) = self.dump_storage {
            cluster.expect_storage(size, self.dump_storage_class.as_deref()).await?;
        }
        let security_context = match &self.claim {
            Some(claim) => {
                let pod = reader::application(&cluster, claim).await?;
                let id = ScheduleId::new(&cluster.namespace, name);
                pod.iter()
                    .filter_map(|pod| reader::rereading_advice(&id, &spec, pod))
                    .for_each(|note| output::note(&note));
                reader::credentials(&cluster, claim, pod.as_ref(), self.run_as.clone()).await?
            }
            None => self.run_as.clone(),
        };
        let resources = limits::required_resources(&cluster.limit_ranges().await?);
        let pod = PodSettings { security_context, resources, ..PodSettings::default() };
        spec.pod = (pod != PodSettings::default()).then_some(pod);
        spec.passphrase_secret_ref = self.passphrase.reference(&cluster, name, &spec).await?;

        let existing: Option<StoredSchedule> = cluster.get(name).await?;
        if existing.as_ref().is_some_and(|existing| existing.spec() != Ok(&spec)) {
            bail!(
                "the BorgBackupSchedule {name} exists already, with other settings. Change it with `kubectl edit \
                 borgschedule {name} -n {}`.",
                cluster.namespace
            );
        }
        self.change.expect_operator(&cluster).await?;
        let secret = self.passphrase.plan(&cluster, &spec, given, self.change.is_dry()).await?;
        let is_empty = match destination.and_then(|status| status.is_empty()) {
            // The status may predate a `borg init`, so ask the server. If that fails, the schedule's own status answers
            // the question later, unless this command does not wait.
            Some(true) => is_empty_now(&cluster, &spec).await.or(self.change.waiter().is_none().then_some(true)),
            reported => reported,
        };
        let is_settled = self.change.is_dry() || secret.provide(&cluster, is_empty).await?;
        let outcome = if existing.is_some() {
            format!("The BorgBackupSchedule {name} exists already.")
        } else {
            format!("Created the BorgBackupSchedule {name}.")
        };
        let keep_note = default_keep_note(&ScheduleId::new(&cluster.namespace, name), &spec);
        let mut schedule = match existing {
            Some(existing) => existing,
            None => self.create(&cluster, spec).await?,
        };
        if let Some(note) = keep_note {
            output::note(&note);
        }
        let Some(mut waiter) = self.change.waiter() else {
            if !is_settled {
                output::warning(
                    "it is not known whether the repository is empty, so no passphrase was generated. Run this \
                     command again.",
                );
            }
            return self.change.report(name, Some(&schedule), &outcome);
        };
        waiter.follow_with(&cluster.command("schedule status", name));
        if !is_settled {
            let is_known = |status: &ScheduleStatus| status.has_access && status.destination_empty.is_some();
            let seen = lookup::until(&cluster, name, &mut waiter, is_known).await?;
            secret.provide(&cluster, seen.status().and_then(|status| status.destination_empty)).await?;
        }
        schedule =
            lookup::until(&cluster, name, &mut waiter, |status| status.holds(condition::READY).is_some()).await?;
        let next = match schedule.status().and_then(|status| status.next_run) {
            Some(time) => {
                format!(
                    "Its next run is at {time}. To start a run now, use `{}`.",
                    cluster.command("schedule run", name)
                )
            }
            None => format!("It runs once. Follow the run with `{} -f`.", cluster.command("schedule logs", name)),
        };
        self.change.report(name, Some(&schedule), &format!("{outcome} {next}"))
    }

    fn spec(&self) -> ScheduleSpec {
        let from_secret = |name: &String| EnvFromSource {
            secret_ref: Some(SecretEnvSource { name: name.clone(), optional: None }),
            ..EnvFromSource::default()
        };
        let dump = self.dump_image.as_ref().map(|image| Container {
            name: "dump".to_owned(),
            image: Some(image.clone()),
            // Kubernetes would expand `$(NAME)`, and turn `$$` into `$`.
            command: Some(
                self.dump_command.iter().map(|word| word.replace("$$", "$$$$").replace("$(", "$$(")).collect(),
            ),
            env_from: (!self.dump_env_from.is_empty()).then(|| self.dump_env_from.iter().map(from_secret).collect()),
            ..Container::default()
        });
        let [daily, weekly, monthly, yearly] =
            [self.keep_daily, self.keep_weekly, self.keep_monthly, self.keep_yearly].map(|count| count.map(u32::from));
        let retention = Retention { hourly: None, daily, weekly, monthly, yearly };
        let storage_class_name = self.dump_storage_class.clone();
        let source = Source {
            claim_name: self.claim.clone(),
            dump,
            dump_volume: self.dump_storage.map(|size| DumpVolume { storage: size.to_string(), storage_class_name }),
            volumes: Vec::new(),
            paths: self.path.clone(),
            excludes: self.exclude.clone(),
            change_detection: self.change_detection.map(|time| match time {
                FileTime::Ctime => ChangeDetection::Ctime,
                FileTime::Mtime => ChangeDetection::Mtime,
            }),
        };
        ScheduleSpec {
            destination: self.to.clone(),
            source: Some(source),
            schedule: self.cron.clone(),
            time_zone: self.time_zone.clone(),
            keep: self.keep,
            retention: (retention != Retention::default()).then_some(retention),
            deadline: self.deadline.clone(),
            ..ScheduleSpec::default()
        }
    }

    async fn create(&self, cluster: &Cluster, spec: ScheduleSpec) -> Result<StoredSchedule> {
        let schedule = StoredSchedule::new(cluster.metadata(&self.name), spec);
        if self.change.dry_run == DryRun::Client {
            output::note("A dry run does not create the Secret for the passphrase.");
        }
        match self.change.write(cluster, &Write::Create(schedule.into())).await? {
            Some(Object::Schedule(created)) => Ok(*created),
            _ => bail!(
                "something else created the BorgBackupSchedule {} in the meantime. Run this command again.",
                self.name
            ),
        }
    }
}

/// Borg users expect `--keep-daily 7` to keep 7 archives, but the default of `--keep` applies as well.
fn default_keep_note(schedule: &ScheduleId, spec: &ScheduleSpec) -> Option<String> {
    (spec.keep.is_none() && spec.retention.is_some()).then(|| {
        format!(
            "The schedule also keeps the newest {} archives, in addition to those that your --keep-* flags select. To \
             change that number, create the schedule with --keep N, or set spec.keep afterwards, for example with {}.",
            ScheduleSpec::DEFAULT_KEEP,
            schedule.patch_command(&serde_json::json!({"keep": 1}))
        )
    })
}

/// Checks that the schedule may use the repository, and returns the repository's status. If the user may not read the
/// repository, this returns `None`, and the operator reports any problem later.
async fn usable_destination(cluster: &Cluster, id: &RepositoryId) -> Result<Option<RepositoryStatus>> {
    let Some(found) = cluster.call(client::resource(&cluster.client, id)).await.if_permitted()? else {
        return Ok(None);
    };
    let (name, namespace, own) = (&id.name, &id.namespace, &cluster.namespace);
    let resource = found
        .with_context(|| format!("there is no BorgBackupRepository {id}. See `kubectl borg list -n {namespace}`."))?;
    if resource.is_deleting() {
        bail!("the repository {id} is deleted. Run `kubectl borg undelete {name} -n {namespace}` first.");
    }
    let allowed = resource.spec().map(|spec| spec.allowed_namespaces.clone()).unwrap_or_default();
    if namespace != own && !allowed.contains(own) {
        let patch = serde_json::json!({"spec": {"allowedNamespaces": ([allowed, vec![own.clone()]].concat())}});
        bail!(
            "the repository {id} does not allow schedules from the namespace {own}. Its owner can allow them with \
             `kubectl patch borgrepo {name} -n {namespace} --type merge -p '{patch}'`."
        );
    }
    Ok(resource.status().cloned())
}

/// Asks the server whether the repository is empty. Returns `None` if the user cannot reach the server.
async fn is_empty_now(cluster: &Cluster, spec: &ScheduleSpec) -> Option<bool> {
    let (id, mut there) = (spec.repository(&cluster.namespace), cluster.clone());
    there.namespace.clone_from(&id.namespace);
    Some(!tunnel::server_status(&there, &id).await.ok()?.initialized)
}
