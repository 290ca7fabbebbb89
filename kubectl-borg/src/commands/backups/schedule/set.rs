use anyhow::{Result, anyhow, bail};
use borg_cluster::plan::Write;
use borg_crds::{
    Lenient,
    names::MetadataExt,
    schedule::{Destination, ScheduleSpec, SecretKey, StoredSchedule},
};
use clap::{Args, ValueEnum};
use k8s_openapi::api::core::v1::{PersistentVolumeClaim, PodSecurityContext, Secret};
use kube::api::ListParams;

use crate::{
    cluster::{
        Cluster, ConnectionFlags,
        change::{ChangeFlags, warn_if_managed},
        schedule::{
            lookup,
            settings::{Settings, checks, reader},
        },
    },
    terminal::output,
};

#[derive(Args)]
#[command(
    after_help = "Settings that you do not name stay as they are, and --unset gives one its default back. A flag \
that can be repeated replaces its whole list. A run that has started keeps the old settings.

Examples:
  kubectl borg schedule set db --cron '0 4 * * *' --keep 14
  kubectl borg schedule set all/db-data --method clone
  kubectl borg schedule set db --unset exclude,drill"
)]
pub struct Set {
    /// The schedule's name, NAME/PVC for one PVC of a selector, or the name of a PVC
    name: String,
    /// The repository, as NAME or NAMESPACE/NAME; the archives in the present one stay there
    #[arg(long, value_name = "REPOSITORY", value_parser = lookup::destination)]
    to: Option<Destination>,
    #[command(flatten)]
    settings: Settings,
    /// The Secret with the repository's passphrase; this does not change the passphrase itself
    #[arg(long, value_name = "SECRET[:KEY]", value_parser = lookup::secret_key)]
    passphrase_secret: Option<SecretKey>,
    /// Give a setting its default back; can be repeated
    #[arg(long, value_name = "SETTING", value_delimiter = ',')]
    unset: Vec<Setting>,
    #[command(flatten)]
    change: ChangeFlags,
}

#[derive(Clone, Copy, ValueEnum)]
enum Setting {
    Cron,
    TimeZone,
    Method,
    Path,
    Exclude,
    ChangeDetection,
    Compression,
    Keep,
    KeepHourly,
    KeepDaily,
    KeepWeekly,
    KeepMonthly,
    KeepYearly,
    Deadline,
    Drill,
    DumpStorage,
    PingSecret,
    ServiceAccount,
    RunAs,
}

impl Set {
    pub async fn run(self, connection: &ConnectionFlags) -> Result<()> {
        let cluster = connection.connect().await?;
        let name = &cluster.schedule_meant(&self.name).await?;
        let mut schedule = cluster.schedule(name).await?;
        self.change.ensure_operator(&cluster).await?;
        warn_if_managed(Some(&schedule));
        let rules_before = schedule.spec().ok().map(ScheduleSpec::rules);
        let plan = async |schedule: &StoredSchedule| {
            let spec = self.changed_spec(&cluster, schedule).await?;
            if !self.change.is_dry() {
                self.settings.provide_account(&cluster, &spec).await?;
            }
            let write = Write::edit(schedule, |schedule| schedule.spec = Some(Lenient::Valid(spec)));
            if let Some(write) = &write {
                cluster.ensure_crd_knows_fields(write).await?;
            }

            let is_changed = write.is_some();
            Ok((write, is_changed))
        };
        let outcome = match self.change.update(&cluster, &mut schedule, plan).await? {
            true => format!("Changed the BorgBackupSchedule {name}."),
            false => format!("The BorgBackupSchedule {name} has these settings already, so nothing was changed."),
        };
        if rules_before != schedule.spec().ok().map(ScheduleSpec::rules) {
            output::note(&format!(
                "The archives that exist also stay for as long as the rules that they were made under keep them. To apply \
                 the new rules alone, run `{} --held`.",
                cluster.command("schedule prune", name)
            ));
        }
        if let Some(mut waiter) = self.change.waiter() {
            waiter.follow_with(&cluster.command("schedule status", name));
            let seen = lookup::until(&cluster, name, &mut waiter, lookup::is_settled).await;
            schedule = seen.map_err(|error| error.context("the settings are saved, but are not in force"))?;
        }
        self.change.report(name, Some(&schedule), &outcome)
    }

    async fn changed_spec(&self, cluster: &Cluster, schedule: &StoredSchedule) -> Result<ScheduleSpec> {
        let id = schedule.id();
        let name = id.known_as();
        let before =
            schedule.spec().map_err(|cause| anyhow!("the BorgBackupSchedule {name} is malformed: {cause}."))?;
        let mut spec = before.clone();
        self.unset.iter().for_each(|setting| setting.unset(&mut spec));
        self.settings.apply(&mut spec)?;
        spec.source.take_if(|source| before.is_access_only() && *source == Default::default());
        let has_other_source = (spec.claim_name(), spec.claim_selector())
            != (before.claim_name(), before.claim_selector())
            || spec.saves_objects() != before.saves_objects();
        if let Some(parent) = schedule.parent()
            && has_other_source
        {
            bail!("{name} backs up one PVC for the schedule {parent}, so its source cannot be changed.");
        }
        if let Some(destination) = &self.to {
            spec.destination = destination.clone();
            checks::usable_destination(cluster, &spec.repository(&cluster.namespace)).await?;
            if let Some(former) = schedule.repository().filter(|former| *former != spec.repository(&cluster.namespace))
            {
                output::note(&format!(
                    "The archives in {former} stay there. To restore one, pass --from {former} to `restore`."
                ));
            }
        }
        if let Some(reference) = &self.passphrase_secret {
            let stored = cluster.get::<Secret>(&reference.name).await?.and_then(|secret| secret.data);
            if stored.is_none_or(|data| !data.contains_key(reference.key())) {
                bail!("there is no Secret {} with the key {}. Create it first.", reference.name, reference.key());
            }
            spec.passphrase_secret_ref = reference.clone();
        }
        checks::ensure_usable(cluster, before, &spec).await?;

        let excludes =
            |spec: &ScheduleSpec| spec.source.as_ref().map(|source| source.excludes.clone()).unwrap_or_default();
        let (mut dropped, kept) = (excludes(before), excludes(&spec));
        dropped.retain(|pattern| !kept.contains(pattern));
        if !dropped.is_empty() {
            output::note(&format!(
                "These are no longer excluded: {}. --exclude replaces the whole list.",
                dropped.join(", ")
            ));
        }
        if has_other_source {
            warn_about_dropped_claims(cluster, schedule, &spec).await?;
        }

        let mut user = self.settings.run_as.clone();
        if let Some(claim) = self.settings.claim.as_ref()
            && has_other_source
        {
            user =
                reader::credentials(cluster, claim, reader::application(cluster, claim).await?.as_ref(), user).await?;
            if before.own_source().is_some() {
                output::warning(&format!(
                    "the archives of the PVC {claim} follow those of the earlier source. The next run holds the last of \
                     those for 30 days, and retention removes them in time. To keep them, create another schedule instead."
                ));
            }
        }
        if let Some(PodSecurityContext {
            run_as_user,
            run_as_group,
            supplemental_groups,
            se_linux_options,
            se_linux_change_policy,
            ..
        }) = user
        {
            let context = spec.pod.get_or_insert_default().security_context.get_or_insert_default();
            (context.run_as_user, context.run_as_group) = (run_as_user, run_as_group);
            if has_other_source {
                (context.supplemental_groups, context.se_linux_options) = (supplemental_groups, se_linux_options);
                context.se_linux_change_policy = se_linux_change_policy;
            }
        } else if has_other_source && before.claim_name().is_some() && spec.claim_selector().is_some() {
            // The user was that of the one PVC's pod. The operator finds the user for each selected PVC.
            Setting::RunAs.unset(&mut spec);
        }
        Ok(spec)
    }
}

async fn warn_about_dropped_claims(cluster: &Cluster, schedule: &StoredSchedule, spec: &ScheduleSpec) -> Result<()> {
    let Some(selected) = schedule.status().map(|status| &status.claims).filter(|claims| !claims.is_empty()) else {
        return Ok(());
    };
    let claims = cluster.call(cluster.api::<PersistentVolumeClaim>().list(&ListParams::default())).await?.items;
    let kept = checks::sources_among(&claims, spec, &cluster.namespace)?;
    let is_dropped = |name: &&str| kept.iter().all(|claim| claim.name_str() != *name);
    let dropped: Vec<&str> = selected.iter().map(|claim| claim.name.as_str()).filter(is_dropped).collect();
    if !dropped.is_empty() {
        output::warning(&format!(
            "the new source replaces the selector, so these PVCs are no longer backed up: {}. Their archives stay.",
            dropped.join(", ")
        ));
    }
    Ok(())
}

impl Setting {
    fn unset(self, spec: &mut ScheduleSpec) {
        let (source, retention) = (spec.source.get_or_insert_default(), spec.retention.get_or_insert_default());
        match self {
            Self::Cron => spec.schedule = None,
            Self::TimeZone => spec.time_zone = None,
            Self::Method => source.method = None,
            Self::Path => source.paths.clear(),
            Self::Exclude => source.excludes.clear(),
            Self::ChangeDetection => source.change_detection = None,
            Self::Compression => spec.compression = None,
            Self::Keep => spec.keep = None,
            Self::KeepHourly => retention.hourly = None,
            Self::KeepDaily => retention.daily = None,
            Self::KeepWeekly => retention.weekly = None,
            Self::KeepMonthly => retention.monthly = None,
            Self::KeepYearly => retention.yearly = None,
            Self::Deadline => spec.deadline = None,
            Self::Drill => spec.drill = None,
            Self::DumpStorage => source.dump_volume = None,
            Self::PingSecret => spec.ping = None,
            Self::ServiceAccount => spec.service_account_name = None,
            Self::RunAs => {
                for context in spec.pod.iter_mut().flat_map(|pod| &mut pod.security_context) {
                    (context.run_as_user, context.run_as_group, context.supplemental_groups) = (None, None, None);
                }
            }
        }
        spec.retention.take_if(|retention| *retention == Default::default());
    }
}
