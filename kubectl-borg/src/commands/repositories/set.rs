use anyhow::{Result, bail};
use borg_contract::values::{keys::Grant, period::Period, size::Size, text::is_plain_name};
use borg_crds::repository::RepositorySpec;
use clap::{ArgGroup, Args, ValueEnum};

use crate::{
    cluster::{
        ConnectionFlags,
        change::{ChangeFlags, warn_if_managed},
        repository::{exposure, exposure::ExposureFlags, repository_size, safeguards::SafeguardFlags, warn_if_short},
    },
    local::key_input,
    server::{keys, resize, serving},
    terminal::UsageError,
};

const SETTINGS: [&str; 11] = [
    "storage",
    "ssh_key",
    "image",
    "grace_period",
    "stale_after",
    "verify_every",
    "undo_window",
    "allow_namespace",
    "deny_namespace",
    "expose",
    "unset",
];

#[derive(Args)]
#[command(group(ArgGroup::new("settings").args(SETTINGS).required(true).multiple(true)))]
#[command(after_help = "Settings that you do not name stay as they are. A repository's StorageClass cannot be changed.

Examples:
  kubectl borg set main --allow-namespace shop
  kubectl borg set photos --stale-after 36h --grace-period 90d
  kubectl borg set photos --undo-window 7d --verify-every 1w
  kubectl borg set photos --unset expose")]
pub struct Set {
    /// The repository's name
    name: String,
    /// A larger size for the volume, such as 200Gi
    #[arg(long, value_name = "SIZE", value_parser = repository_size)]
    storage: Option<Size>,
    /// A key to add: a public key file, the key's text, or - for standard input; can be repeated
    #[arg(long, value_name = "KEY")]
    ssh_key: Vec<String>,
    /// The server's container image
    #[arg(long)]
    image: Option<String>,
    /// How long the data is kept after the repository is deleted, or Never to purge only by hand
    #[arg(long, value_name = "DURATION")]
    grace_period: Option<Period>,
    /// Report the repository as stale after this long without a backup, such as 36h
    #[arg(long, value_name = "DURATION")]
    stale_after: Option<Period>,
    #[command(flatten)]
    safeguards: SafeguardFlags,
    /// Let the schedules of this namespace use the repository, with append-only access; can be repeated
    #[arg(long, value_name = "NAMESPACE", value_delimiter = ',', value_parser = namespace)]
    allow_namespace: Vec<String>,
    /// Take that access away again; the namespace's archives stay; can be repeated
    #[arg(long, value_name = "NAMESPACE", value_delimiter = ',', value_parser = namespace)]
    deny_namespace: Vec<String>,
    #[command(flatten)]
    exposure: ExposureFlags,
    /// Give a setting its default back; can be repeated
    #[arg(long, value_name = "SETTING", value_delimiter = ',')]
    unset: Vec<Setting>,
    #[command(flatten)]
    change: ChangeFlags,
}

#[derive(Clone, Copy, ValueEnum)]
enum Setting {
    Image,
    GracePeriod,
    StaleAfter,
    VerifyEvery,
    UndoWindow,
    Expose,
}

fn namespace(text: &str) -> Result<String, &'static str> {
    (is_plain_name(text) && text.len() <= 63).then(|| text.to_owned()).ok_or("that is not the name of a namespace")
}

impl Set {
    pub async fn run(self, connection: &ConnectionFlags) -> Result<()> {
        if let Some(both) = self.allow_namespace.iter().find(|name| self.deny_namespace.contains(name)) {
            bail!(UsageError(format!("the namespace {both} cannot be both allowed and denied.")));
        }
        let keys = key_input::read_grants(&self.ssh_key)?;
        keys.iter().try_for_each(key_input::ensure_unexpired)?;
        let is_exposing = self.exposure.settings()?.is_some();
        warn_if_short(self.grace_period.as_ref());
        self.safeguards.warn_if_short();
        let cluster = connection.connect().await?;
        let (id, name) = (cluster.repository(&self.name)?, &self.name);
        if self.deny_namespace.contains(&id.namespace) {
            bail!("the repository's own namespace {} always has access, so it cannot be denied.", id.namespace);
        }
        let mut objects = cluster.find(&id).await?;
        self.change.ensure_operator(&cluster).await?;
        warn_if_managed(objects.live_resource());
        let edit = |spec: &mut RepositorySpec, _: &mut _| {
            let before = spec.clone();
            self.apply(spec, &keys).map(|()| *spec != before)
        };
        // A size is the likeliest setting to be refused, so it goes first, while nothing else has been changed.
        let mut outcome = Vec::new();
        if let Some(size) = self.storage {
            outcome.push(resize::resize(&cluster, &mut objects, &self.change, resize::Request::To(size)).await?);
        }
        match self.change.edit_repository(&cluster, &mut objects, edit).await? {
            true => outcome.push(format!("Changed the settings of {name}.")),
            false if outcome.is_empty() => outcome.push(format!("{name} has these settings already.")),
            false => {}
        }
        let (mut resource, mut outcome) = (objects.resource, outcome.join(" "));
        if let Some(mut waiter) = self.change.waiter() {
            let ready = resource.insert(serving::until_ready(&cluster, &id, &mut waiter).await?);
            self.safeguards.ensure_in_force(ready)?;
            if is_exposing {
                outcome += &exposure::until_exposed(&cluster, &id, ready, &mut waiter).await?;
            }
        }
        self.change.report(name, resource.as_ref(), &outcome)
    }

    fn apply(&self, spec: &mut RepositorySpec, keys: &[Grant]) -> Result<()> {
        for setting in &self.unset {
            match setting {
                Setting::Image => spec.image = None,
                Setting::GracePeriod => spec.deletion.iter_mut().for_each(|deletion| deletion.grace_period = None),
                Setting::StaleAfter => spec.stale_after = None,
                Setting::VerifyEvery => spec.verify_every = None,
                Setting::UndoWindow => spec.undo_window = None,
                Setting::Expose => spec.service = None,
            }
        }
        spec.image = self.image.clone().or(spec.image.take());
        spec.stale_after = self.stale_after.clone().or(spec.stale_after.take());
        self.safeguards.apply(spec);
        if let Some(period) = &self.grace_period {
            spec.deletion.get_or_insert_default().grace_period = Some(period.clone());
        }
        if let Some(wanted) = self.exposure.settings()? {
            // Ranges that are not named again stay, so that a repository is never opened wider by accident.
            let service = spec.service.get_or_insert_default();
            let ranges = wanted.load_balancer_source_ranges.or(service.load_balancer_source_ranges.take());
            (service.r#type, service.load_balancer_source_ranges) = (wanted.r#type, ranges);
        }
        spec.allowed_namespaces.retain(|name| !self.deny_namespace.contains(name));
        for name in &self.allow_namespace {
            if !spec.allowed_namespaces.contains(name) {
                spec.allowed_namespaces.push(name.clone());
            }
        }
        if !keys.is_empty() {
            keys::add(spec, keys, false)?;
        }
        Ok(())
    }
}
