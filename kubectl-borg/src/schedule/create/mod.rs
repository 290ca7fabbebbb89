mod passphrase;

use anyhow::{Context, Result, anyhow, bail};
use borg_crds::{
    api::{
        repository::{PodSettings, RepositoryStatus, condition},
        schedule::{Destination, Retention, ScheduleSpec, ScheduleStatus, Source, StoredSchedule},
    },
    client,
    names::{MetadataExt, RepositoryId, ScheduleId},
    plan::{Object, Write},
    values::{period::Period, text::is_dotted_name},
    workloads::placement,
};
use clap::{ArgGroup, Args, value_parser};
use k8s_openapi::api::core::v1::{
    Container, EnvFromSource, PersistentVolumeClaim, Pod, PodSecurityContext, SecretEnvSource,
};
use kube::api::ListParams;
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
#[command(after_help = "Examples:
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
    /// The claim to back up
    #[arg(long, group = "source")]
    claim: Option<String>,
    /// The image of a container that writes files into /dump
    #[arg(long, value_name = "IMAGE", group = "source", requires = "dump_command")]
    dump_image: Option<String>,
    /// A Secret whose entries become the dump's environment; can be repeated
    #[arg(long, value_name = "SECRET", conflicts_with = "claim")]
    dump_env_from: Vec<String>,
    /// Back up only this path of the source; can be repeated
    #[arg(long)]
    path: Vec<String>,
    /// Leave out what matches this pattern of borg's; can be repeated
    #[arg(long, value_name = "PATTERN")]
    exclude: Vec<String>,
    /// When to run, such as '0 3 * * *' [default: once, now]
    #[arg(long, value_name = "LINE")]
    cron: Option<String>,
    /// The zone of the cron line, such as Europe/Berlin [default: UTC]
    #[arg(long, value_name = "ZONE", requires = "cron")]
    time_zone: Option<String>,
    /// How many of the latest archives to keep [default: 20]
    #[arg(long, value_name = "COUNT", value_parser = value_parser!(u32).range(1..=i32::MAX.into()))]
    keep: Option<u32>,
    /// Also keep the last archive of so many days
    #[arg(long, value_name = "COUNT")]
    keep_daily: Option<u16>,
    /// Also keep the last archive of so many weeks
    #[arg(long, value_name = "COUNT")]
    keep_weekly: Option<u16>,
    /// Also keep the last archive of so many months
    #[arg(long, value_name = "COUNT")]
    keep_monthly: Option<u16>,
    /// Also keep the last archive of so many years
    #[arg(long, value_name = "COUNT")]
    keep_yearly: Option<u16>,
    /// How long a run may take [default: 12h]
    #[arg(long, value_name = "DURATION")]
    deadline: Option<Period>,
    /// The user that reads the source, if not that of the pod which uses the claim
    #[arg(long, value_name = "UID[:GID]", value_parser = lookup::user)]
    run_as: Option<PodSecurityContext>,
    #[command(flatten)]
    passphrase: PassphraseFlags,
    #[command(flatten)]
    change: ChangeFlags,
    /// The dump's command
    #[arg(last = true, conflicts_with = "claim")]
    dump_command: Vec<String>,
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
        let found = match &self.claim {
            Some(claim) => credentials(&cluster, claim, self.run_as.clone()).await?,
            None => self.run_as.clone(),
        };
        spec.pod = found.map(|user| PodSettings { security_context: Some(user), ..Default::default() });
        spec.passphrase_secret_ref = self.passphrase.reference(&cluster, name, &spec).await?;

        let existing: Option<StoredSchedule> = cluster.get(name).await?;
        if existing.as_ref().is_some_and(|existing| existing.spec() != Ok(&spec)) {
            bail!("{name} exists already, with other settings. Change it with `kubectl edit borgschedule {name}`.");
        }
        self.change.expect_operator(&cluster).await?;
        let secret = self.passphrase.plan(&cluster, &spec, given, self.change.is_dry()).await?;
        let is_empty = match destination.and_then(|status| status.is_empty()) {
            // The report can be older than a `borg init`. A later one comes with the schedule's access.
            Some(true) => is_empty_now(&cluster, &spec).await.or(self.change.waiter().is_none().then_some(true)),
            reported => reported,
        };
        let is_settled = self.change.is_dry() || secret.provide(&cluster, is_empty).await?;
        let outcome = if existing.is_some() { format!("{name} exists already.") } else { format!("Created {name}.") };
        let mut schedule = match existing {
            Some(existing) => existing,
            None => self.create(&cluster, spec).await?,
        };
        let Some(mut waiter) = self.change.waiter() else {
            if !is_settled {
                output::warning(
                    "it is not known whether the repository is empty, so no passphrase was made. Run this again.",
                );
            }
            return self.change.report(name, Some(&schedule), &outcome);
        };
        if !is_settled {
            let is_known = |status: &ScheduleStatus| status.has_access && status.destination_empty.is_some();
            let seen = lookup::until(&cluster, name, &mut waiter, is_known).await?;
            secret.provide(&cluster, seen.status().and_then(|status| status.destination_empty)).await?;
        }
        schedule =
            lookup::until(&cluster, name, &mut waiter, |status| status.holds(condition::READY).is_some()).await?;
        let next = match schedule.status().and_then(|status| status.next_run) {
            Some(time) => {
                format!("Its next run is at {time}; `{}` runs it now.", cluster.command("schedule run", name))
            }
            None => format!("It runs once; `{} -f` follows it.", cluster.command("schedule logs", name)),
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
        let (paths, excludes) = (self.path.clone(), self.exclude.clone());
        ScheduleSpec {
            destination: self.to.clone(),
            source: Some(Source { claim_name: self.claim.clone(), dump, volumes: Vec::new(), paths, excludes }),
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
            output::note("A dry run makes no Secret for the passphrase.");
        }
        match self.change.write(cluster, &Write::Create(schedule.into())).await? {
            Some(Object::Schedule(created)) => Ok(*created),
            _ => bail!("{} was created meanwhile. Run this again.", self.name),
        }
    }
}

/// Its status, if the user may read it. Otherwise the operator says what is wrong.
async fn usable_destination(cluster: &Cluster, id: &RepositoryId) -> Result<Option<RepositoryStatus>> {
    let Some(found) = cluster.call(client::resource(&cluster.client, id)).await.if_permitted()? else {
        return Ok(None);
    };
    let (name, namespace, own) = (&id.name, &id.namespace, &cluster.namespace);
    let resource =
        found.with_context(|| format!("there is no repository {id}. See `kubectl borg list -n {namespace}`."))?;
    if resource.is_deleting() {
        bail!("the repository {id} is deleted. Run `kubectl borg undelete {name} -n {namespace}` first.");
    }
    let allowed = resource.spec().map(|spec| spec.allowed_namespaces.clone()).unwrap_or_default();
    if namespace != own && !allowed.contains(own) {
        let patch = serde_json::json!({"spec": {"allowedNamespaces": ([allowed, vec![own.clone()]].concat())}});
        bail!(
            "the repository {id} does not let the namespace {own} in. \
             Its owner can run `kubectl patch borgrepo {name} -n {namespace} --type merge -p '{patch}'`."
        );
    }
    Ok(resource.status().cloned())
}

/// `None` if the user cannot ask the server.
async fn is_empty_now(cluster: &Cluster, spec: &ScheduleSpec) -> Option<bool> {
    let (id, mut there) = (spec.repository(&cluster.namespace), cluster.clone());
    there.namespace.clone_from(&id.namespace);
    Some(!tunnel::server_status(&there, &id).await.ok()?.initialized)
}

/// Those of the pod that uses the claim, with `run_as` on top.
async fn credentials(
    cluster: &Cluster,
    claim: &str,
    run_as: Option<PodSecurityContext>,
) -> Result<Option<PodSecurityContext>> {
    let missing = || format!("the namespace {} has no claim {claim}. See `kubectl get pvc`.", cluster.namespace);
    if !is_dotted_name(claim) {
        bail!(missing());
    }
    cluster.get::<PersistentVolumeClaim>(claim).await?.with_context(missing)?;
    let pods = cluster.call(cluster.api::<Pod>().list(&ListParams::default())).await?.items;
    let user =
        placement::user_of(claim, &pods).and_then(|pod| Some((pod.name_str(), placement::credentials(claim, pod)?)));
    let Some((pod, mut found)) = user else {
        if run_as.is_some() {
            return Ok(run_as);
        }
        let user =
            cluster.default_user().await?.id().map_or("that the cluster assigns".to_owned(), |id| id.to_string());
        output::warning(&format!(
            "no pod uses {claim}, so it is read as the user {user}. If that is wrong, pass --run-as."
        ));
        return Ok(None);
    };
    let may_be_root = found.run_as_non_root.take() != Some(true);
    if let Some(PodSecurityContext { run_as_user, run_as_group, .. }) = run_as {
        return Ok(Some(PodSecurityContext { run_as_user, run_as_group, ..found }));
    }
    match (found.run_as_user, may_be_root) {
        (Some(uid), _) => output::note(&format!("It is read as the user {uid}, as in the pod {pod}.")),
        (None, true) => {
            output::note(&format!("The pod {pod} names no user, so it is read as root. --run-as names another."))
        }
        (None, false) => bail!("the pod {pod} takes its user from its image. Name that with --run-as UID."),
    }
    found.run_as_user.get_or_insert(0);
    Ok(Some(found))
}
