use anyhow::{Result, anyhow, bail};
use borg_cluster::{
    plan::{Object, Write},
    workloads::limits,
};
use borg_contract::{names::ScheduleId, reason::Reason};
use borg_crds::{
    names::ONCE,
    repository::{PodSettings, StoredRepository, condition},
    schedule::{BACKED_UP, Destination, ScheduleSpec, ScheduleStatus, StoredSchedule},
};
use clap::Args;
use kube::api::ListParams;

use crate::{
    cluster::{
        Cluster, ConnectionFlags, IfPermitted,
        change::{ChangeFlags, DryRun},
        schedule::{
            following::{Follower, ensure_backups},
            lookup,
            new_passphrase::{PassphraseFlags, Plan},
            settings::{Settings, checks, reader},
        },
        waiting::Waiter,
    },
    server::tunnel,
    terminal::output,
};

#[derive(Args)]
#[command(mut_group("source", |group| group.required(true)))]
#[command(mut_arg("time_zone", |flag| flag.requires("cron")), mut_arg("dump_image", |flag| flag.requires("dump_command")))]
#[command(
    after_help = "Without any --keep flag, retention keeps the newest 20 archives and the last archive of each of \
the last 14 days. The flags --keep-hourly to --keep-yearly keep older archives in addition to the newest ones. For \
example, --keep-daily 7 alone keeps the newest 20 archives plus the last archive of 7 more days. Add --keep 1 \
to keep only the newest archive plus those that the other flags select. Without --cron, the command follows the \
one run and exits with its result. Only a --timeout that you give limits that wait.

Examples:
  kubectl borg schedule create db --claim db-data --to backups/main \\
    --cron '0 3 * * *' --keep 7
  kubectl borg schedule create all --selector backup=yes --to main \\
    --cron @daily --drill @weekly
  kubectl borg schedule create objects --objects --to main --cron @daily
  kubectl borg schedule create sql --to main --dump-image postgres:17 \\
    --dump-env-from db-login -- pg_dump -Fc -f /dump/db"
)]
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
        checks::ensure_usable(&cluster, &ScheduleSpec::default(), &spec).await?;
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
        self.change.ensure_operator(&cluster).await?;
        let new = StoredSchedule::new(cluster.metadata(name), spec.clone());
        cluster.ensure_crd_knows_fields(&Write::Create(new.clone().into())).await?;
        if !self.change.is_dry() {
            self.settings.provide_account(&cluster, &spec).await?;
        }
        let secret = self.passphrase.plan(&cluster, &spec, given, self.change.is_dry()).await?;
        let is_empty = match destination.as_ref().and_then(|resource| resource.status()?.is_empty()) {
            // The status may predate a `borg init`, so ask the server. If that fails, the schedule's own status answers
            // the question later, unless this command does not wait.
            Some(true) => is_empty_now(&cluster, &spec).await.or(self.change.waiter().is_none().then_some(true)),
            reported => reported,
        };
        // Only the operator sees whether a schedule in another namespace has chosen a passphrase.
        let may_have_rival = secret.generates(is_empty) && may_have_rival(&cluster, destination.as_ref(), &new).await?;
        let is_settled = self.change.is_dry() || (!may_have_rival && secret.provide(&cluster, is_empty).await?);
        let outcome = if existing.is_some() {
            format!("The BorgBackupSchedule {name} exists already.")
        } else {
            format!("Created the BorgBackupSchedule {name}.")
        };
        let keep_note = default_keep_note(&ScheduleId::new(&cluster.namespace, name), &spec);
        let is_new = existing.is_none();
        let schedule = match existing {
            Some(existing) => existing,
            None => self.create(&cluster, spec).await?,
        };
        match self.change.waiter().or_else(|| may_have_rival.then(|| Waiter::new(self.change.deadline()))) {
            _ if is_settled => {}
            Some(waiter) => self.settle_passphrase(&cluster, &secret, waiter, is_new).await?,
            None => output::warning(
                "it is not known whether the repository is empty, so no passphrase was generated. Run this command again.",
            ),
        }
        if let Some(note) = keep_note {
            output::note(&note);
        }
        let Some(mut waiter) = self.change.waiter() else { return self.change.report(name, Some(&schedule), &outcome) };
        waiter.follow_with(&cluster.command("schedule status", name));
        let schedule =
            lookup::until(&cluster, name, &mut waiter, |status| status.holds(condition::READY).is_some()).await?;
        if self.settings.cron.as_ref().is_none_or(|line| line.trim().is_empty()) {
            match schedule.status().and_then(|status| status.condition(BACKED_UP)) {
                // The one run of a schedule that existed already may have ended long ago.
                Some(earlier) if !is_new && earlier.status == "True" => {}
                Some(earlier) if !is_new && earlier.reason != Reason::NoRunYet => {
                    bail!("the schedule {name} has run already. {}", earlier.message)
                }
                _ => {
                    let follower = Follower {
                        deadline: self.change.timeout.clone().unwrap_or_default(),
                        output: self.change.output,
                    };
                    ensure_backups(&schedule, &follower.follow_all(&cluster, &schedule, ONCE).await?)?;
                }
            }
            let again =
                format!("{outcome} It has run once. To run it again, use `{}`.", cluster.command("schedule run", name));
            return self.change.report(name, Some(&cluster.schedule(name).await?), &again);
        }
        let next = match schedule.status().and_then(|status| status.next_run) {
            Some(time) => {
                format!(
                    "Its next run is at {time}. To start a run now, use `{}`.",
                    cluster.command("schedule run", name)
                )
            }
            None => format!("To see its PVCs and their backups, run `{}`.", cluster.command("schedule status", name)),
        };
        self.change.report(name, Some(&schedule), &format!("{outcome} {next}"))
    }

    /// Provides the passphrase once the operator has said what it knows. A new schedule that gets none is deleted again.
    async fn settle_passphrase(
        &self,
        cluster: &Cluster,
        secret: &Plan,
        mut waiter: Waiter,
        is_new: bool,
    ) -> Result<()> {
        waiter.advise("The schedule has no passphrase yet. Run this command again.".to_owned());
        let is_known = |status: &ScheduleStatus| status.has_access && status.destination_empty.is_some();
        let schedule = lookup::until(cluster, &self.name, &mut waiter, is_known).await?;
        let status = schedule.status().cloned().unwrap_or_default();
        let provided = match status.passphrase_chosen_elsewhere && secret.generates(status.destination_empty) {
            true => Err(anyhow!(
                "the repository is empty, but another schedule has already chosen its passphrase, and a repository has \
                 only one. Give that passphrase with --passphrase-file or --passphrase-secret, or use another repository."
            )),
            false => secret.provide(cluster, status.destination_empty).await.map(drop),
        };
        if provided.is_err() && is_new {
            cluster.write(&Write::Delete(cluster.schedule(&self.name).await?.into())).await.if_permitted()?;
        }
        provided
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

/// False if no other namespace may use the repository, and its schedules in this one all share the Secret of `new`.
async fn may_have_rival(
    cluster: &Cluster,
    repository: Option<&StoredRepository>,
    new: &StoredSchedule,
) -> Result<bool> {
    let is_private =
        repository.and_then(|found| found.spec().ok()).is_some_and(|spec| spec.allowed_namespaces.is_empty());
    let others = cluster.call(cluster.api::<StoredSchedule>().list(&ListParams::default())).await?.items;
    let is_rival =
        |other: &StoredSchedule| other.repository() == new.repository() && other.has_other_passphrase_than(new);
    Ok(!is_private || others.iter().any(is_rival))
}
