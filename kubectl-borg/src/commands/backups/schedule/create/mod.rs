mod passphrase;

use anyhow::{Result, anyhow, bail};
use borg_cluster::{
    plan::{Object, Write},
    workloads::limits,
};
use borg_contract::names::ScheduleId;
use borg_crds::{
    repository::{PodSettings, condition},
    schedule::{Destination, ScheduleSpec, ScheduleStatus, StoredSchedule},
};
use clap::Args;
use passphrase::PassphraseFlags;

use crate::{
    cluster::{
        Cluster, ConnectionFlags,
        change::{ChangeFlags, DryRun},
        schedule::{
            lookup,
            settings::{Settings, checks, reader},
        },
    },
    server::tunnel,
    terminal::output,
};

#[derive(Args)]
#[command(mut_group("source", |group| group.required(true)))]
#[command(mut_arg("time_zone", |flag| flag.requires("cron")), mut_arg("dump_image", |flag| flag.requires("dump_command")))]
#[command(after_help = "Retention always keeps the newest archives: 20 of them, unless you pass --keep. The flags \
--keep-daily, --keep-weekly, --keep-monthly and --keep-yearly keep older archives in addition to those. For \
example, --keep-daily 7 alone keeps the newest 20 archives plus the last archive of 7 more days. Add --keep 1 \
to keep only the newest archive plus those that the other flags select.

Examples:
  kubectl borg schedule create db --claim db-data --to backups/main \\
    --cron '0 3 * * *' --keep 7
  kubectl borg schedule create all --selector backup=yes --to main \\
    --cron @daily --drill @weekly
  kubectl borg schedule create sql --to main --dump-image postgres:17 \\
    --dump-env-from db-login -- pg_dump -Fc -f /dump/db")]
pub struct Create {
    /// The schedule's name
    name: String,
    /// The repository, as NAME or NAMESPACE/NAME
    #[arg(long, value_name = "REPOSITORY", value_parser = lookup::destination)]
    to: Destination,
    #[command(flatten)]
    settings: Settings,
    #[command(flatten)]
    passphrase: PassphraseFlags,
    #[command(flatten)]
    change: ChangeFlags,
}

impl Create {
    pub async fn run(self, connection: &ConnectionFlags) -> Result<()> {
        let name = &self.name;
        ScheduleId::validate_name(name).map_err(|cause| anyhow!(cause))?;
        let mut spec = ScheduleSpec { destination: self.to.clone(), ..ScheduleSpec::default() };
        self.settings.apply(&mut spec)?;
        let given = self.passphrase.read()?;
        let cluster = connection.connect().await?;
        let destination = checks::usable_destination(&cluster, &spec.repository(&cluster.namespace)).await?;
        checks::expect_usable(&cluster, &ScheduleSpec::default(), &spec).await?;
        let security_context = match &self.settings.claim {
            Some(claim) => {
                let pod = reader::application(&cluster, claim).await?;
                let id = ScheduleId::new(&cluster.namespace, name);
                pod.iter()
                    .filter_map(|pod| reader::rereading_advice(&id, &spec, pod))
                    .for_each(|note| output::note(&note));
                reader::credentials(&cluster, claim, pod.as_ref(), self.settings.run_as.clone()).await?
            }
            None => self.settings.run_as.clone(),
        };
        let resources = limits::required_resources(&cluster.limit_ranges().await?);
        let pod = PodSettings { security_context, resources, ..PodSettings::default() };
        spec.pod = (pod != PodSettings::default()).then_some(pod);
        spec.passphrase_secret_ref = self.passphrase.reference(&cluster, name, &spec).await?;

        let existing: Option<StoredSchedule> = cluster.get(name).await?;
        if existing.as_ref().is_some_and(|existing| existing.spec() != Ok(&spec)) {
            bail!(
                "the BorgBackupSchedule {name} exists already, with other settings. Change them with `{}` and the same flags.",
                cluster.command("schedule set", name)
            );
        }
        self.change.expect_operator(&cluster).await?;
        let new = StoredSchedule::new(cluster.metadata(name), spec.clone());
        cluster.expect_fields_to_be_kept(&Write::Create(new.into())).await?;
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
            None if schedule.has_selector() => {
                format!("To see its PVCs and their backups, run `{}`.", cluster.command("schedule status", name))
            }
            None => format!("It runs once. Follow the run with `{} -f`.", cluster.command("schedule logs", name)),
        };
        self.change.report(name, Some(&schedule), &format!("{outcome} {next}"))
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
             change that number, pass --keep N, now or afterwards, as in {}.",
            ScheduleSpec::DEFAULT_KEEP,
            schedule.command("set", " --keep 1")
        )
    })
}

/// Asks the server whether the repository is empty. Returns `None` if the user cannot reach the server.
async fn is_empty_now(cluster: &Cluster, spec: &ScheduleSpec) -> Option<bool> {
    let (id, mut there) = (spec.repository(&cluster.namespace), cluster.clone());
    there.namespace.clone_from(&id.namespace);
    let server = tunnel::server_status(&there, &id).await.ok()?;
    (!server.awaits_restore()).then_some(!server.initialized)
}
