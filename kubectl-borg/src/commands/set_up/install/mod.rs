mod choice;
mod prometheus;
mod rollout;

use anyhow::{Result, bail};
use borg_crds::names::MetadataExt;
use choice::Choice;
use clap::{ArgAction, Args};
use kube::api::{Patch, PatchParams};
use semver::Version;
use serde::Serialize;

use crate::{
    cluster::{
        ApiError, Cluster, ConnectionFlags, MANAGER, Presence, USUAL_NAMESPACE,
        change::{ChangeFlags, DryRun},
        installation::{Manifest, Manifests, Settings, VERSION, kubernetes, locate, manifest_version, remove},
    },
    terminal::output::{self, Format},
};

#[derive(Args)]
#[command(after_help = "The operator is installed in the namespace borg-system, unless you choose another with -n. \
Run the command again to upgrade to this plugin's version. An upgrade keeps the registry, the pull secrets, and the \
settings of --volume-protection and --passphrase-copies. Each server restarts once no client is connected to it.

Examples:
  kubectl borg install --registry registry.example/team
  kubectl borg install
  kubectl borg install --registry registry.example/team --dry-run -o yaml")]
pub struct Install {
    #[command(flatten)]
    choice: Choice,
    /// Install the ServiceMonitor and the alerts [default: true if the cluster has their CRDs]
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, action = ArgAction::Set)]
    #[arg(default_missing_value = "true", hide_possible_values = true)]
    monitoring: Option<bool>,
    /// Install this version over a newer one; the older CRDs drop any fields that they do not know
    #[arg(long)]
    allow_downgrade: bool,
    #[command(flatten)]
    change: ChangeFlags,
}

/// This is printed by `-o json`, so its fields are a public format.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct ManifestList<'a> {
    api_version: &'static str,
    kind: &'static str,
    items: &'a [Manifest],
}

impl Install {
    pub async fn run(self, connection: &ConnectionFlags) -> Result<()> {
        if self.change.dry_run == DryRun::Client {
            let settings = self.choice.settle(connection.named_namespace()?.unwrap_or(USUAL_NAMESPACE), None)?;
            if self.monitoring.is_none() {
                output::note("A client dry run does not contact the cluster. Pass --monitoring to include the alerts.");
            }
            let (wanted, _) = Manifests::render(&settings, self.monitoring == Some(true))?;
            return self.report(&wanted, &format!("Installed {VERSION} in {}.", settings.namespace));
        }
        let cluster = connection.connect().await?;
        kubernetes::ensure_supported(&cluster).await?;
        let (namespace, installed) = locate(&cluster, connection.named_namespace()?).await?;
        if installed.is_none() {
            ensure_no_other_operator(&cluster).await?;
        }
        let before = installed.as_ref().and_then(manifest_version);
        let own: Version = VERSION.parse()?;
        if let Some(newer) = before.as_ref().filter(|before| **before > own && !self.allow_downgrade) {
            bail!(
                "the installed operator ({newer}) is newer than this plugin ({VERSION}). Upgrade the plugin, or \
                pass --allow-downgrade."
            );
        }
        let settings = self.choice.settle(&namespace, installed.as_ref())?;
        let has_prometheus = has_prometheus(&cluster).await?;
        if self.monitoring == Some(true) && !has_prometheus {
            bail!("the cluster lacks the Prometheus Operator's CRDs. Install them first, or leave out --monitoring.");
        }
        let has_alerts = self.monitoring.unwrap_or(has_prometheus);
        let (mut wanted, unwanted) = Manifests::render(&settings, has_alerts)?;
        let labels = if has_alerts { prometheus::labels_to_be_read(&cluster, &namespace).await? } else { None };
        labels.iter().for_each(|labels| wanted.label_monitoring(labels));
        if has_alerts && labels.is_none() {
            output::warning(&format!(
                "no Prometheus was found that reads rules and ServiceMonitors in the namespace {namespace}, so no alert \
                 will fire. Let its ruleNamespaceSelector and serviceMonitorNamespaceSelector match that namespace, and run this command again."
            ));
        }

        // Do a dry run first: a rejection halfway through would leave new CRDs with an old operator.
        check(&cluster, &wanted).await?;
        if !self.change.is_dry() {
            for manifest in &wanted.0 {
                apply_unless_optional(&cluster, manifest, false).await?;
            }
            for manifest in unwanted.0.iter().filter(|manifest| has_prometheus || !manifest.is_monitoring()) {
                remove_if_there(&cluster, manifest).await?;
            }
        }
        if let Some(mut waiter) = self.change.waiter() {
            rollout::until_ready(&cluster, &settings.namespace, &wanted, &mut waiter).await?;
        }
        self.report(&wanted, &outcome(&settings, before.map(|before| before.to_string()), labels.is_some()))?;
        if installed.is_none() && !self.change.is_dry() {
            output::note("\nNext:\n  kubectl borg create photos --storage 100Gi");
        }
        Ok(())
    }

    fn report(&self, Manifests(manifests): &Manifests, sentences: &str) -> Result<()> {
        if self.change.output == Some(Format::Yaml) {
            return output::print_documents(manifests);
        }
        let list = ManifestList { api_version: "v1", kind: "List", items: manifests };
        self.change.report_as(&list, manifests.iter().map(Manifest::to_string), sentences)
    }
}

fn outcome(settings: &Settings, before: Option<String>, is_monitored: bool) -> String {
    let alerts = if is_monitored { "with" } else { "without" };
    let place = format!("in {}, {alerts} monitoring", settings.namespace);
    match before {
        Some(before) if before == VERSION => format!("The operator is at version {VERSION} {place}."),
        Some(before) => format!("Changed the operator from version {before} to {VERSION} {place}."),
        None => format!("Installed {VERSION} {place}."),
    }
}

/// Two operators with different images would keep restarting the servers.
async fn ensure_no_other_operator(cluster: &Cluster) -> Result<()> {
    if let Presence::Running(other) = Presence::look(cluster).await? {
        let (name, namespace) = (other.name_str(), other.metadata.namespace.as_deref().unwrap_or_default());
        bail!(
            "another operator is already running: the Deployment {name} in the namespace {namespace} has the \
            operator's label. Upgrade it the way it was installed, or remove it."
        );
    }
    Ok(())
}

async fn has_prometheus(cluster: &Cluster) -> Result<bool> {
    match cluster.call(cluster.client.list_api_group_resources("monitoring.coreos.com/v1")).await {
        Err(ApiError::NoDefinition) => Ok(false),
        served => {
            let served = served?.resources;
            Ok(["ServiceMonitor", "PrometheusRule"].iter().all(|kind| served.iter().any(|found| found.kind == *kind)))
        }
    }
}

async fn check(cluster: &Cluster, Manifests(manifests): &Manifests) -> Result<()> {
    let brings_namespace = manifests.iter().any(|manifest| manifest.kind() == "Namespace");
    for manifest in manifests {
        match apply_unless_optional(cluster, manifest, true).await {
            Err(error) if brings_namespace && matches!(error.downcast_ref(), Some(ApiError::NoNamespace(_))) => {}
            outcome => outcome?,
        }
    }
    Ok(())
}

/// Some GKE clusters refuse any binding to `system:authenticated`, and the operator works without ours.
async fn apply_unless_optional(cluster: &Cluster, manifest: &Manifest, dry_run: bool) -> Result<()> {
    match apply(cluster, manifest, dry_run).await {
        Err(error)
            if manifest.is_optional()
                && matches!(error.downcast_ref(), Some(ApiError::Refused(_) | ApiError::Forbidden(_))) =>
        {
            if !dry_run {
                output::warning(&format!(
                    "{manifest} was left out. Without it, the plugin cannot tell a user with rights in only one \
                     namespace that the operator is down. The cause: {error}"
                ));
            }
            Ok(())
        }
        outcome => outcome,
    }
}

async fn apply(cluster: &Cluster, manifest: &Manifest, dry_run: bool) -> Result<()> {
    let params = PatchParams { dry_run, ..PatchParams::apply(MANAGER).force() };
    let api = manifest.api(&cluster.client);
    if cluster.call(api.patch(manifest.name(), &params, &Patch::Apply(manifest))).await?.is_deleting() && dry_run {
        // Only warn: a CRD cannot finish deleting until an operator removes the finalizers from its resources.
        output::warning(&format!("{manifest} is being deleted. Once it is gone, run this command again."));
    }
    Ok(())
}

/// Ignores Forbidden: a user without permissions on PVs may not be allowed to delete the ClusterRole for them.
async fn remove_if_there(cluster: &Cluster, manifest: &Manifest) -> Result<()> {
    match remove(cluster, manifest, DryRun::None).await {
        Ok(_) | Err(ApiError::Forbidden(_)) => Ok(()),
        Err(error) => Err(error.into()),
    }
}
