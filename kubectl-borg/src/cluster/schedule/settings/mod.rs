//! The flags that `schedule create` and `schedule set` share, and what they do to a spec.

pub mod checks;
pub mod keep;
pub mod reader;

use anyhow::{Context, Result, bail};
use borg_contract::{
    job::ChangeDetection,
    values::{archive_path::ArchivePath, compression, period::Period, size::Size},
};
use borg_crds::schedule::{DumpVolume, Method, Objects, Ping, ScheduleSpec, SecretKey, Source, UrlSecretKey};
use clap::{ArgGroup, Args, ValueEnum};
use k8s_openapi::{
    api::core::v1::{Container, EnvFromSource, PodSecurityContext, SecretEnvSource},
    apimachinery::pkg::apis::meta::v1::LabelSelector,
};

use self::keep::KeepFlags;
use super::{lookup, selector};
use crate::{
    cluster::{Cluster, objects::account},
    terminal::UsageError,
};

#[derive(Args)]
#[command(group(ArgGroup::new("source")))]
pub struct Settings {
    /// The PersistentVolumeClaim (PVC) to back up
    #[arg(long, value_name = "PVC", group = "source")]
    pub claim: Option<String>,
    /// Back up every PVC with these labels, such as backup=yes, now and later; '' selects all PVCs of the namespace
    #[arg(short = 'l', long, value_name = "LABELS", group = "source", value_parser = selector::parse)]
    selector: Option<LabelSelector>,
    /// Back up the namespace's objects, such as Secrets and Deployments, with a ServiceAccount that may list them
    #[arg(long, group = "source", conflicts_with_all = ["method", "dump_env_from", "dump_storage", "dump_command", "change_detection"])]
    objects: bool,

    /// With --objects, save every kind, and not only those that the ClusterRole edit can read
    #[arg(long, requires = "objects", conflicts_with = "service_account")]
    all_kinds: bool,

    /// Read the PVC itself, or a clone that the storage driver makes for each run; naming live accepts a database that changes meanwhile [default: live]
    #[arg(long, value_name = "HOW", ignore_case = true, conflicts_with = "dump_image")]
    method: Option<ReadingMethod>,
    /// Back up a dump instead of a PVC: the image of a container that writes files into /dump
    #[arg(long, value_name = "IMAGE", group = "source")]
    dump_image: Option<String>,
    /// A Secret whose entries become environment variables of the dump; can be repeated
    #[arg(long, value_name = "SECRET", conflicts_with_all = ["claim", "selector"])]
    dump_env_from: Vec<String>,
    /// Give each run a new volume of this size for /dump [default: up to 10Gi of the node's disk]
    #[arg(long, value_name = "SIZE", conflicts_with_all = ["claim", "selector"])]
    dump_storage: Option<Size>,
    /// The StorageClass of that volume [default: the cluster's default]
    #[arg(long, value_name = "CLASS")]
    dump_storage_class: Option<String>,
    /// Which time tells that a file has changed; mtime misses a change that keeps the size and that time [default: ctime]
    #[arg(long, value_name = "TIME", conflicts_with = "dump_image")]
    change_detection: Option<FileTime>,
    /// Back up only this path of the source; can be repeated
    #[arg(long, value_parser = path_in_source)]
    path: Vec<String>,
    /// Leave out files that match this borg pattern; can be repeated
    #[arg(long, value_name = "PATTERN")]
    exclude: Vec<String>,
    /// Leave out the content of directories that have a CACHEDIR.TAG file
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    #[arg(hide_possible_values = true)]
    exclude_caches: Option<bool>,
    /// How borg compresses new data, such as zstd,3 [default: lz4]
    #[arg(long, value_name = "METHOD", value_parser = compression::parse)]
    compression: Option<String>,
    /// The cron schedule, such as '0 3 * * *' [default: run once, now]
    #[arg(long, value_name = "LINE")]
    pub cron: Option<String>,
    #[command(flatten)]
    keep: KeepFlags,

    /// How long a run may take [default: 12h]
    #[arg(long, value_name = "DURATION")]
    deadline: Option<Period>,
    /// Restore the newest archive on this cron schedule, to prove that it can be restored
    #[arg(long, value_name = "CRON")]
    drill: Option<String>,
    /// The image of a container that checks the files which a drill has restored into /restore
    #[arg(long, value_name = "IMAGE")]
    drill_image: Option<String>,
    /// The shell script that this container runs; the drill fails unless it exits with 0
    #[arg(long, value_name = "SCRIPT")]
    drill_command: Option<String>,
    /// Give each drill a new volume of this size for /restore [default: use the node's disk]
    #[arg(long, value_name = "SIZE")]
    drill_storage: Option<Size>,
    /// A Secret with a URL to request when a run starts, succeeds and fails [default key: url]
    #[arg(long, value_name = "SECRET[:KEY]", value_parser = lookup::secret_key)]
    ping_secret: Option<SecretKey>,
    /// The ServiceAccount of the schedule's pods; only a dump, or a run that saves objects, gets its token
    #[arg(long, value_name = "NAME")]
    service_account: Option<String>,
    /// The user that reads the source [default: the user of the pod that uses the PVC]
    #[arg(long, value_name = "UID[:GID]", value_parser = lookup::user)]
    pub run_as: Option<PodSecurityContext>,
    /// The command that the dump's container runs
    #[arg(last = true, conflicts_with_all = ["claim", "selector"])]
    dump_command: Vec<String>,
}

#[derive(Clone, Copy, ValueEnum)]
enum FileTime {
    Ctime,
    Mtime,
}

#[derive(Clone, Copy, ValueEnum)]
enum ReadingMethod {
    Live,
    Clone,
}

impl Settings {
    /// Changes the settings that were given, apart from the user, and leaves the others as they are.
    pub fn apply(&self, spec: &mut ScheduleSpec) -> Result<()> {
        let source = spec.source.get_or_insert_default();
        self.apply_to_source(source);
        self.apply_to_dump(source)?;
        self.apply_to_drill(spec)?;
        replace(&mut spec.schedule, self.cron.clone());

        replace(&mut spec.deadline, self.deadline.clone());
        replace(&mut spec.compression, self.compression.clone());
        replace(&mut spec.service_account_name, self.service_account.clone());
        if self.objects {
            spec.service_account_name.get_or_insert_with(|| account::NAME.to_owned());
        }
        let ping =
            self.ping_secret.clone().map(|SecretKey { name, key }| Ping { url_secret_ref: UrlSecretKey { name, key } });
        replace(&mut spec.ping, ping);
        self.keep.apply(spec);
        spec.timetable().and(spec.drill_timetable()).map_err(|error| UsageError(error.to_string()))?;
        Ok(())
    }

    /// Gives the usual ServiceAccount of --objects its permissions. One that the user has named is left alone.
    pub async fn provide_account(&self, cluster: &Cluster, spec: &ScheduleSpec) -> Result<()> {
        if self.objects && account::is_used_by(spec) {
            account::provide(cluster, self.all_kinds).await?;
        }
        Ok(())
    }

    fn apply_to_source(&self, source: &mut Source) {
        if self.claim.is_some() || self.selector.is_some() || self.objects {
            source.objects = self.objects.then_some(Objects {});
            source.method.take_if(|_| self.objects);
            (source.claim_name, source.claim_selector) = (self.claim.clone(), self.selector.clone());
            (source.dump, source.dump_volume, source.volumes) = (None, None, Vec::new());
        } else if self.dump_image.is_some() {
            (source.claim_name, source.claim_selector, source.method, source.objects) = (None, None, None, None);
        }
        let method = self.method.map(|method| match method {
            ReadingMethod::Live => Method::Live,
            ReadingMethod::Clone => Method::Clone,
        });
        replace(&mut source.method, method);
        let detection = self.change_detection.map(|time| match time {
            FileTime::Ctime => ChangeDetection::Ctime,
            FileTime::Mtime => ChangeDetection::Mtime,
        });
        replace(&mut source.change_detection, detection);
        source.exclude_caches = self.exclude_caches.unwrap_or(source.exclude_caches);
        for (list, given) in [(&mut source.paths, &self.path), (&mut source.excludes, &self.exclude)] {
            if !given.is_empty() {
                list.clone_from(given);
            }
        }
    }

    fn apply_to_dump(&self, source: &mut Source) -> Result<()> {
        let has_details =
            !self.dump_env_from.is_empty() || self.dump_storage.is_some() || self.dump_storage_class.is_some();
        let Some(dump) = edit_container(&mut source.dump, "dump", self.dump_image.as_ref(), &self.dump_command)? else {
            if has_details {
                bail!(UsageError(
                    "the schedule has no dump. Give it one with --dump-image IMAGE -- COMMAND.".to_owned()
                ));
            }
            return Ok(());
        };
        let from_secret = |name: &String| EnvFromSource {
            secret_ref: Some(SecretEnvSource { name: name.clone(), optional: None }),
            ..EnvFromSource::default()
        };
        if !self.dump_env_from.is_empty() {
            dump.env_from = Some(self.dump_env_from.iter().map(from_secret).collect());
        }
        resize(&mut source.dump_volume, self.dump_storage);
        if let Some(class) = &self.dump_storage_class {
            let volume = source
                .dump_volume
                .as_mut()
                .context(UsageError("--dump-storage-class needs --dump-storage.".to_owned()))?;
            volume.storage_class_name = Some(class.clone());
        }
        Ok(())
    }

    fn apply_to_drill(&self, spec: &mut ScheduleSpec) -> Result<()> {
        if self.drill.is_none()
            && self.drill_image.is_none()
            && self.drill_command.is_none()
            && self.drill_storage.is_none()
        {
            return Ok(());
        }
        let drill = spec.drill.get_or_insert_default();
        replace(&mut drill.schedule, self.drill.clone());
        let command: Vec<String> =
            self.drill_command.iter().flat_map(|script| ["sh", "-ec", script]).map(str::to_owned).collect();
        edit_container(&mut drill.check, "drill", self.drill_image.as_ref(), &command)?;
        resize(&mut drill.volume, self.drill_storage);
        Ok(())
    }
}

fn path_in_source(text: &str) -> Result<String> {
    ArchivePath::from_bytes(text.as_bytes()).ok().context("a path cannot have `..` in it")?;
    Ok(text.to_owned())
}

fn replace<T>(setting: &mut Option<T>, given: Option<T>) {
    *setting = given.or(setting.take());
}

fn resize(volume: &mut Option<DumpVolume>, size: Option<Size>) {
    if let Some(size) = size {
        volume.get_or_insert_default().storage = size.to_string();
    }
}

/// Returns the container, if there is one afterwards. A new one needs both an image and a command.
fn edit_container<'a>(
    slot: &'a mut Option<Container>,
    role: &str,
    image: Option<&String>,
    command: &[String],
) -> Result<Option<&'a mut Container>> {
    match (&slot, image, command) {
        (None, None, []) => return Ok(None),
        (None, None, _) | (None, _, []) => {
            bail!(UsageError(format!("a new {role} container needs both --{role}-image and a command.")))
        }
        _ => {}
    }
    let container = slot.get_or_insert_with(|| Container { name: role.to_owned(), ..Container::default() });
    replace(&mut container.image, image.cloned());
    if !command.is_empty() {
        // Kubernetes would expand `$(NAME)`, and turn `$$` into `$`.
        container.command = Some(command.iter().map(|word| word.replace("$$", "$$$$").replace("$(", "$$(")).collect());
        container.args = None;
    }
    Ok(Some(container))
}
