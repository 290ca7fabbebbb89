mod checks;

use anyhow::{Result, bail};
use borg_cluster::{
    plan::{Object, RepositoryObjects, Write},
    workloads::{claims::requested_size, limits},
};
use borg_contract::{
    names::{RESTORE_FROM, RepositoryId, validate_name},
    values::{keys::Grant, period::Period, size::Size},
};
use borg_crds::{
    names::{MetadataExt, START_EMPTY, metadata_of},
    repository::{ClaimPolicy, DeletionPolicy, PodSettings, RepositorySpec, StoredRepository},
};
use clap::Args;
use serde_json::json;

use crate::{
    cluster::{
        Cluster, ConnectionFlags,
        change::{ChangeFlags, DryRun},
        kit,
        repository::{exposure, exposure::ExposureFlags, repository_size, safeguards::SafeguardFlags, warn_if_short},
    },
    local::{identity::local_identities, key_input, ssh_config::SshConfig},
    server::{
        offsite::{settings, source, source::SourceFlags},
        serving, tunnel,
    },
    terminal::{output, prompt},
};

const STALE_AFTER: &str = "14d";

#[derive(Args)]
#[command(after_help = "Examples:
  kubectl borg create photos --storage 100Gi --ssh-key ~/.ssh/id_ed25519.pub
  kubectl borg create photos --storage 100Gi --undo-window 7d
  kubectl borg create photos --storage 100Gi --dry-run -o yaml
  kubectl borg create photos --from s3://backups/photos \\
    --credentials-file s3.env")]
pub struct Create {
    /// The repository's name
    name: Option<String>,
    /// The size of the volume, such as 100Gi [default with --from: the size of the original]
    #[arg(long, value_name = "SIZE", value_parser = repository_size)]
    storage: Option<Size>,
    /// A public key file, the key's text, or - for standard input; can be repeated
    #[arg(long, value_name = "KEY")]
    ssh_key: Vec<String>,
    /// The StorageClass of the PVC [default: the cluster's default StorageClass]
    #[arg(long, value_name = "CLASS")]
    storage_class: Option<String>,
    /// The server's container image [default: the operator's default image]
    #[arg(long)]
    image: Option<String>,
    /// How long the data is kept after the repository is deleted, or Never to purge only by hand [default: 30d]
    #[arg(long, value_name = "DURATION")]
    grace_period: Option<Period>,
    /// Report the repository as stale after this long without a backup, such as 36h, or Never [default: 14d, with a key]
    #[arg(long, value_name = "DURATION")]
    stale_after: Option<Period>,
    #[command(flatten)]
    safeguards: SafeguardFlags,
    #[command(flatten)]
    exposure: ExposureFlags,
    /// Adopt the existing PVC that has the repository's name, and the borg repository on it
    #[arg(long, conflicts_with_all = ["start_empty", "storage_class"])]
    adopt: bool,
    /// Start with no data, even if a PersistentVolume is retained from an earlier repository with this name
    #[arg(long)]
    start_empty: bool,
    #[command(flatten)]
    change: ChangeFlags,
    #[command(flatten)]
    source: SourceFlags,
}

impl Create {
    pub async fn run(mut self, connection: &ConnectionFlags) -> Result<()> {
        self.source.offsite.access.read_files()?;
        let name = match &self.name {
            Some(name) => name.clone(),
            None => prompt::ask("Name", "NAME", |name| validate_name(name).map(|()| name.to_owned()))?,
        };
        validate_name(&name)?;
        let keys = key_input::read_grants(&self.ssh_key)?;
        keys.iter().try_for_each(key_input::ensure_unexpired)?;
        key_input::check_limits(&with_keys(&keys))?;
        self.exposure.settings()?;
        let offsite = self.source.spec(&name)?;
        warn_if_short(self.grace_period.as_ref());
        self.safeguards.warn_if_short();

        if self.change.dry_run == DryRun::Client {
            let id = RepositoryId::new("", &name);
            let mut resource = self.resource(&id, self.spec(&id, None, keys)?);
            resource.metadata.namespace.clone_from(&connection.namespace);
            return self.change.report(&name, Some(&resource), &format!("Created {name}."));
        }

        let cluster = connection.connect().await?;
        let id = cluster.repository(&name)?;
        let objects = cluster.objects(&id).await?;
        if let Some(offsite) = &offsite {
            settings::ensure_account(&cluster, offsite).await?;
            settings::warn_about(offsite);
        }
        let known_size = match &objects.claim {
            Some(claim) if self.adopt || offsite.is_some() => requested_size(claim),
            _ if self.storage.is_none()
                && let Some(offsite) = &offsite =>
            {
                let given = self.source.offsite.access.secrets(&cluster, &name);
                Some(source::original_size(&cluster, offsite, &given, &self.source.point).await?)
            }
            _ => None,
        };
        let spec = self.spec(&id, known_size, keys)?;
        let (mut resource, mut outcome) = self.create(&cluster, objects, spec).await?;
        let Some(mut waiter) = self.change.waiter() else {
            return self.change.report(&name, Some(&resource), &outcome);
        };
        resource = serving::until_ready(&cluster, &id, &mut waiter).await?;
        self.safeguards.ensure_in_force(&resource)?;
        if let Some(offsite) = &offsite {
            outcome += &source::describe_restore(&cluster, &id, offsite).await;
            kit::record_copy(&cluster, &id, offsite).await;
            if !offsite.copies() {
                cluster.patch::<StoredRepository>(&name, json!({"spec": {"offsite": null}})).await?;
                resource = serving::until_ready(&cluster, &id, &mut waiter).await?;
            }
        }
        let outside = exposure::until_exposed(&cluster, &id, &mut resource, &mut waiter).await?;
        self.change.report(&name, Some(&resource), &format!("{outcome} Its URL is {}{outside}", id.url()))?;
        suggest_next_steps(&cluster, &id, &resource).await;
        Ok(())
    }

    /// Builds the spec from the flags, and prompts for the size and the keys if they are missing.
    fn spec(&self, id: &RepositoryId, known_size: Option<Size>, mut keys: Vec<Grant>) -> Result<RepositorySpec> {
        let size = match self.storage.or(known_size) {
            Some(size) => size,
            None => prompt::ask("Size, such as 100Gi", "--storage SIZE", repository_size)?,
        };
        if keys.is_empty() && prompt::is_interactive() {
            keys = offer_local_keys(id)?;
        }
        let grace_period = self.grace_period.clone();
        let mut spec = RepositorySpec {
            storage: size.to_string(),
            stale_after: self.stale_after.clone(),
            service: self.exposure.settings()?,
            offsite: self.source.spec(&id.name)?,
            image: self.image.clone(),
            storage_class_name: self.storage_class.clone(),
            claim_policy: self.adopt.then_some(ClaimPolicy::Existing),
            deletion: grace_period.is_some().then_some(DeletionPolicy { grace_period, resource: None }),
            ..with_keys(&keys)
        };
        self.safeguards.apply(&mut spec);
        Ok(spec)
    }

    fn resource(&self, id: &RepositoryId, mut spec: RepositorySpec) -> StoredRepository {
        // A schedule reports a missed backup itself, but a client that has stopped does not.
        if spec.stale_after.is_none() && spec.key_entries().next().is_some() {
            spec.stale_after = STALE_AFTER.parse().ok();
            output::note(&format!(
                "The repository counts as stale after {STALE_AFTER} without a backup. To change that, pass --stale-after, here or to `set`."
            ));
        }
        let is_restored = spec.offsite.is_some();
        let mut resource = StoredRepository::new(metadata_of(id), spec);
        // With this annotation, an empty prefix is an error, and not the start of an empty repository.
        if is_restored {
            resource.annotate(RESTORE_FROM, self.source.point.point().to_string());
        }
        if self.start_empty {
            resource.annotate(START_EMPTY, "true");
        }
        resource
    }

    async fn store_credentials(&self, cluster: &Cluster, id: &RepositoryId) -> Result<()> {
        if self.change.is_dry() { Ok(()) } else { self.source.offsite.access.store(cluster, &id.name).await }
    }

    async fn create(
        &self,
        cluster: &Cluster,
        mut objects: RepositoryObjects,
        spec: RepositorySpec,
    ) -> Result<(StoredRepository, String)> {
        let id = objects.id.clone();
        if objects.live_resource().is_none() {
            self.ensure_free_name(cluster, &objects).await?;
            // An adopted PVC exists already, whatever a LimitRange says.
            let size = if self.adopt { Size::MAX } else { spec.size().unwrap_or(Size::MAX) };
            cluster.ensure_storage(size, spec.storage_class_name.as_deref()).await?;
            self.change.ensure_operator(cluster).await?;
            let resources = limits::required_resources(&cluster.limit_ranges().await?);
            let pod = resources.is_some().then(|| PodSettings { resources, ..PodSettings::default() });
            self.store_credentials(cluster, &id).await?;
            let write = Write::Create(self.resource(&id, RepositorySpec { pod, ..spec.clone() }).into());
            cluster.ensure_crd_knows_fields(&write).await?;
            if let Some(Object::Resource(created)) = self.change.write(cluster, &write).await? {
                return Ok((*created, format!("Created {}.", id.name)));
            }
            objects = cluster.find(&id).await?;
        }
        match objects.live_resource() {
            Some(existing) if existing.spec().is_ok_and(|existing| satisfies(existing, &spec)) => {
                self.store_credentials(cluster, &id).await?;
                Ok((
                    self.source.point.choose_again(cluster, &self.change, existing).await?,
                    format!("{} exists already.", id.name),
                ))
            }
            _ => bail!(
                "{} exists already, with other settings. Change them with `{}` and the same flags.",
                id.name,
                cluster.command("set", &id.name)
            ),
        }
    }
}

fn with_keys(grants: &[Grant]) -> RepositorySpec {
    let mut spec = RepositorySpec::default();
    grants.iter().for_each(|grant| spec.add_key_entry(grant));
    spec
}

/// Whether the existing spec already has everything that the command asks for, so that repeating `create` succeeds.
fn satisfies(existing: &RepositorySpec, wanted: &RepositorySpec) -> bool {
    let keys = existing.keys();
    let is_there = |asked: &Grant| {
        keys.grant(&asked.key).is_some_and(|has| (has.access, has.expires) == (asked.access, asked.expires))
    };
    existing.size() == wanted.size()
        && wanted.keys().valid.iter().all(is_there)
        && (wanted.stale_after.is_none() || wanted.stale_after == existing.stale_after)
        && (wanted.verify_every.is_none() || wanted.verify_every == existing.verify_every)
        && (wanted.undo_window.is_none() || wanted.undo_window == existing.undo_window)
        && (wanted.service.is_none() || wanted.service == existing.service)
        && (wanted.offsite.as_ref().filter(|offsite| offsite.copies() || existing.offsite.is_some()))
            .is_none_or(|offsite| Some(offsite) == existing.offsite.as_ref())
        && (wanted.image.is_none() || wanted.image == existing.image)
        && (wanted.storage_class_name.is_none() || wanted.storage_class_name == existing.storage_class_name)
        && (wanted.claim_policy.is_none() || wanted.claim_policy == existing.claim_policy)
        && (wanted.deletion.is_none() || wanted.grace_period().length() == existing.grace_period().length())
}

fn offer_local_keys(id: &RepositoryId) -> Result<Vec<Grant>> {
    let locals = local_identities(&SshConfig::for_host(&id.host()));
    if locals.is_empty() {
        output::note("There is no ssh key in ~/.ssh or in the ssh agent. To create one, run `ssh-keygen`.");
        return Ok(Vec::new());
    }
    let labels: Vec<String> = locals.iter().map(|local| local.describe()).collect();
    let chosen = prompt::choose("Keys to give access to (space selects, enter confirms)", &labels)?;
    Ok(chosen.into_iter().filter_map(|position| Some(Grant::full(locals.get(position)?.key.clone()))).collect())
}

async fn suggest_next_steps(cluster: &Cluster, id: &RepositoryId, resource: &StoredRepository) {
    if tunnel::server_status(cluster, id).await.is_ok_and(|server| server.initialized) {
        return;
    }
    let (connect, name) = (cluster.command("connect", &id.name), &id.name);
    if resource.spec().is_ok_and(|spec| spec.key_entries().next().is_none()) {
        let schedule = cluster.command("schedule create", "NAME");
        output::note(&format!(
            "\nTo back up PVCs, leave the repository empty. A schedule brings its own key and passphrase:\n  {schedule} --claim PVC --to {name} --cron @daily"
        ));
        output::note(&format!(
            "\nTo back up a machine instead, give its key access:\n  {} ~/.ssh/id_ed25519.pub",
            cluster.command("add-key", name)
        ));
    } else {
        output::note("\nNext:");
    }
    output::note(&format!(
        "  {connect} -- borg init --encryption=repokey\n  {connect} -- borg key export :: {name}.key\nStore the key \
         file and the passphrase outside this cluster. Without them, no backup can be read."
    ));
}
